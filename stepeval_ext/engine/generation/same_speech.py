"""Tells whether two audio files are the same speech."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stepeval_ext.io.audio import Samples, decode, mono
from stepeval_ext.io.audio_repair import BadAudioError

_RATE, _FRAME, _BANDS = 16000, 1024, 16
# Two takes of one Kokoro voice differed by at most 0.6 dB in a frame, and two voices by over 15.
_SAME_DECIBELS = 1.5
# A GPU rounds differently from one batch to the next.
_ROUNDING, _ROUNDING_OF_PEAK = 16 / 2**15, 0.005


def same_speech(first: bytes, second: bytes) -> bool:
    """Return whether two audio files sound the same, but for a vocoder's random noise."""
    try:
        one, other = mono(first, _RATE), mono(second, _RATE)
    except BadAudioError:
        return False
    if len(one) != len(other) or len(one) < _RATE:
        return same_samples(first, second)
    return bool(np.abs(_levels(one) - _levels(other)).mean(axis=1).max() < _SAME_DECIBELS)


def same_samples(first: bytes, second: bytes) -> bool:
    """Return whether two audio files have the same samples, but for rounding."""
    try:
        (one, rate), (other, other_rate) = decode(first), decode(second)
    except BadAudioError:
        return first == second
    if (one.shape, rate) != (other.shape, other_rate):
        return False
    return bool(np.abs(one - other).max() <= max(_ROUNDING, _ROUNDING_OF_PEAK * np.abs(one).max()))


def _levels(samples: Samples) -> NDArray[np.float64]:
    """Return the level in dB of each frame and each band up to 4 kHz, within a range of 40 dB."""
    frames = sliding_window_view(samples, _FRAME)[:: _FRAME // 2] * np.hanning(_FRAME)
    power = np.abs(np.fft.rfft(frames))[:, 1 : _FRAME // 4 + 1] ** 2
    bands = power.reshape(len(frames), _BANDS, -1).sum(axis=2)
    return np.asarray(10 * np.log10(bands + bands.max() * 1e-4 + 1e-12))
