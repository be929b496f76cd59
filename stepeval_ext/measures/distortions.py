"""Mel-cepstral distortion, pitch error and voicing mismatch, from VERSA's analysis with WORLD.

Inputs: a clip and its recording. Option: `dtw`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.measures.alignment import pair_frames
from stepeval_ext.measures.audibility import RATE, load_samples
from stepeval_ext.services.extras import require_extra
from stepeval_ext.stats.means import Floats

_FFT, _ORDER, _ALPHA = 1024, 39, 0.466
_TO_DECIBELS = 10 / np.log(10) * np.sqrt(2)


@dataclass(frozen=True)
class _Features:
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
        self._features = lru_cache(maxsize=8)(_analyse)

    def fetch(self) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float | None]]:
        """Return each distortion over the paired frames, and the fraction that is `unpaired`."""
        return [self._compare(*map(self._features, clips)) for clips in batch]

    def _compare(self, clip: _Features, recording: _Features) -> dict[str, float | None]:
        pairs = pair_frames(clip.cepstra, recording.cepstra, self._dtw)
        errors = clip.cepstra[pairs.clip] - recording.cepstra[pairs.recording]
        clip_f0, recording_f0 = clip.pitch[pairs.clip], recording.pitch[pairs.recording]
        values: dict[str, float | None] = {
            "mcd": _TO_DECIBELS * pairs.mean(np.linalg.norm(errors, axis=1)),
            "msep": pairs.mean((clip_f0 - recording_f0) ** 2),
            "mr": pairs.mean(((clip_f0 > 0) != (recording_f0 > 0)).astype(np.float64)),
            "unpaired": pairs.unpaired,
        }
        # The key is absent if the recording is unvoiced, and None if either pitch is constant.
        if recording.pitch.any():
            values["f0_correlation"] = _correlation(clip_f0, recording_f0, pairs.weights)
        return values


def _correlation(a: Floats, b: Floats, weights: Floats) -> float | None:
    if not (np.ptp(a) and np.ptp(b)):
        return None
    cov = np.cov(a, b, aweights=weights, ddof=0)
    return float(np.clip(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]), -1, 1))


def _analyse(clip: Clip) -> _Features:
    from scipy.signal import firwin, lfilter

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it imports the deprecated pkg_resources
        import pyworld

    sound = load_samples(clip).astype(np.float64) * 32767
    # WORLD reads out of bounds on a sound of a few samples.
    sound = np.pad(sound, (0, max(0, _FFT - len(sound))))
    sound = lfilter(firwin(255, 70, pass_zero=False, fs=RATE), 1, sound)
    pitch, times = pyworld.harvest(sound, RATE, f0_floor=40, f0_ceil=800, frame_period=5)
    envelope = pyworld.cheaptrick(sound, pitch, times, RATE, fft_size=_FFT)
    cepstra = np.fft.irfft(np.log(envelope))
    cepstra[:, 0] /= 2
    return _Features(pitch, cepstra @ _mel_warping_matrix())


@cache
def _mel_warping_matrix() -> Floats:
    """Return SPTK's frequency warping as a matrix. Row n is its all-pass filter applied n times."""
    from scipy.signal import lfilter

    rows = [np.eye(_ORDER + 1)[0]]
    while len(rows) < _FFT:
        rows.append(lfilter([_ALPHA, 1], [1, _ALPHA], rows[-1]))
    return np.array(rows)
