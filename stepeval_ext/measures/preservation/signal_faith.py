"""`signal_faith`. Its parts: the edited clip, the original, and `add`, `delete` or `replace`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import soxr
from scipy.ndimage import uniform_filter

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples, clip_bytes, decode
from stepeval_ext.measures.preservation.planes import QUIETEST, Mask, Planes, lined_up
from stepeval_ext.measures.preservation.regions import candidates
from stepeval_ext.stats.means import Floats

Sound = tuple[Samples, int]
"""Frames by channels, and the sample rate."""

_LOWEST_FORGIVEN_RATE, _HIGHEST_RATE, _LOWEST_RATE = 16000, 32000, 4000
_SHORTEST_SECONDS = 0.05
# Ratios of powers.
_MASKED = 1e-4
_TOLERATED = 1.06
_AUDIBLE_CHANGE = 1.6
_INTERFERENCE = 10
_PATCH = (7, 3)  # frames and bands
_BACKGROUND_PERCENTILE = 5
_LEAST_OUTSIDE = 0.4


@dataclass(frozen=True)
class Survival:
    faith: float
    unchanged: bool
    silent: bool = False


class SignalFaith:
    version = 2
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        """It needs no extra."""

    def fetch(self) -> None:
        """It has no model."""

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float]]:
        return [
            asdict(survival(decode(clip_bytes(original)), decode(clip_bytes(edited)), edit_type))
            for edited, original, edit_type in batch
        ]


def survival(original: Sound, edited: Sound, edit_type: str) -> Survival:
    rate = min(original[1], max(edited[1], _LOWEST_FORGIVEN_RATE), _HIGHEST_RATE)
    rate, mixed = max(rate, _LOWEST_RATE), original[0].shape[1] != edited[0].shape[1]
    before, after = _channels(original, rate, mixed), _channels(edited, rate, mixed)
    if all(map(_silent, after)) or len(after[0]) < _SHORTEST_SECONDS * rate <= len(before[0]):
        return Survival(0.0, unchanged=all(map(_silent, before)), silent=True)
    found = [
        _of_channel(lined_up(one, other, rate), edit_type)
        for one, other in zip(before, after, strict=True)
        if not (_silent(one) and _silent(other))
    ]
    faith = float(np.mean([each.faith for each in found]))
    return Survival(round(faith, 6), all(each.unchanged for each in found))


def _channels(sound: Sound, rate: int, mixed: bool) -> list[Samples]:
    samples = sound[0].mean(axis=1, keepdims=True) if mixed else sound[0]
    return list((samples if sound[1] == rate else soxr.resample(samples, sound[1], rate)).T)


def _silent(channel: Samples) -> bool:
    return not len(channel) or bool(channel.var(dtype=float) < QUIETEST)


def _of_channel(planes: Planes, edit_type: str) -> Survival:
    # Set by what both hold, so that a loud event does not hide what happens to the rest.
    floor = max(QUIETEST, _MASKED * float(np.minimum(planes.original, planes.edited).mean()))
    before, after = planes.original + floor, planes.edited + floor
    ratio, spliced = np.maximum(before / after, after / before), planes.spliced[:, None]
    kept = np.where(spliced, 0, np.minimum(1, _TOLERATED / ratio))
    audible = np.where(spliced, 1, 1 - floor / np.maximum(before, after))
    own = 1 - floor / before

    def faith(region: Mask) -> float:
        outside = ~region
        if not (weight := audible[outside].sum()):
            return 0.0
        # A region that leaves little of the original outside it leaves little that has survived.
        left = own[outside].sum() / own.sum() if own.any() else 1
        return float((kept * audible)[outside].sum() / weight * min(1, left / _LEAST_OUTSIDE))

    nowhere = [np.zeros(before.shape, dtype=bool)]
    gains = nowhere + ([] if edit_type == "delete" else _additions(before, after, spliced))
    losses = nowhere + ([] if edit_type == "add" else _removals(before, after, planes))
    return Survival(
        max(faith(gain | loss) for gain, loss in product(gains, losses)),
        _unchanged(before, after),
    )


def _unchanged(before: Floats, after: Floats) -> bool:
    # A codec's noise goes both ways, and so evens out over a patch.
    change = uniform_filter(np.log(after / before), _PATCH)
    return bool(np.abs(change).max() < np.log(_AUDIBLE_CHANGE))


def _additions(before: Floats, after: Floats, spliced: Mask) -> list[Mask]:
    passing, narrow = candidates(before, after)
    possible = after * _INTERFERENCE > before
    return [_with_splice(passing & possible, spliced), narrow & possible]


def _removals(before: Floats, after: Floats, planes: Planes) -> list[Mask]:
    passing, narrow = candidates(after, before)
    possible = (after < before * _INTERFERENCE) & ~planes.cut_off[:, None]
    # Taking a sound out uncovers the background. A dropout takes that too.
    background = np.percentile(before.sum(axis=1), _BACKGROUND_PERCENTILE)
    dropout = after.sum(axis=1, keepdims=True) * _INTERFERENCE < background
    # The floor hides a very quiet background, so this looks beneath it.
    quietest = planes.original.sum(axis=1).min()
    dropout |= planes.edited.sum(axis=1, keepdims=True) * _INTERFERENCE < quietest
    # A cut at the very start is a lost beginning.
    cut = (planes.spliced & ~planes.spliced[0])[:, None]
    return [_with_splice(passing & possible & (cut | ~dropout), cut), narrow & possible]


def _with_splice(region: Mask, spliced: Mask) -> Mask:
    return region | (spliced & region.any(axis=1, keepdims=True))
