"""Containers whose header states the size of the sound: WAV, RF64, W64, AIFF, CAF, AU and NIST."""

import math
import re
import struct
from contextlib import suppress
from dataclasses import dataclass

from stepeval_ext.io.containers.errors import TruncatedError

_UNKNOWN_FROM = 0x7F000000  # writers to a pipe state a size at or near the largest possible
_SLACK = 16  # bytes after the sound that are padding, whatever they hold
_PLAIN_WAV = struct.Struct("<4sI12sHHIIHH")
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


@dataclass(frozen=True)
class _Field:
    """A size in the header, which is the distance from `counts_from` to the end of the file."""

    offset: int
    layout: str
    counts_from: int


@dataclass(frozen=True)
class _Sound:
    start: int
    size: int
    fields: tuple[_Field, ...] = ()


def with_true_sizes(data: bytes) -> list[bytes]:
    files = []
    while data:
        end = _next_file(data)
        files.append(_mended(data[:end]))
        data = data[end:]
    return files


def plain_wav_seconds(data: bytes) -> float | None:
    """The length of a whole, ordinary 16-bit WAV file, and None for anything else.

    Nearly all clips are such files, and they need no decoding to be found sound.
    """
    if len(data) < _PLAIN_WAV.size:
        return None
    riff, size, wave, pcm, channels, rate, per_second, frame, bits = _PLAIN_WAV.unpack_from(data)
    if (riff, size, wave, pcm, bits) != (b"RIFF", len(data) - 8, b"WAVEfmt \x10\0\0\0", 1, 16):
        return None
    if channels not in (1, 2) or (frame, per_second) != (2 * channels, rate * frame) or not rate:
        return None
    with suppress(struct.error):
        sound = _locate(data)
        if sound and sound.size >= frame and sound.start + sound.size == len(data):
            return float(sound.size // frame / rate)
    return None


def _next_file(data: bytes) -> int:
    """Some servers stream a whole WAV file for each sentence."""
    found = data.startswith(b"RIFF") and re.compile(rb"RIFF....WAVEfmt ", re.DOTALL).search(
        data, 12
    )
    return found.start() if found else len(data)


def _mended(data: bytes) -> bytes:
    sound = None
    with suppress(struct.error):  # a header that is cut short is libsndfile's to refuse
        sound = _locate(data)
    if sound is None:
        return data
    end = sound.start + sound.size
    if 0 <= sound.size < _UNKNOWN_FROM:
        if end > len(data):
            raise TruncatedError(f"it ends {end - len(data):,} bytes early")
        if not sound.fields or not _more_sound(data, end, sound.size):
            return data
    mended = bytearray(data)
    for field in sound.fields:
        struct.pack_into(field.layout, mended, field.offset, len(data) - field.counts_from)
    return bytes(mended)


def _more_sound(data: bytes, end: int, size: int) -> bool:
    """A streaming writer may state a size of 0, or that of the first piece it had."""
    rest = data[end:]
    for start in (0, 1) if size % 2 else (0,):
        if rest.startswith((b"ID3", b"TAG"), start):
            return False
        length = rest[start + 4 : start + 8]
        fits = min(int.from_bytes(length, "little"), int.from_bytes(length, "big")) <= len(rest)
        if _CHUNK_NAME.match(rest, start) and (fits or not data.startswith((b"RIF", b"FORM"))):
            return False
    return bool(rest) if size == 0 else len(rest) > _SLACK and bool(rest.strip(b"\0"))


def _locate(data: bytes) -> _Sound | None:
    match data[:4]:
        case b"RIFF":
            return _in_chunks(data, b"data", "<I", first=12, whole=_Field(4, "<I", 8))
        case b"RIFX":
            return _in_chunks(data, b"data", ">I", first=12, whole=_Field(4, ">I", 8))
        case b"FORM":
            return _in_chunks(data, b"SSND", ">I", first=12, whole=_Field(4, ">I", 8))
        case b"caff":
            return _in_chunks(data, b"data", ">q", first=8, align=1)
        case b"riff":
            return _in_chunks(data, b"data", "<q", 40, _Field(16, "<q", 0), name=16, align=8)
        case b"RF64" if chunk := _in_chunks(data, b"data", "<I", first=12):
            fields = _Field(20, "<q", 8), _Field(28, "<q", chunk.start)
            return _Sound(chunk.start, struct.unpack_from("<q", data, 28)[0], fields)
        case b".snd" | b"dns.":
            order = ">" if data.startswith(b".") else "<"
            start, size = struct.unpack_from(f"{order}II", data, 4)
            return _Sound(start, size)
        case b"NIST" if b"shorten" not in data[:1024]:
            names = rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)"
            return _Sound(1024, math.prod(map(int, re.findall(names, data[:1024]))))
    return None


def _in_chunks(
    data: bytes,
    wanted: bytes,
    layout: str,
    first: int,
    whole: _Field | None = None,
    name: int = 4,
    align: int = 2,
) -> _Sound | None:
    """`name` is the length of a chunk's name. W64, with long ones, counts its headers in sizes."""
    header = name + struct.calcsize(layout)
    counted = header if name > 4 else 0
    position = first
    while True:
        size = struct.unpack_from(layout, data, position + name)[0] - counted
        start = position + header
        if data.startswith(wanted, position):
            own = _Field(position + name, layout, start - counted)
            return _Sound(start, size, (own, whole) if whole else (own,))
        if not 0 <= size < len(data):
            return None
        position = start + size + -size % align
