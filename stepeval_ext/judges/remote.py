"""What the judges that call a service share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Question

TIMEOUT_SECONDS = 3600
"""For the SDKs. The engine gives up sooner, unless the call is waiting in a server's queue."""
# One thread is fast enough. Each extra thread gets its own heap, which keeps freed audio.
_ENCODER = ThreadPoolExecutor(1)
T = TypeVar("T")


async def encode_parts(question: Question, encode: Callable[[str | Clip], T]) -> list[T]:
    """Convert each part of a question on another thread, so that other calls can go on."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_ENCODER, lambda: [encode(part) for part in question.parts])
