"""What the judges that call a service share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stepeval_ext.core.judging import Question
from stepeval_ext.core.settings import Settings

_TIMEOUT_SECONDS = {"standard": 300, "flex": 1800}
# One thread is fast enough. Each extra thread gets its own heap, which keeps freed audio.
_ENCODER = ThreadPoolExecutor(1)
T = TypeVar("T")


async def encode_in_thread(encode: Callable[[Question], T], question: Question) -> T:
    """Read and convert a question's audio while other calls go on."""
    return await asyncio.get_running_loop().run_in_executor(_ENCODER, encode, question)


def timeout_seconds(settings: Settings) -> int:
    return _TIMEOUT_SECONDS[settings.tier]


def identity_options(settings: Settings) -> tuple[tuple[str, str], ...]:
    """Return the settings that can change an answer."""
    return (("thinking_level", settings.thinking_level),) if settings.thinking_level else ()
