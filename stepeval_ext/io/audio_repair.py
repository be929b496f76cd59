"""Repairing audio files that libsndfile would silently misread.

libsndfile trusts sizes that a streaming writer never filled in, reads only the first of several
files that were joined end to end, and reads a truncated file as if it were complete.
"""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepeval_ext.core.outcomes import Failure

MAX_SECONDS = 600
MAX_BYTES = 70_000_000
"""The limit for a file, and for its samples at 16 bits. In base64 it just fits 100 MB."""

_FLAC_START = re.compile(rb"(?=fLaC[\x00\x80]\x00\x00\x22)")

_OGG_MAGIC = b"OggS"
_OGG_HEADER_BYTES = 27
_OGG_FIRST_PAGE_FLAG = 2

_MPEG1 = 3
_MP3_RATES = {_MPEG1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_XING_FRAME_COUNT_FLAG = 1

_WAV_START = re.compile(rb"RIFF....WAVEfmt ", re.DOTALL)
_WAV_HEADER = struct.Struct("<4sI12sHHIIHH")
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MAX_PADDING_BYTES = 16  # this much after the audio is padding, whatever it holds


class BadAudioError(Exception):
    """The file has no complete and finite audio, which is the system's fault."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause)
        self.failure = Failure("system", cause, detail)


class TruncatedError(BadAudioError):
    def __init__(self, detail: str) -> None:
        super().__init__("truncated audio", detail)


class TooBigError(BadAudioError):
    """The audio may be fine, but its file is too large. That is not the system's fault."""

    def __init__(self, detail: str) -> None:
        super().__init__("clip too big to judge", detail)
        self.failure = Failure("service", self.failure.cause, detail)


@dataclass(frozen=True)
class _SizeField:
    """A size in the header: the distance from `counts_from` to the end of the file."""

    offset: int
    layout: str
    counts_from: int


@dataclass(frozen=True)
class _AudioChunk:
    start: int
    size: int
    fields: tuple[_SizeField, ...] = ()


def split_and_repair(data: bytes) -> list[bytes]:
    """Split files that were joined, and give each a correct header. Raises `TruncatedError`."""
    if data.startswith(_OGG_MAGIC):
        return _split_ogg(data)
    if _FLAC_START.match(data):
        return [file for file in _FLAC_START.split(data) if file]
    start = _skip_id3_tags(data, 0)
    if _mp3_frame_size(data[start : start + 3]):
        return [_fix_mp3_length(data)]
    files = []
    # Some servers stream a whole WAV file for each sentence.
    while data.startswith(b"RIFF") and (next_file := _WAV_START.search(data, 12)):
        files.append(data[: next_file.start()])
        data = data[next_file.start() :]
    return [_fix_header(file) for file in (*files, data)]


def plain_wav_seconds(data: bytes) -> float | None:
    """Return the length of a complete, ordinary 16-bit WAV file, or None for any other file.

    Nearly all clips are such files, and they can be checked without decoding.
    """
    if len(data) < _WAV_HEADER.size:
        return None
    riff, size, wave, pcm, channels, rate, per_second, frame, bits = _WAV_HEADER.unpack_from(data)
    if (riff, size, wave, pcm, bits) != (b"RIFF", len(data) - 8, b"WAVEfmt \x10\0\0\0", 1, 16):
        return None
    if channels not in (1, 2) or (frame, per_second) != (2 * channels, rate * frame) or not rate:
        return None
    with suppress(struct.error):
        audio = _find_audio(data)
        if audio and audio.size >= frame and audio.start + audio.size == len(data):
            return float(audio.size // frame / rate)
    return None


def plain_wav_samples(data: bytes) -> NDArray[Any]:
    """Return the frames of a file that `plain_wav_seconds` accepts, without copying them."""
    audio, channels = _find_audio(data), _WAV_HEADER.unpack_from(data)[4]
    assert audio, "it is a plain WAV file"
    count = audio.size // (2 * channels) * channels
    return np.frombuffer(data, "<i2", count, audio.start).reshape(-1, channels)


def _split_ogg(data: bytes) -> list[bytes]:
    # Servers that stream often leave out the flag on the last page, so only a cut page counts.
    starts, position = [0], 0
    while position < len(data) and _OGG_MAGIC.startswith(data[position : position + 4]):
        header = data[position : position + _OGG_HEADER_BYTES]
        body = position + _OGG_HEADER_BYTES + header[-1]
        end = body + sum(data[position + _OGG_HEADER_BYTES : body])
        if end > len(data):
            raise TruncatedError("it ends inside a page")
        if position and header[5] & _OGG_FIRST_PAGE_FLAG:
            starts.append(position)
        position = end
    return [data[start:end] for start, end in pairwise([*starts, len(data)])]


def _fix_mp3_length(data: bytes) -> bytes:
    """Add a Xing frame with the true length. Without one, libsndfile guesses the length."""
    audio: list[bytes] = []
    stated: list[int] = []
    for frame in _mp3_frames(data):
        offset = _xing_offset(frame)
        if frame[offset : offset + 4] not in (b"Xing", b"Info"):
            audio.append(frame)
        elif len(frame) >= offset + 12 and frame[offset + 7] & _XING_FRAME_COUNT_FLAG:
            stated.append(int.from_bytes(frame[offset + 8 : offset + 12], "big"))
    # Encoders differ on whether the Xing frame counts itself.
    if len(audio) + len(stated) < sum(stated):
        raise TruncatedError(f"it has {len(audio):,} of {sum(stated):,} frames")
    if not audio or (len(stated) == 1 and len(audio) <= stated[0]):
        return data
    first = audio[0]
    header = bytes([first[0], first[1] | 1, 0xE0 | first[2] & 0x0C, first[3]])  # top bit rate
    xing = header.ljust(_xing_offset(header), b"\0")
    xing += struct.pack(">4sII", b"Xing", _XING_FRAME_COUNT_FLAG, len(audio))
    return b"".join([xing.ljust(_mp3_frame_size(header[:3]), b"\0"), *audio])


def _mp3_frames(data: bytes) -> Iterator[bytes]:
    position, in_sync = 0, True
    while 0 <= (position := _skip_id3_tags(data, position)) < len(data):
        size = _mp3_frame_size(data[position : position + 3])
        end = position + size
        if size and in_sync and end > len(data):
            raise TruncatedError("it ends inside a frame")
        # After other bytes, a header counts only if another follows it.
        in_sync = size > 0 and (in_sync or _mp3_frame_size(data[end : end + 3]) > 0)
        if in_sync:
            yield data[position:end]
        position = end if in_sync else data.find(b"\xff", position + 1)


def _skip_id3_tags(data: bytes, position: int) -> int:
    while position >= 0 and data.startswith((b"ID3", b"TAG"), position):
        digits = data[position + 6 : position + 10]
        size = sum((digit & 0x7F) << 7 * place for place, digit in enumerate(reversed(digits)))
        position += 10 + size if data.startswith(b"ID3", position) else 128
    return position


@lru_cache(maxsize=512)
def _mp3_frame_size(header: bytes) -> int:
    """Return a frame's size from its first three bytes, or 0 if it is not Layer III."""
    if len(header) < 3 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    version, rate = header[1] >> 3 & 3, header[2] >> 2 & 3
    kilobits = (_MPEG1_KILOBITS if version == _MPEG1 else _MPEG2_KILOBITS)[header[2] >> 4]
    if version not in _MP3_RATES or rate == 3 or not kilobits:
        return 0
    samples = 1152 if version == _MPEG1 else 576
    return samples * 125 * kilobits // _MP3_RATES[version][rate] + (header[2] >> 1 & 1)


def _xing_offset(frame: bytes) -> int:
    is_mono = frame[3] >> 6 == 3
    if frame[1] >> 3 & 3 == _MPEG1:
        return 21 if is_mono else 36
    return 13 if is_mono else 21


def _fix_header(data: bytes) -> bytes:
    """Correct the sizes in a WAV, RF64, W64, AIFF, CAF or AU header. NIST is only checked."""
    audio = None
    with suppress(struct.error):  # libsndfile will refuse a truncated header
        audio = _find_audio(data)
    if audio is None:
        return data
    end = audio.start + audio.size
    if not _is_placeholder(data, audio):
        if end > len(data):
            raise TruncatedError(f"it ends {end - len(data):,} bytes early")
        if not audio.fields or not _has_more_audio(data, end, audio.size):
            return data
    fixed = bytearray(data)
    for field in audio.fields:
        struct.pack_into(field.layout, fixed, field.offset, len(data) - field.counts_from)
    return bytes(fixed)


def _is_placeholder(data: bytes, audio: _AudioChunk) -> bool:
    """Check for the size that a streaming writer makes up: more than any clip may have."""
    if audio.size >= 0 and audio.start + audio.size <= len(data):
        return False
    wav_format = _WAV_START.match(data) and _WAV_HEADER.unpack(data[:36].ljust(36, b"\0"))
    bytes_per_second = wav_format[6] if wav_format else 0
    return not 0 <= audio.size < min(MAX_BYTES, MAX_SECONDS * bytes_per_second or MAX_BYTES)


def _has_more_audio(data: bytes, end: int, size: int) -> bool:
    """Check whether the bytes after the stated `end` are audio, not tags or padding.

    A streaming writer may state a size of 0, or the size of the first piece that it had.
    """
    rest = data[end:]
    for start in (0, 1) if size % 2 else (0,):
        if rest.startswith((b"ID3", b"TAG"), start):
            return False
        length = rest[start + 4 : start + 8]
        fits = min(int.from_bytes(length, "little"), int.from_bytes(length, "big")) <= len(rest)
        if _CHUNK_NAME.match(rest, start) and (fits or not data.startswith((b"RIF", b"FORM"))):
            return False
    return bool(rest) if size == 0 else len(rest) > _MAX_PADDING_BYTES and bool(rest.strip(b"\0"))


def _find_audio(data: bytes) -> _AudioChunk | None:
    match data[:4]:
        case b"RIFF":
            return _find_chunk(data, b"data", "<I", first=12, file_size=_SizeField(4, "<I", 8))
        case b"RIFX":
            return _find_chunk(data, b"data", ">I", first=12, file_size=_SizeField(4, ">I", 8))
        case b"FORM":
            return _find_chunk(data, b"SSND", ">I", first=12, file_size=_SizeField(4, ">I", 8))
        case b"caff":
            return _find_chunk(data, b"data", ">q", first=8, align=1)
        case b"riff":
            return _find_chunk(
                data, b"data", "<q", 40, _SizeField(16, "<q", 0), name_bytes=16, align=8
            )
        case b"RF64" if chunk := _find_chunk(data, b"data", "<I", first=12):
            fields = _SizeField(20, "<q", 8), _SizeField(28, "<q", chunk.start)
            return _AudioChunk(chunk.start, struct.unpack_from("<q", data, 28)[0], fields)
        case b".snd" | b"dns.":
            order = ">" if data.startswith(b".") else "<"
            start, size = struct.unpack_from(f"{order}II", data, 4)
            return _AudioChunk(start, size, (_SizeField(8, f"{order}I", start),))
        case b"NIST" if b"shorten" not in data[:1024]:
            names = rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)"
            return _AudioChunk(1024, math.prod(map(int, re.findall(names, data[:1024]))))
    return None


def _find_chunk(
    data: bytes,
    wanted: bytes,
    layout: str,
    first: int,
    file_size: _SizeField | None = None,
    name_bytes: int = 4,
    align: int = 2,
) -> _AudioChunk | None:
    """Find the chunk named `wanted`.

    Args:
        layout: The `struct` format of a chunk's size.
        first: The offset of the first chunk.
        file_size: The field that states the size of the whole file, if there is one.
        name_bytes: The length of a chunk's name.
        align: Each chunk is padded to a multiple of this many bytes.
    """
    header = name_bytes + struct.calcsize(layout)
    counted = header if name_bytes > 4 else 0  # W64 counts the header in the size
    position = first
    while True:
        size = struct.unpack_from(layout, data, position + name_bytes)[0] - counted
        start = position + header
        if data.startswith(wanted, position):
            chunk_size = _SizeField(position + name_bytes, layout, start - counted)
            return _AudioChunk(start, size, (chunk_size, file_size) if file_size else (chunk_size,))
        if not 0 <= size < len(data):
            return None
        position = start + size + -size % align
