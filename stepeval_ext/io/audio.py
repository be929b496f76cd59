"""Reading clips, and handing them to a judge under their true type."""

import io
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.audio_repair import (
    BadAudioError,
    TooBigError,
    TruncatedError,
    plain_wav_seconds,
    split_and_repair,
)

Samples = NDArray[np.float32]

LONGEST_SECONDS = 600
LARGEST_BYTES = 70_000_000
"""Of the file, and of its sound at 16 bits. In base64 that just fits a request of 100 MB."""

# Containers and encodings that go to a service untouched, where it takes their type.
_PLAIN = {
    ("WAV", "PCM_16"): "audio/wav",
    ("FLAC", "PCM_16"): "audio/flac",
    ("FLAC", "PCM_24"): "audio/flac",
    ("AIFF", "PCM_16"): "audio/aiff",
    ("OGG", "VORBIS"): "audio/ogg",
    ("MP3", "MPEG_LAYER_III"): "audio/mp3",
}
# Sound files that libsndfile cannot read. Scoring them wrong would blame the system for that.
_FOREIGN = (
    (4, b"ftyp", "an MP4 or M4A file"),
    (0, b"\x1a\x45\xdf\xa3", "a WebM or Matroska file"),
    (0, b"\xff\xf1", "an AAC stream"),
    (0, b"\xff\xf9", "an AAC stream"),
    (28, b"\x7fFLAC", "FLAC in an Ogg file"),
    (28, b"Speex", "a Speex file"),
    (0, b"#!AMR", "an AMR file"),
    (0, b"\x30\x26\xb2\x75", "a WMA file"),
)
_BLOCK_FRAMES = 1 << 18
_UNKNOWN_FRAMES = 1 << 62


class _Bytes(io.BytesIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # A damaged header can point before the start, and soundfile would print the traceback.
        return super().seek(max(offset, 0) if whence == io.SEEK_SET else offset, whence)


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def __init__(self, data: bytes) -> None:
        super().__init__(_Bytes(data))

    def seekable(self) -> bool:
        # Or soundfile seeks after each read, which fails in a FLAC file that states no length.
        return False


class ClipChangedError(Exception):
    """The file is no longer the one that the run began with."""


@dataclass(frozen=True)
class Encoded:
    data: bytes
    mime_type: str


def inspect_clip(path: Path) -> Clip | Failure:
    """Decode a file whole. A fault that is the user's to mend is an InputError."""
    data = b""
    try:
        _require_within_limits(path.stat().st_size, seconds=0)
        data = path.read_bytes()
        if seconds := plain_wav_seconds(data):
            _require_within_limits(len(data), seconds)
        else:
            samples, rate = decode(data)
            seconds = len(samples) / rate
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Make it readable and run again."
        ) from error
    except BadAudioError as error:
        _refuse_foreign(str(path), data)
        return error.failure
    return Clip(path, digest_bytes(data), seconds, len(data))


def decode(data: bytes) -> tuple[Samples, int]:
    """Frames by channels, and the sample rate."""
    if not data:
        raise BadAudioError("empty audio", "the file has no bytes")
    blocks: list[Samples] = []
    shapes = set()
    for file in split_and_repair(data):
        try:
            sound = _Stream(file)
        except soundfile.LibsndfileError as error:
            raise BadAudioError("undecodable audio", error.error_string) from error
        with sound:
            shapes.add((rate := int(sound.samplerate), sound.channels))
            blocks += _blocks(sound, frames_before=sum(map(len, blocks)))
    if len(shapes) > 1:
        raise BadAudioError("undecodable audio", "it joins files of different rates or channels")
    if not blocks:
        raise BadAudioError("empty audio", "the file has no samples")
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    require_finite(samples)
    return samples, rate


def _blocks(sound: _Stream, frames_before: int) -> list[Samples]:
    stated = sound.frames if sound.frames < _UNKNOWN_FRAMES else 0
    blocks, frames = [], 0
    while True:
        known = frames_before + max(frames, stated)
        _require_within_limits(2 * known * sound.channels, known / sound.samplerate)
        try:
            wanted = min(_BLOCK_FRAMES // sound.channels, sound.frames - frames)
            block = sound.read(wanted, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise TruncatedError(f"decoding breaks off: {error.error_string}") from error
        if not len(block):
            break
        blocks.append(block)
        frames += len(block)
    # FLAC alone states its exact length and has libsndfile pass that on unchecked.
    if sound.format == "FLAC" and frames < stated:
        raise TruncatedError(f"it has {frames:,} of {stated:,} frames")
    return blocks


def _require_within_limits(size: int, seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        raise TooBigError(f"it lasts {seconds:,.0f} s, and the limit is {LONGEST_SECONDS} s")
    if size > LARGEST_BYTES:
        raise TooBigError(
            f"it takes {size / 1e6:,.0f} MB, and the limit is {LARGEST_BYTES / 1e6:g}"
        )


def require_finite(samples: Samples) -> None:
    if not np.isfinite(samples).all():
        raise BadAudioError("non-finite audio", "some samples are NaN or infinite")


def mono(data: bytes, rate: int) -> Samples:
    samples, own_rate = decode(data)
    mixed: Samples = samples.mean(axis=1)
    return mixed if own_rate == rate else np.asarray(soxr.resample(mixed, own_rate, rate))


def to_wav(samples: Samples, rate: int) -> bytes:
    """16-bit WAV. Samples past full scale are scaled down, not clipped."""
    require_finite(samples)
    peak = float(np.abs(samples).max(initial=1.0))
    # Rounded here, so that sound that was 16-bit to begin with comes out the same.
    whole = np.clip(np.round(samples / peak * 32768), -32768, 32767).astype(np.int16)
    buffer = io.BytesIO()
    soundfile.write(buffer, whole, rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def as_plain_wav(data: bytes, name: str) -> bytes:
    """Any file that can be decoded, as 16-bit WAV. `name` is what a message calls it."""
    try:
        return data if plain_wav_seconds(data) else to_wav(*decode(data))
    except BadAudioError:
        _refuse_foreign(name, data)
        raise


def clip_bytes(clip: Clip) -> bytes:
    """A verdict is stored under the clip's hash, so it must be about those very bytes."""
    try:
        data = clip.path.read_bytes()
    except OSError as error:
        raise ClipChangedError(f"{clip.path}: {error.strerror}") from error
    if digest_bytes(data) != clip.sha256:
        raise ClipChangedError(f"{clip.path} was rewritten")
    return data


def encode_for(clip: Clip, accepted: Collection[str]) -> Encoded:
    """The clip's own bytes where they are plain and their type is accepted, else 16-bit WAV."""
    data = clip_bytes(clip)
    if plain_wav_seconds(data):
        return Encoded(data, "audio/wav")
    if split_and_repair(data) == [data]:
        with _Stream(data) as sound:
            mime_type = _PLAIN.get((sound.format, sound.subtype), "")
            if mime_type in accepted and sound.channels <= 2 and sound.frames < _UNKNOWN_FRAMES:
                return Encoded(data, mime_type)
    samples, rate = decode(data)
    return Encoded(
        to_wav(samples.mean(axis=1) if samples.shape[1] > 2 else samples, rate), "audio/wav"
    )


def _refuse_foreign(name: str, data: bytes) -> None:
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not audio. Run `git lfs pull` there.")
    for offset, mark, kind in _FOREIGN:
        if data.startswith(mark, offset):
            raise InputError(
                f"{name} is {kind}, which stepeval cannot decode. Convert the clips to WAV or "
                "FLAC, as with `ffmpeg -i IN OUT.wav`."
            )
