"""Log-spectral distance; and mel-cepstral distortion, pitch error and voicing mismatch.

Inputs: a clip and its recording. Option: `dtw`.

Both sounds are mixed to mono at 16 kHz. Levels are not matched, and silence is not removed.

    mcd             mel-cepstral distortion in dB, of order 39, with c0 included
    msep            the mean squared difference of the pitch tracks. An unvoiced frame is 0 Hz, so
                    errors of voicing weigh heavily: read it beside `mr`
    f0_rmse         the root of each clip's `msep`
    f0_correlation  Pearson's correlation of those tracks
    mr              the share of frames that are voiced in one sound only
    lsd             the mean over frames of the RMS difference of log10 power. Ten times this is dB

For sounds of equal length, `mcd` and the pitch errors are VERSA's. VERSA cuts the longer sound,
but here each unpaired frame counts as a failed clip does. The warping under `dtw` is exact, where
VERSA's is approximate and drops quiet frames.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.measures.audibility import RATE, load_samples
from stepeval_ext.services.extras import require_extra
from stepeval_ext.stats.means import Floats

_FFT, _ORDER, _ALPHA = 1024, 39, 0.466
_TO_DECIBELS = 10 / np.log(10) * np.sqrt(2)
_HOP = 256
_FLOOR = 1e-8  # about the rounding noise of 16-bit sound
_BOTH, _RECORDING, _CLIP = range(3)
# With no limit, warping could stretch one vowel over a sentence and get a good pitch score.
_MAX_STRETCH = 2
Indices = NDArray[np.intp]


class LogSpectralDistance(Measure):
    version = 2
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        self._dtw = bool(dict(spec.options).get("dtw"))

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float]]:
        """Return `lsd` over the paired frames, and the fraction that is `unpaired`."""
        return [self._distance(_spectra(clip), _spectra(recording)) for clip, recording in batch]

    def _distance(self, clip: Floats, recording: Floats) -> dict[str, float]:
        pairs = pair_frames(clip, recording, self._dtw)
        errors = clip[pairs.clip] - recording[pairs.recording]
        return {"lsd": pairs.mean(np.sqrt((errors**2).mean(axis=1))), "unpaired": pairs.unpaired}


def _spectra(clip: Clip) -> Floats:
    padded = np.pad(load_samples(clip).astype(np.float64), _FFT // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT + 1)[:-1])) ** 2
    return np.asarray(np.log10(np.maximum(power, _FLOOR)))


@dataclass(frozen=True)
class _Features:
    pitch: Floats
    """In Hz, and 0 where unvoiced."""
    cepstra: Floats


class Distortions(Measure):
    """Follows VERSA's analysis with WORLD."""

    version = 2
    batch_size = 1
    is_slow = True

    def __init__(self, spec: MeasureSpec) -> None:
        require_extra("distortion", "Mel-cepstral and pitch distortion", "pyworld", "pkg_resources")
        self._dtw = bool(dict(spec.options).get("dtw"))
        self._features = lru_cache(maxsize=8)(_analyse)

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


@dataclass(frozen=True)
class FramePairs:
    clip: Indices
    recording: Indices
    weights: Floats
    """They sum to 1 for each frame of the recording, so padding a clip cannot lower its error."""
    unpaired: float = 0
    """The fraction of the longer sound that the shorter does not cover, even when stretched."""

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))


def pair_frames(clip: Floats, recording: Floats, dtw: bool) -> FramePairs:
    """Pair the frames of two sounds. Each array has one row of features for each frame."""
    shorter, longer = sorted((len(clip), len(recording)))
    if dtw:
        clip_frames, recording_frames = _warping_path(clip, recording)
        unpaired = max(0, 1 - _MAX_STRETCH * shorter / longer)
        weights = 1 / np.bincount(recording_frames)[recording_frames]
        return FramePairs(clip_frames, recording_frames, weights, unpaired)
    frames = np.arange(shorter)
    return FramePairs(frames, frames, np.ones(shorter), 1 - shorter / longer)


def _warping_path(clip: Floats, recording: Floats) -> Indices:
    """Return the exact dynamic time warping path, as a row of frames for each sound.

    It needs one byte for each pair of frames. librosa's needs twenty, and is not in a base install.
    """
    from scipy.spatial.distance import cdist

    steps = np.empty((len(recording), len(clip)), dtype=np.uint8)
    totals = np.full(len(clip), np.inf)
    for row, frame in enumerate(recording):
        costs = cdist(frame[None], clip)[0]
        diagonal = np.concatenate([[np.inf if row else 0], totals[:-1]])
        # Consecutive steps along the clip cost a difference of cumulative sums: no inner loop.
        sums = np.cumsum(costs)
        entering = np.minimum(diagonal, totals) + costs - sums
        best = np.minimum.accumulate(entering)
        steps[row] = np.where(
            best < entering, _CLIP, np.where(diagonal <= totals, _BOTH, _RECORDING)
        )
        totals = best + sums
    path = [(len(clip) - 1, len(recording) - 1)]
    while path[-1] != (0, 0):
        column, row = path[-1]
        step = int(steps[row, column])
        path.append((column - (step != _RECORDING), row - (step != _CLIP)))
    return np.array(path[::-1]).T
