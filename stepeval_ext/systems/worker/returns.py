"""Turning what a system returned into a message, without importing NumPy or torch."""

from __future__ import annotations

import array
import io
import os
import sys
from pathlib import Path
from typing import Any

from .wire import Message

_MIN_RATE, _MAX_RATE = 4000, 768000
_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"


def as_message(returned: Any) -> Message:
    """Build a reply that has `file`, `samples`, or `wrong` with a description of the value."""
    if isinstance(returned, io.BytesIO):
        returned = returned.getvalue()
    if isinstance(returned, (bytes, bytearray, memoryview)):
        return {"file": True}, [bytes(returned)]
    if isinstance(returned, (str, os.PathLike)):
        try:
            return {"file": True}, [Path(returned).read_bytes()]
        except (OSError, ValueError):
            return {"wrong": f"{str(returned)[:200]!r}, which is not a readable file"}, []
    if not (isinstance(returned, (tuple, list)) and len(returned) == 2):
        return {"wrong": _describe(returned)}, []
    samples, given_rate = returned
    try:
        rate = float(given_rate)
        dtype, shape, data = _serialize(samples)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return {"wrong": f"({_describe(samples)}, {_describe(given_rate)})"}, []
    if not (rate.is_integer() and _MIN_RATE <= rate <= _MAX_RATE):
        return {"wrong": f"a sample rate of {rate:g}"}, []
    return {"samples": dtype, "shape": shape, "rate": int(rate)}, [data]


def _describe(value: Any) -> str:
    if value is None:
        return "None"
    size = f" of {len(value):,}" if isinstance(value, (tuple, list)) else ""
    return f"a value of type {type(value).__name__}{size}"


def _serialize(samples: Any) -> tuple[str, list[int], bytes]:
    """Return the type in NumPy's notation, the shape, and the bytes in row order."""
    if hasattr(samples, "detach"):  # a torch tensor, perhaps on a GPU or in half precision
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
        try:
            samples = samples.numpy()
        except RuntimeError:  # its environment has no NumPy
            samples = samples.tolist()
    if hasattr(samples, "__array__"):
        samples = samples.__array__()
        if samples.dtype.kind not in "fiu":
            raise TypeError
        return samples.dtype.str, list(samples.shape), samples.tobytes()
    if not isinstance(samples, (list, tuple, array.array)):
        raise TypeError
    shape = [len(samples)]
    while len(samples) and isinstance(samples[0], (list, tuple, array.array)):
        if len({len(row) for row in samples}) > 1:
            raise ValueError
        shape.append(len(samples[0]))
        samples = [value for row in samples for value in row]
    if all(isinstance(value, int) for value in samples):
        return f"{_BYTE_ORDER}i8", shape, array.array("q", list(samples)).tobytes()
    return f"{_BYTE_ORDER}f4", shape, array.array("f", list(samples)).tobytes()
