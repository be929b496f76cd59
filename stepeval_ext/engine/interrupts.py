"""Running calls on an event loop of their own, so that Ctrl-C and notebooks both work."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from stepeval_ext.engine.ledger import Ledger, Stop
from stepeval_ext.io.console import notice

INTERRUPTED = Stop("interrupted", "Ctrl-C", always_fails=True)


def run_to_the_end(work: Coroutine[Any, Any, None], ledger: Ledger) -> None:
    """One Ctrl-C lets the calls in flight land, since they are paid for. A second does not."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, work)
        while not running.done():
            try:
                wait([running], timeout=0.2)
            except KeyboardInterrupt:
                if ledger.stop is INTERRUPTED:
                    ledger.abandoned = True
                else:
                    ledger.stop = INTERRUPTED
                    notice("waiting for the calls in flight. Ctrl-C again drops them.")
        running.result()
