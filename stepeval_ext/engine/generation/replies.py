"""The audio, or the failure, in the reply of a system's class."""

import math
import re
from typing import Any

import numpy as np

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.engine.generation.supervisor import CRASHED
from stepeval_ext.engine.workers.worker import raised_in
from stepeval_ext.io.audio import Samples, to_wav
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.systems.worker.wire import Message

WRONG_RETURN = "wrong return value"
RETURN_HELP = (
    "Return (samples, sample_rate), with samples as an array, a tensor, a list of numbers or a "
    "generator of pieces; or the path of an audio file; or the bytes of one"
)
_MAX_CHANNELS = 8


def seconds_waited(failure: Failure) -> float | None:
    """Return the time limit, if the failure is that a call took too long."""
    found = re.search(r"gave no reply in ([\d.e+]+) s", failure.detail)
    return float(found[1]) if found and failure.cause == CRASHED else None


def audio_in(reply: Message, kind: str | None = None) -> bytes | Failure:
    """Return the audio file in a reply, or why there is none. `kind` is the request's."""
    fields, blocks = reply
    if "died" in fields:
        return Failure("system", CRASHED, fields["died"])
    if "raised" in fields:
        return Failure("system", "the system raised", raised_in(fields))
    if "file" in fields:
        return blocks[0]
    if "wrong" in fields:
        return Failure("system", WRONG_RETURN, redact_exception(fields["wrong"]))
    try:
        samples = _join_pieces(np.frombuffer(blocks[0], fields["samples"]), fields["shapes"])
    except ValueError:
        return Failure("system", WRONG_RETURN, "pieces whose shapes do not fit together")
    if not samples.size:
        return Failure("system", "empty audio", "the system returned no samples")
    frames = np.atleast_1d(samples.squeeze())
    if frames.ndim > 2 or (frames.ndim == 2 and min(frames.shape) > _MAX_CHANNELS):
        return Failure("system", WRONG_RETURN, f"samples of the shape {samples.shape}")
    # torch puts channels first and soundfile last. There are always more frames than channels.
    frames = frames.T if frames.shape[0] < frames.shape[-1] else frames
    floats = _as_floats(frames)
    # Scaling a loud clip down would undo a change of volume, so its peaks are cut instead.
    if kind == "volume" and np.isfinite(floats).all():
        floats = floats.clip(-1, 1)
    try:
        return to_wav(floats, fields["rate"])
    except BadAudioError as error:
        return error.failure


def _join_pieces(values: np.ndarray[Any, Any], shapes: list[list[int]]) -> np.ndarray[Any, Any]:
    if len(shapes) < 2:
        return values.reshape(shapes[0] if shapes else 0)
    sizes = [math.prod(shape) for shape in shapes]
    pieces = map(np.reshape, np.split(values, np.cumsum(sizes)[:-1]), shapes)
    # The last piece may have fewer frames than channels, so the largest shows which axis is time.
    time_axis = int(np.argmax(max(shapes, key=math.prod)))
    return np.concatenate(list(pieces), axis=time_axis)


def _as_floats(samples: np.ndarray[Any, Any]) -> Samples:
    floats = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        return floats
    if samples.dtype.itemsize == 1:
        return np.asarray(floats / 128 - (samples.dtype.kind == "u"), dtype=np.float32)
    # Wider integers often hold 16-bit values, as a Python list does.
    return floats / np.float32(2**15 if np.abs(floats).max() <= 2**15 else 2**31)
