"""The site's audio: clips in one format, and the sounds of the checks."""

import io
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import ClipChangedError, Samples, clip_bytes, decode

MAX_BEEPS = 4
_BEEP_HZ, _BEEP_SECONDS, _BEEP_GAP_SECONDS, _PAUSE_SECONDS = 1000, 0.2, 0.2, 0.3
BEEPS_SECONDS = _PAUSE_SECONDS + MAX_BEEPS * (_BEEP_SECONDS + _BEEP_GAP_SECONDS)

NOISES = 3
_PITCH_HZ, _PITCH_BAND, _NOISE_RMS = 600, 0.06, 0.05


@dataclass(frozen=True)
class Format:
    """How WAV files are written. Not FLAC, whose size shows how much treble a system has."""

    rate: int
    channels: int
    bits: int

    def load(self, clip: Clip) -> Samples:
        samples, rate = _decode(clip)
        if rate != self.rate:
            samples = soxr.resample(samples, rate, self.rate, quality="VHQ")
        return np.broadcast_to(samples, (len(samples), self.channels))

    def encode(self, samples: Samples) -> bytes:
        """Return a file with no metadata. Samples past full scale are scaled down, not clipped."""
        full_scale = 2 ** (self.bits - 1)
        scaled = samples / np.abs(samples).max(initial=1.0) * full_scale
        pcm = np.clip(np.round(scaled), -full_scale, full_scale - 1).astype(np.int32)
        file = io.BytesIO()
        soundfile.write(file, pcm << (32 - self.bits), self.rate, f"PCM_{self.bits}", format="WAV")
        return file.getvalue()


HEADPHONES_FORMAT = Format(rate=16000, channels=2, bits=16)


def common_format(clips: Iterable[Clip]) -> Format:
    """Return the smallest format that holds every one of the clips without loss."""
    rate, channels, bits = 0, 1, 16
    for samples, own_rate in map(_decode, set(clips)):
        rate, channels = max(rate, own_rate), max(channels, samples.shape[1])
        if not np.array_equal(steps := samples * 2**15, np.round(steps)):
            bits = 24
    return Format(rate, channels, bits)


def _decode(clip: Clip) -> tuple[Samples, int]:
    try:
        samples, rate = decode(clip_bytes(clip))
    except ClipChangedError as error:
        raise InputError(
            f"A clip is not as its run left it ({error}). Restore it, or run the system again."
        ) from error
    return samples.mean(axis=1, keepdims=True) if samples.shape[1] > 2 else samples, rate


def attention_check(samples: Samples, rate: int, count: int) -> Samples:
    """Replace the end of a clip by `count` beeps, if any. Its length stays, if they fit in it."""
    # Slightly quieter, so that comparing a pair's files with the trial's does not show the side.
    samples = samples * np.float32(0.97)
    if not count:
        return samples
    time = np.arange(round(_BEEP_SECONDS * rate)) / rate
    level = np.clip(np.sqrt(np.mean(samples**2)), 0.02, 0.2)
    beep = level * _faded(np.sin(2 * np.pi * _BEEP_HZ * time), rate)
    beeps = np.tile(np.pad(beep, (0, round(_BEEP_GAP_SECONDS * rate))), count)
    # The same length for any count, so that a file's size does not give the answer.
    ending = np.zeros((round(BEEPS_SECONDS * rate), samples.shape[1]), np.float32)
    ending[-len(beeps) :] = beeps[:, None]
    return np.concatenate([samples[: -len(ending)], ending])


def huggins_pitch(position: int) -> Samples:
    """Return three one-second noises. With headphones, the one at `position` (from 1) has a tone.

    There the right ear's phase is inverted in a narrow band. Each ear alone hears plain noise.
    """
    rate, generator = HEADPHONES_FORMAT.rate, np.random.default_rng()
    band = np.abs(np.fft.rfftfreq(rate, 1 / rate) / _PITCH_HZ - 1) <= _PITCH_BAND
    parts: list[NDArray[np.float64]] = []
    for number in range(1, NOISES + 1):
        left = generator.normal(0, _NOISE_RMS, rate)
        right = np.fft.irfft(np.fft.rfft(left) * np.where(band & (number == position), -1, 1))
        parts += [np.zeros((rate // 2, 2)), np.stack([_faded(left, rate), _faded(right, rate)], 1)]
    return np.concatenate(parts).astype(np.float32)


def _faded(sound: NDArray[np.float64], rate: int) -> NDArray[np.float64]:
    """Fade both ends over 10 ms, so that they do not click."""
    frames = np.arange(len(sound))
    return sound * np.minimum(np.minimum(frames, frames[::-1]) / (0.01 * rate), 1)
