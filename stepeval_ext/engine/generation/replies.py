"""From a worker's reply to an audio file, or to the reason why there is none."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact
from stepeval_ext.io.audio import Samples, to_wav
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.systems.worker.wire import Message

WRONG_RETURN = "wrong return value"
RIGHT_RETURNS = (
    "Return (samples, sample_rate), with samples as an array, a tensor or a list of numbers; or "
    "the path of an audio file; or the bytes of one"
)
# These may be the GPU's fault, and may spoil every later call in the process.
_GPU_FAULT = re.compile(r"CUDA (error|out of memory)|CUBLAS_STATUS|CUDNN_STATUS")
_MOST_CHANNELS = 8
_DETAIL_KEPT = 1000


def trouble_in(fields: Mapping[str, Any]) -> str:
    """What went wrong, or nothing."""
    if "died" in fields:
        return f"its worker {fields['died']}. See what it printed above."
    if "raised" not in fields:
        return ""
    return _raised(fields) + (f" ({fields['where']})" if fields.get("where") else "")


def _raised(fields: Mapping[str, Any]) -> str:
    return redact(fields["raised"])[:_DETAIL_KEPT].encode(errors="replace").decode()


def death_in(reply: Message) -> Failure | None:
    """Why the worker that gave this reply must be replaced, if it must."""
    fields, _ = reply
    if fields.get("lost"):
        return Failure("service", "a machine was lost", fields["died"])
    if _GPU_FAULT.search(fields.get("raised", "")):
        return Failure("system", "the system crashed or hung", f"raised {_raised(fields)}")
    if "died" in fields:
        return Failure("system", "the system crashed or hung", fields["died"])
    return None


def audio_in(reply: Message) -> bytes | Failure:
    fields, blocks = reply
    if "raised" in fields:
        return Failure("system", "the system raised", _raised(fields))
    if "file" in fields:
        return blocks[0]
    if "wrong" in fields:
        return Failure("system", WRONG_RETURN, fields["wrong"])
    samples = np.frombuffer(blocks[0], fields["samples"]).reshape(fields["shape"])
    if not samples.size:
        return Failure("system", "empty audio", "the system returned no samples")
    frames = np.atleast_1d(samples.squeeze())
    if frames.ndim > 2 or (frames.ndim == 2 and min(frames.shape) > _MOST_CHANNELS):
        return Failure("system", WRONG_RETURN, f"samples of the shape {samples.shape}")
    # torch puts channels first and soundfile last. There are always more frames than channels.
    frames = frames.T if frames.shape[0] < frames.shape[-1] else frames
    try:
        return to_wav(_as_floats(frames), fields["rate"])
    except BadAudioError as error:
        return error.failure


def _as_floats(samples: np.ndarray[Any, Any]) -> Samples:
    floats = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        return floats
    if samples.dtype.itemsize == 1:
        return np.asarray(floats / 128 - (samples.dtype.kind == "u"), dtype=np.float32)
    # Wider integers often hold 16-bit values, as a list of Python's does.
    return floats / np.float32(2**15 if np.abs(floats).max() <= 2**15 else 2**31)
