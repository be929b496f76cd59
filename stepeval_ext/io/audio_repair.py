"""Repairs what libsndfile would silently misread."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from stepeval_ext.core.outcomes import Failure


class BadAudioError(Exception):
    """The file holds no whole, finite sound, which is the system's fault."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause)
        self.failure = Failure("system", cause, detail)


class TruncatedError(BadAudioError):
    def __init__(self, detail: str) -> None:
        super().__init__("truncated audio", detail)


class TooBigError(BadAudioError):
    """The sound may be fine, but it is past our limits. That is not scored against the system."""

    def __init__(self, detail: str) -> None:
        super().__init__("clip too big to judge", detail)
        self.failure = Failure("service", self.failure.cause, detail)


_FLAC_START = re.compile(rb"(?=fLaC[\x00\x80]\x00\x00\x22)")


def split_and_repair(data: bytes) -> list[bytes]:
    """The file, or the files joined in it, each with a true header. Raises TruncatedError."""
    if data.startswith(MARK):
        return streams(data)
    if _FLAC_START.match(data):
        return [file for file in _FLAC_START.split(data) if file]
    if starts_like_mp3(data):
        return [with_true_length(data)]
    return with_true_sizes(data)


MARK = b"OggS"
_HEADER = 27
_FIRST_PAGE = 2


def streams(data: bytes) -> list[bytes]:
    # Servers that stream often leave out the flag on the last page, so only a cut page counts.
    starts, position = [0], 0
    while position < len(data) and MARK.startswith(data[position : position + len(MARK)]):
        header = data[position : position + _HEADER]
        body = position + _HEADER + header[-1]
        end = body + sum(data[position + _HEADER : body])
        if end > len(data):
            raise TruncatedError("it ends inside a page")
        if position and header[5] & _FIRST_PAGE:
            starts.append(position)
        position = end
    return [data[start:end] for start, end in pairwise([*starts, len(data)])]


_MPEG1 = 3
_RATES = {_MPEG1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_KILOBITS_MPEG1 = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_KILOBITS_OTHER = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_STATES_FRAMES = 1


def starts_like_mp3(data: bytes) -> bool:
    start = _after_tags(data, 0)
    return _frame_size(data[start : start + 3]) > 0


def with_true_length(data: bytes) -> bytes:
    sound: list[bytes] = []
    stated: list[int] = []
    for frame in _frames(data):
        at = _xing_offset(frame)
        if frame[at : at + 4] not in (b"Xing", b"Info"):
            sound.append(frame)
        elif len(frame) >= at + 12 and frame[at + 7] & _STATES_FRAMES:
            stated.append(int.from_bytes(frame[at + 8 : at + 12], "big"))
    # Encoders differ on whether the Xing frame counts itself.
    if len(sound) + len(stated) < sum(stated):
        raise TruncatedError(f"it has {len(sound):,} of {sum(stated):,} frames")
    if not sound or (len(stated) == 1 and len(sound) <= stated[0]):
        return data
    first = sound[0]
    header = bytes([first[0], first[1] | 1, 0xE0 | first[2] & 0x0C, first[3]])  # top bit rate
    xing = header.ljust(_xing_offset(header), b"\0")
    xing += struct.pack(">4sII", b"Xing", _STATES_FRAMES, len(sound))
    return b"".join([xing.ljust(_frame_size(header[:3]), b"\0"), *sound])


def _frames(data: bytes) -> Iterator[bytes]:
    position, in_step = 0, True
    while 0 <= (position := _after_tags(data, position)) < len(data):
        size = _frame_size(data[position : position + 3])
        end = position + size
        if size and in_step and end > len(data):
            raise TruncatedError("it ends inside a frame")
        # After other bytes, a header counts only if another follows it.
        in_step = size > 0 and (in_step or _frame_size(data[end : end + 3]) > 0)
        if in_step:
            yield data[position:end]
        position = end if in_step else data.find(b"\xff", position + 1)


def _after_tags(data: bytes, position: int) -> int:
    while position >= 0 and data.startswith((b"ID3", b"TAG"), position):
        digits = data[position + 6 : position + 10]
        size = sum((digit & 0x7F) << 7 * place for place, digit in enumerate(reversed(digits)))
        position += 10 + size if data.startswith(b"ID3", position) else 128
    return position


@lru_cache(maxsize=512)
def _frame_size(header: bytes) -> int:
    """From a frame's first three bytes. Zero if they start no Layer III frame."""
    if len(header) < 3 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    version, rate = header[1] >> 3 & 3, header[2] >> 2 & 3
    kilobits = (_KILOBITS_MPEG1 if version == _MPEG1 else _KILOBITS_OTHER)[header[2] >> 4]
    if version not in _RATES or rate == 3 or not kilobits:
        return 0
    samples = 1152 if version == _MPEG1 else 576
    return samples * 125 * kilobits // _RATES[version][rate] + (header[2] >> 1 & 1)


def _xing_offset(frame: bytes) -> int:
    is_mono = frame[3] >> 6 == 3
    if frame[1] >> 3 & 3 == _MPEG1:
        return 21 if is_mono else 36
    return 13 if is_mono else 21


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
