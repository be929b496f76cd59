"""A voice's typical pitch, in semitones above 1 Hz. Input: the clip. None if it has no voice.

Each frame's pitch comes from YIN (de Cheveigné and Kawahara, 2002). The result is their median,
so that a few frames in a wrong octave do not move it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.stats.means import Floats

_SHORTEST, _LONGEST = RATE // 1000, RATE // 45  # periods, in samples
_WINDOW, _HOP, _FFT = RATE // 40, RATE // 100, 1024
_MAX_APERIODICITY = 0.3
_MIN_POWER = 0.01  # of the loudest frame's. A quieter frame may be a hum in a pause.
_MIN_VOICED_FRAMES = 10


class Pitch(Measure):
    version = 1
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        sounds = (load_samples(clip) for (clip,) in batch)
        return [None if is_silent(each) else _typical(each.astype(float)) for each in sounds]


def _typical(sound: Floats) -> float | None:
    semitones = 12 * np.log2(RATE / _voiced_periods(sound - sound.mean()))
    return float(np.median(semitones)) if len(semitones) >= _MIN_VOICED_FRAMES else None


def _voiced_periods(sound: Floats) -> Floats:
    """Return the period of each voiced frame, in samples."""
    frames = sliding_window_view(np.pad(sound, (0, _WINDOW + _LONGEST)), _WINDOW + _LONGEST)[::_HOP]
    power = (frames**2).sum(axis=1)
    curves = _aperiodicity(frames[power > _MIN_POWER * power.max()])
    before, at, after = (curves[:, _SHORTEST + step : _LONGEST + step] for step in (-1, 0, 1))
    dips = (at < _MAX_APERIODICITY) & (at < before) & (at <= after)
    voiced = np.flatnonzero(dips.any(axis=1))
    first = dips[voiced].argmax(axis=1)
    # A parabola through the dip gives a fraction of a sample.
    left, middle, right = (each[voiced, first] for each in (before, at, after))
    return np.asarray(_SHORTEST + first + (left - right) / (2 * (left - 2 * middle + right)))


def _aperiodicity(frames: Floats) -> Floats:
    """Return how much each frame differs from itself after each delay, over the mean so far."""
    spectra = np.fft.rfft(frames, _FFT) * np.fft.rfft(frames[:, :_WINDOW], _FFT).conj()
    products = np.fft.irfft(spectra)[:, : _LONGEST + 1]
    sums = np.cumsum(np.pad(frames**2, ((0, 0), (1, 0))), axis=1)
    energies = sums[:, _WINDOW:] - sums[:, :-_WINDOW]
    differences = np.maximum(energies[:, :1] + energies - 2 * products, 1e-12)
    return np.asarray(differences * np.arange(_LONGEST + 1) / np.cumsum(differences, axis=1))
