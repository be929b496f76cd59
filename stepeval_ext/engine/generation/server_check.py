"""Checks that the server behind an address is still the one that made the stored clips."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.io.audio import clip_bytes, decode
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.io.console import notice
from stepeval_ext.io.files import write_atomically

_CLIPS = 3
_ROUNDING = 16 / 2**15  # a GPU may round differently from one batch to the next


def check_server(
    endpoint: str,
    folder: Path,
    stored: Sequence[tuple[GenerationJob, Clip]],
    speak: Callable[[GenerationJob], bytes | None],
) -> None:
    """Ask for a few stored clips again. Raise an `InputError` if it repeatably gives others.

    Args:
        endpoint: The server's address, for messages.
        folder: The system's folder in the cache.
        stored: The clips that the run is about to reuse.
        speak: Makes one call, and returns its audio, if any.
    """
    samples = folder / "samples"  # marks a server whose clips cannot be checked
    if samples.exists():
        return
    for position in sorted({n * (len(stored) - 1) // (_CLIPS - 1) for n in range(_CLIPS)}):
        job, clip = stored[position]
        audio = speak(job)
        if audio is not None and sound_alike(audio, clip_bytes(clip)):
            continue
        if audio is None or (again := speak(job)) is None:
            notice(f"{endpoint} gave no audio, so its stored clips are not checked against it.")
        elif sound_alike(audio, again):
            raise InputError(
                f"The server at {endpoint} has changed: it now gives other audio for "
                f"{job.request.id} than the stored clip. To make new clips, give a new revision= "
                "in --model_args. To score the stored ones, add --metadata ignore_changes=server."
            )
        else:
            write_atomically(samples, b"")
        return


def sound_alike(first: bytes, second: bytes) -> bool:
    """Return whether two audio files have the same samples, but for rounding."""
    try:
        (one, rate), (other, other_rate) = decode(first), decode(second)
    except BadAudioError:
        return first == second
    same_form = (one.shape, rate) == (other.shape, other_rate)
    return same_form and bool(np.abs(one - other).max() <= _ROUNDING)
