"""Waiting for a single call to a service, outside any scheduler."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(call: Coroutine[Any, Any, T]) -> T:
    """Return the call's result. It runs on a thread, since the caller may have an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, call).result()
