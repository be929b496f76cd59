"""MP3, whose length libsndfile guesses from the first frame unless a Xing frame states it."""

import struct
from collections.abc import Iterator
from functools import lru_cache

from stepeval_ext.io.containers.errors import TruncatedError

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
