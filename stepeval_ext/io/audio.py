"""Decoding and checking audio, and encoding it in a format that a judge accepts."""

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
    MAX_BYTES,
    MAX_SECONDS,
    BadAudioError,
    TooBigError,
    TruncatedError,
    plain_wav_samples,
    plain_wav_seconds,
    split_and_repair,
)

Samples = NDArray[np.float32]

NOT_FINITE = "non-finite audio"
SILENT_PEAK = 10 ** (-70 / 20)
"""A clip is silent if no sample is further than this from its channel's middle value."""

# Containers and encodings that are sent unchanged to a service that accepts their type.
_MIME_TYPES = {
    ("WAV", "PCM_16"): "audio/wav",
    ("FLAC", "PCM_16"): "audio/flac",
    ("FLAC", "PCM_24"): "audio/flac",
    ("AIFF", "PCM_16"): "audio/aiff",
    ("OGG", "VORBIS"): "audio/ogg",
    ("MP3", "MPEG_LAYER_III"): "audio/mp3",
}
# Valid audio that libsndfile cannot read. That is not the system's fault, so it is not scored.
_UNSUPPORTED_FORMATS = (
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


class _SafeBytesIO(io.BytesIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # A damaged header can point before the start, and soundfile would print the traceback.
        return super().seek(max(offset, 0) if whence == io.SEEK_SET else offset, whence)


class _AudioStream(soundfile.SoundFile):  # type: ignore[misc]
    def __init__(self, data: bytes) -> None:
        super().__init__(_SafeBytesIO(data))

    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which fails in a FLAC file with no length.
        return False


class ClipChangedError(Exception):
    """The file has changed since the run first read it."""


@dataclass(frozen=True)
class EncodedAudio:
    data: bytes
    mime_type: str


def inspect_clip(path: Path, allow_silence: bool = False) -> Clip | Failure:
    """Check a whole audio file, and return its `Clip` or the reason why it cannot be judged.

    Raises an InputError for a problem that the user must fix, such as an unsupported format.
    """
    data = b""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            _require_within_limits(size, _stated_seconds(path))
        data = path.read_bytes()
        seconds = _check(data, allow_silence)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Make it readable and run again."
        ) from error
    except BadAudioError as error:
        _refuse_unsupported(str(path), data)
        return error.failure
    return Clip(path, digest_bytes(data), seconds, len(data))


def checked_wav(data: bytes, system: str) -> bytes | Failure:
    """Return what a system made as 16-bit WAV, or the reason why it cannot be judged."""
    try:
        _check(wav := as_plain_wav(data, f"What {system} made"), allow_silence=False)
    except BadAudioError as error:
        return error.failure
    return wav


def _check(data: bytes, allow_silence: bool) -> float:
    """Return the length in seconds. Raises `BadAudioError`."""
    if seconds := plain_wav_seconds(data):
        _require_within_limits(len(data), seconds)
        samples, full_scale = plain_wav_samples(data), 2**15
    else:
        samples, rate = decode(data)
        seconds, full_scale = len(samples) / rate, 1
    peak = max(float(channel.max()) - float(channel.min()) for channel in samples.T) / 2
    if peak < SILENT_PEAK * full_scale and not allow_silence:
        raise BadAudioError("silent audio", "its peak is under -70 dBFS")
    return seconds


def _stated_seconds(path: Path) -> float:
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError:
        return 0
    return float(info.duration) if info.frames < _UNKNOWN_FRAMES else 0


def decode(data: bytes) -> tuple[Samples, int]:
    """Return the samples, as frames by channels, and the rate. Raises `BadAudioError`."""
    if not data:
        raise BadAudioError("empty audio", "the file has no bytes")
    blocks: list[Samples] = []
    formats = set()
    for file in split_and_repair(data):
        try:
            stream = _AudioStream(file)
        except soundfile.LibsndfileError as error:
            raise BadAudioError("undecodable audio", error.error_string) from error
        with stream:
            formats.add((rate := int(stream.samplerate), stream.channels))
            blocks += _read_blocks(stream, frames_before=sum(map(len, blocks)))
    if len(formats) > 1:
        raise BadAudioError("undecodable audio", "it joins files of different rates or channels")
    if not blocks:
        raise BadAudioError("empty audio", "the file has no samples")
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    _require_finite(samples)
    return samples, rate


def _read_blocks(stream: _AudioStream, frames_before: int) -> list[Samples]:
    stated = stream.frames if stream.frames < _UNKNOWN_FRAMES else 0
    blocks, frames = [], 0
    while True:
        known = frames_before + max(frames, stated)
        _require_within_limits(2 * known * stream.channels, known / stream.samplerate)
        try:
            wanted = min(_BLOCK_FRAMES // stream.channels, stream.frames - frames)
            block = stream.read(wanted, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise TruncatedError(f"decoding breaks off: {error.error_string}") from error
        if not len(block):
            break
        blocks.append(block)
        frames += len(block)
    # Only FLAC states an exact length that libsndfile reports without checking it.
    if stream.format == "FLAC" and frames < stated:
        raise TruncatedError(f"it has {frames:,} of {stated:,} frames")
    return blocks


def _require_within_limits(size: int, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        detail = f"it lasts {seconds:,.0f} s, and the limit is {MAX_SECONDS} s"
        raise BadAudioError("over-long audio", detail)
    if size > MAX_BYTES:
        raise TooBigError(f"it takes {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:g}")


def _require_finite(samples: Samples) -> None:
    if not np.isfinite(samples).all():
        raise BadAudioError(NOT_FINITE, "some samples are NaN or infinite")


def mono(data: bytes, rate: int) -> Samples:
    """Decode audio, mix it to one channel, and resample it to `rate`."""
    samples, file_rate = decode(data)
    mixed: Samples = samples.mean(axis=1)
    return mixed if file_rate == rate else np.asarray(soxr.resample(mixed, file_rate, rate))


def to_wav(samples: Samples, rate: int) -> bytes:
    """Encode samples as 16-bit WAV. Samples past full scale are scaled down, not clipped."""
    _require_finite(samples)
    peak = float(np.abs(samples).max(initial=1.0))
    # Rounded here, so that audio that was already 16-bit is unchanged.
    pcm = np.clip(np.round(samples / peak * 32768), -32768, 32767).astype(np.int16)
    buffer = io.BytesIO()
    soundfile.write(buffer, pcm, rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def as_plain_wav(data: bytes, name: str) -> bytes:
    """Convert an audio file to 16-bit WAV. `name` identifies it in error messages."""
    try:
        return data if plain_wav_seconds(data) else to_wav(*decode(data))
    except BadAudioError:
        _refuse_unsupported(name, data)
        raise


def clip_bytes(clip: Clip) -> bytes:
    """Read a clip, and check that it still has the hash under which its results are stored."""
    try:
        data = clip.path.read_bytes()
    except OSError as error:
        raise ClipChangedError(f"{clip.path}: {error.strerror}") from error
    if digest_bytes(data) != clip.sha256:
        raise ClipChangedError(f"{clip.path} was rewritten")
    return data


def encode_for(clip: Clip, accepted: Collection[str], mono_rate: int | None = None) -> EncodedAudio:
    """Return the clip unchanged if its MIME type is in `accepted`, or else as 16-bit WAV.

    With `mono_rate` it is always such a WAV, with one channel and that sample rate.
    """
    data = clip_bytes(clip)
    if mono_rate:
        return EncodedAudio(to_wav(mono(data, mono_rate), mono_rate), "audio/wav")
    if plain_wav_seconds(data):
        return EncodedAudio(data, "audio/wav")
    if split_and_repair(data) == [data]:
        with _AudioStream(data) as stream:
            mime_type = _MIME_TYPES.get((stream.format, stream.subtype), "")
            if mime_type in accepted and stream.channels <= 2 and stream.frames < _UNKNOWN_FRAMES:
                return EncodedAudio(data, mime_type)
    samples, rate = decode(data)
    if samples.shape[1] > 2:
        samples = samples.mean(axis=1)
    return EncodedAudio(to_wav(samples, rate), "audio/wav")


def _refuse_unsupported(name: str, data: bytes) -> None:
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not audio. Run `git lfs pull` there.")
    for offset, magic, kind in _UNSUPPORTED_FORMATS:
        if data.startswith(magic, offset):
            raise InputError(
                f"{name} is {kind}, which stepeval cannot decode. Convert the clips to WAV or "
                "FLAC, as with `ffmpeg -i IN OUT.wav`."
            )
