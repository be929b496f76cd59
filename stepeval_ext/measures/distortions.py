"""Mel-cepstral distortion, pitch error and voicing mismatch, from VERSA's analysis with WORLD.

Its parts: a clip and its recording. Its option: `dtw`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.measures.alignment import Floats, pair_frames
from stepeval_ext.measures.neural import RATE, samples_of
from stepeval_ext.services.extras import require_extra

_FFT, _ORDER, _ALPHA = 1024, 39, 0.466
_TO_DECIBELS = 10 / np.log(10) * np.sqrt(2)


@dataclass(frozen=True)
class _Frames:
    pitch: Floats
    """In Hz, and 0 where unvoiced."""
    cepstra: Floats


class Distortions:
    version = 2
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        for module in ("pyworld", "pkg_resources"):
            require_extra("distortion", module, "Mel-cepstral and pitch distortion")
        self._dtw = bool(dict(spec.options).get("dtw"))
        self._analysed = lru_cache(maxsize=8)(_analyse)

    def fetch(self) -> None:
        """It has no model."""

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float | None]]:
        """Each is over the paired frames. `unpaired` is the share of the others."""
        return [self._compare(*map(self._analysed, parts)) for parts in batch]

    def _compare(self, clip: _Frames, recording: _Frames) -> dict[str, float | None]:
        pairs = pair_frames(clip.cepstra, recording.cepstra, self._dtw)
        gaps = clip.cepstra[pairs.clip] - recording.cepstra[pairs.recording]
        ours, theirs = clip.pitch[pairs.clip], recording.pitch[pairs.recording]
        found: dict[str, float | None] = {
            "mcd": _TO_DECIBELS * pairs.mean(np.linalg.norm(gaps, axis=1)),
            "msep": pairs.mean((ours - theirs) ** 2),
            "mr": pairs.mean(((ours > 0) != (theirs > 0)).astype(np.float64)),
            "unpaired": pairs.unpaired,
        }
        # Absent where the recording has no pitch to follow, and None where the clip follows none.
        if recording.pitch.any():
            found["f0_correlation"] = _correlation(ours, theirs, pairs.weights)
        return found


def _correlation(ours: Floats, theirs: Floats, weights: Floats) -> float | None:
    if not (np.ptp(ours) and np.ptp(theirs)):
        return None
    spread = np.cov(ours, theirs, aweights=weights, ddof=0)
    return float(np.clip(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]), -1, 1))


def _analyse(clip: Clip) -> _Frames:
    from scipy.signal import firwin, lfilter

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that pkg_resources is going away
        import pyworld

    sound = samples_of(clip).astype(np.float64) * 32767
    # WORLD reads out of bounds on a sound of a few samples.
    sound = np.pad(sound, (0, max(0, _FFT - len(sound))))
    sound = lfilter(firwin(255, 70, pass_zero=False, fs=RATE), 1, sound)
    pitch, times = pyworld.harvest(sound, RATE, f0_floor=40, f0_ceil=800, frame_period=5)
    envelope = pyworld.cheaptrick(sound, pitch, times, RATE, fft_size=_FFT)
    cepstra = np.fft.irfft(np.log(envelope))
    cepstra[:, 0] /= 2
    return _Frames(pitch, cepstra @ _to_mel_scale())


@cache
def _to_mel_scale() -> Floats:
    """SPTK's frequency warping, as a matrix: row n is the series of the all-pass to the power n."""
    from scipy.signal import lfilter

    rows = [np.eye(_ORDER + 1)[0]]
    while len(rows) < _FFT:
        rows.append(lfilter([_ALPHA, 1], [1, _ALPHA], rows[-1]))
    return np.array(rows)
