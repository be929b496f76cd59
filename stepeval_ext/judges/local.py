"""What the judges that run a model on this machine share."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.services.local_models import find_model

# A GPU seldom has room for two models at work, so judges run one at a time, on one thread.
_THREAD = ThreadPoolExecutor(1)
T = TypeVar("T")


class TooLongError(Exception):
    """A clip or a question is longer than the model accepts."""


def check_duration(clip: Clip, max_seconds: float) -> None:
    # A feature extractor would silently drop the rest.
    if clip.seconds > max_seconds:
        raise TooLongError(
            f"{clip.path.name} lasts {clip.seconds:.2f} s, and the model accepts "
            f"{max_seconds:g} s at most"
        )


def check_unchanged(models: Iterable[LocalModel], cache_dir: Path) -> None:
    """Raise if a model's files no longer have the hash under which its answers are stored."""
    for model in models:
        if model.path and find_model(model.setting, str(model.path), cache_dir) != model:
            raise InputError(f"{model} changed during the run. Run the command again.")


async def run_model(judge: str, work: Callable[[], T]) -> T:
    """Run `work` on the models' thread, and turn what it raises into a `CallError`."""
    try:
        return await asyncio.get_running_loop().run_in_executor(_THREAD, work)
    except TooLongError as error:
        raise CallError(Action.FAIL_CLIP, "too long for the judge", str(error)) from error
    except StepevalError as error:
        raise CallError(Action.STOP_BAD_INPUT, f"judge={judge} cannot start", str(error)) from error
    except (RuntimeError, ValueError, TypeError, IndexError, MemoryError) as error:
        detail = f"{type(error).__name__}: {error}".partition("\n")[0]
        # A shorter clip may still fit. After any other error, the GPU may be unusable.
        if "out of memory" in detail.lower() or isinstance(error, MemoryError):
            raise CallError(Action.FAIL_CLIP, "the judge ran out of memory", detail) from error
        raise CallError(Action.STOP, "the judge's model raised", detail) from error
