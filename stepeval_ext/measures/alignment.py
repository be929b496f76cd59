"""Pairing the frames of a clip with those of its recording, in order or by time warping."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stepeval_ext.stats.means import Floats

Indices = NDArray[np.intp]
_BOTH, _RECORDING, _CLIP = range(3)
# With no limit, warping could stretch one vowel over a sentence and get a good pitch score.
_MAX_STRETCH = 2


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
