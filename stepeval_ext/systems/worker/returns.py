"""Turning what a system returned into a message, without importing NumPy or torch."""

from __future__ import annotations

import array
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from .wire import Message

_MIN_RATE, _MAX_RATE = 4000, 768000
_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"
_BYTES = (bytes, bytearray, memoryview)
_SAMPLE_NAMES = ("audio", "array", "samples", "wav", "waveform", "tts_speech", "audio_float_array")
_RATE_NAMES = ("sample_rate", "sampling_rate", "sr")
# An endless generator is stopped here. Even as 64-bit samples, this is too much for a clip.
_MAX_STREAM_BYTES = 300_000_000
_MAX_PIECES = 1_000_000
_WAV_HEADER_BYTES = 44


class _WrongReturnError(Exception):
    """The value is not audio, or has several meanings. The message describes it."""


def as_message(returned: Any, on_audio: Callable[[], None] = lambda: None) -> Message:
    """Build a reply that has `file`, `samples`, or `wrong` with a description of the value.

    `samples` is the type of the numbers, and `shapes` has the shape of each piece of the clip.
    A generator is run to its end here, and whatever it raises is passed on. `on_audio` is
    called after each of its pieces, from the first that holds audio.
    """
    try:
        return _audio_message(_only_item(returned), on_audio)
    except _WrongReturnError as error:
        return {"wrong": str(error)}, []


def _audio_message(returned: Any, on_audio: Callable[[], None]) -> Message:
    # The two forms of a Hugging Face data set's audio: not decoded, and torchcodec's decoder.
    if isinstance(returned, Mapping) and returned.keys() <= {"bytes", "path"}:
        returned = returned.get("bytes") or returned.get("path") or returned
    elif hasattr(returned, "get_all_samples"):
        decoded = returned.get_all_samples()
        returned = decoded.data, decoded.sample_rate
    if isinstance(returned, io.BytesIO):
        returned = returned.getvalue()
    if isinstance(returned, _BYTES):
        return {"file": True}, [bytes(returned)]
    if isinstance(returned, (str, os.PathLike)):
        with suppress(OSError, ValueError):
            if Path(returned).exists():  # or any text would be logged as a file that it needs
                return {"file": True}, [Path(returned).read_bytes()]
        raise _WrongReturnError(f"{str(returned)[:200]!r}, which is not a readable file")
    if isinstance(returned, Iterator):
        first = next(returned, b"")
        pieces = chain([first], returned)
        if isinstance(first, _BYTES):
            return {"file": True}, [_join_bytes(pieces, on_audio)]
        return _samples_message(pieces, None, on_audio)
    samples, rate = _samples_and_rate(returned)
    if rate is None:
        raise _WrongReturnError(_describe(returned))
    return _samples_message(
        samples if isinstance(samples, Iterator) else [returned], rate, on_audio
    )


def _join_bytes(pieces: Iterable[Any], on_audio: Callable[[], None]) -> bytes:
    data = bytearray()
    for count, piece in enumerate(pieces):
        if not isinstance(piece, _BYTES):
            raise _WrongReturnError(f"pieces of bytes, and then {_describe(piece)}")
        data += piece
        if len(data) > _WAV_HEADER_BYTES:
            on_audio()
        if _is_endless(data, count):
            break
    return bytes(data)


def _samples_message(
    pieces: Iterable[Any], rate: int | None, on_audio: Callable[[], None]
) -> Message:
    """Join the pieces of one clip. If `rate` is None, each piece must have its own."""
    rates, dtypes, shapes, data = {rate} - {None}, set(), [], bytearray()
    for count, piece in enumerate(pieces):
        samples, own_rate = _samples_and_rate(piece)
        if (own_rate or rate) is None:
            raise _WrongReturnError("pieces with no sample rate")
        rates.add(own_rate or rate)
        try:
            dtype, shape, block = _serialize(samples)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            raise _WrongReturnError(f"{_describe(samples)} as its samples") from None
        if block:
            on_audio()
            dtypes.add(dtype)
            shapes.append(shape)
            data += block
        if _is_endless(data, count):
            break
    if len(rates) > 1 or len(dtypes) > 1:
        kinds = sorted(map(str, rates if len(rates) > 1 else dtypes))
        raise _WrongReturnError(f"pieces of different rates or types: {' and '.join(kinds)}")
    fields = {"samples": next(iter(dtypes), "f4"), "shapes": shapes, "rate": rates.pop()}
    return fields, [bytes(data)]


def _is_endless(data: bytearray, count: int) -> bool:
    if count >= _MAX_PIECES:
        raise _WrongReturnError(f"over {_MAX_PIECES:,} pieces")
    return len(data) > _MAX_STREAM_BYTES


def _samples_and_rate(value: Any) -> tuple[Any, int | None]:
    """Split a pair, a mapping or an object. Any other value is taken as samples with no rate."""
    samples, rate = value, None
    if isinstance(value, (tuple, list)):
        numbers = [_as_number(item) for item in value[:4]]
        if len(value) == 2 and getattr(value[1], "shape", None) == (1,) and numbers[0] is None:
            numbers[1] = _as_number(value[1][0])  # a rate in an array of its own
        is_number = [number is not None for number in numbers]
        # F5-TTS adds a spectrogram, and Gradio puts the rate first.
        if is_number in ([False, True], [False, True, False]):
            samples, rate = value[0], numbers[1]
        elif is_number == [True, False]:
            samples, rate = value[1], numbers[0]
    elif not hasattr(value, "__array__"):
        rate = _as_number(_named_field(value, _RATE_NAMES))
    samples = _only_item(samples)
    if not hasattr(samples, "__array__"):
        named = _named_field(samples, _SAMPLE_NAMES)
        samples = samples if named is None else _only_item(named)
    if rate is not None and not (rate.is_integer() and _MIN_RATE <= rate <= _MAX_RATE):
        raise _WrongReturnError(f"a sample rate of {rate:g}")
    return samples, None if rate is None else int(rate)


def _named_field(value: Any, names: tuple[str, ...]) -> Any:
    """Return the one key or attribute that has one of `names`, or None."""
    fields = value if isinstance(value, Mapping) else {n: getattr(value, n, None) for n in names}
    found = {name: fields[name] for name in names if fields.get(name) is not None}
    if len(found) > 1:
        raise _WrongReturnError(f"{_describe(value)} that has both {' and '.join(found)}")
    return next(iter(found.values()), None)


def _only_item(value: Any) -> Any:
    """Unwrap a batch of one clip. A longer list could be clips, channels or pieces."""
    if isinstance(value, (tuple, list)) and len(value) == 1 and _as_number(value[0]) is None:
        return value[0]
    return value


def _as_number(value: Any) -> float | None:
    if getattr(value, "ndim", 0):  # an array of one sample would convert too
        return None
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def _describe(value: Any) -> str:
    if value is None:
        return "None"
    size = f" of {len(value):,}" if isinstance(value, (tuple, list)) else ""
    keys = f" ({', '.join(map(str, value))[:200]})" if isinstance(value, Mapping) else ""
    return f"a value of type {type(value).__name__}{size}{keys}"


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
