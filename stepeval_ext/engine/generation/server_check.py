"""Checks that the server behind an address is still the one that made the stored clips."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.io.audio import Samples, clip_bytes, decode, mono
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.io.console import notice
from stepeval_ext.io.files import write_atomically

_CLIPS = 3
_RATE, _FRAME, _BANDS = 16000, 1024, 16
# Two takes of one Kokoro voice differed by at most 0.6 dB in a frame, and two voices by over 15.
_SAME_DECIBELS = 1.5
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
    # These files mark a server whose clips cannot be checked, and one whose clips could be.
    samples, repeats = folder / "samples", folder / "repeats"
    if samples.exists():
        return
    for position in sorted({n * (len(stored) - 1) // (_CLIPS - 1) for n in range(_CLIPS)}):
        job, clip = stored[position]
        audio = speak(job)
        if audio is not None and same_speech(audio, clip_bytes(clip)):
            continue
        if audio is None or (again := speak(job)) is None:
            notice(f"{endpoint} gave no audio, so its stored clips are not checked against it.")
        elif same_speech(audio, again) or repeats.exists():
            raise InputError(
                f"The server at {endpoint} has changed: it now gives other audio for "
                f"{job.request.id} than the stored clip. To make new clips, give a new revision= "
                "in --model_args. To score the stored ones, add --metadata ignore_changes=server."
            )
        else:
            write_atomically(samples, b"")
        return
    write_atomically(repeats, b"")


def same_speech(first: bytes, second: bytes) -> bool:
    """Return whether two audio files are the same speech, but for a vocoder's random noise."""
    try:
        one, other = mono(first, _RATE), mono(second, _RATE)
    except BadAudioError:
        return False
    if len(one) != len(other) or len(one) < _RATE:
        return _same_samples(first, second)
    return bool(np.abs(_levels(one) - _levels(other)).mean(axis=1).max() < _SAME_DECIBELS)


def _levels(samples: Samples) -> NDArray[np.float64]:
    """Return the level in dB of each frame and each band up to 4 kHz, within a range of 40 dB."""
    frames = sliding_window_view(samples, _FRAME)[:: _FRAME // 2] * np.hanning(_FRAME)
    power = np.abs(np.fft.rfft(frames))[:, 1 : _FRAME // 4 + 1] ** 2
    bands = power.reshape(len(frames), _BANDS, -1).sum(axis=2)
    return np.asarray(10 * np.log10(bands + bands.max() * 1e-4 + 1e-12))


def _same_samples(first: bytes, second: bytes) -> bool:
    """Return whether two audio files have the same samples, but for rounding."""
    try:
        (one, rate), (other, other_rate) = decode(first), decode(second)
    except BadAudioError:
        return first == second
    same_form = (one.shape, rate) == (other.shape, other_rate)
    return same_form and bool(np.abs(one - other).max() <= _ROUNDING)
