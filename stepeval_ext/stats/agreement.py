"""How often two raters agree, with intervals that allow for clustered clips."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.means import Floats, clustered_mean

_TAIL = 0.025


def proportion_ci(hits: Sequence[float], clusters: Sequence[Hashable]) -> Score:
    """The mean of values from 0 to 1, in percent. Its interval holds near 0 and 100 too."""
    mean = _mean(np.array(hits, dtype=float), clusters)
    return _rescaled(_bounded(mean, len(set(clusters))), origin=0, unit=0.01)


def kappa(one: Sequence[str], other: Sequence[str], clusters: Sequence[Hashable]) -> Score | None:
    """Cohen's kappa, or None where both raters only ever give one and the same label."""
    count = len(one)
    by_one, by_other = Counter(one), Counter(other)
    chance = sum(by_one[label] * by_other[label] for label in by_one) / count**2
    if chance == 1:
        return None
    agrees = np.array([a == b for a, b in zip(one, other, strict=True)], dtype=float)
    # The delta method: a clip also moves the chance agreement, through both raters' margins.
    moves = np.array([by_other[a] + by_one[b] for a, b in zip(one, other, strict=True)]) / count
    linear = agrees - (1 - agrees.mean()) / (1 - chance) * (moves - 2 * chance)
    agreement = _bounded(_mean(linear, clusters), len(set(clusters)))
    score = _rescaled(agreement, origin=chance, unit=1 - chance)
    return score if score.low is None else replace(score, low=max(score.low, -1.0))


def widen_for_zero_events(score: Score, span: float, low: float, high: float) -> Score:
    """Widen an interval to what a kind of clip that the sample missed could add, within limits.

    Twenty clips on which nothing changed have no spread, yet do not show that nothing changes.
    `span` is the most that one clip's value could differ by.
    """
    if score.low is None or score.high is None:
        return score
    reach = span * (1 - _TAIL ** (1 / score.clips))
    return replace(
        score,
        low=max(low, min(score.low, score.value - reach)),
        high=min(high, max(score.high, score.value + reach)),
    )


def _mean(values: Floats, clusters: Sequence[Hashable]) -> Score:
    count = len(values)
    return clustered_mean(values, np.full(count, 1 / count), [""] * count, clusters)


def _bounded(mean: Score, clusters: int) -> Score:
    """Korn and Graubard's interval: Clopper-Pearson, on the clips that the error is worth."""
    if mean.stderr is None:
        return mean
    p = mean.value
    worth = p * (1 - p) / mean.stderr**2 if mean.stderr and 0 < p < 1 else mean.clips
    worth *= (ndtri(_TAIL) / stdtrit(clusters - 1, _TAIL)) ** 2
    hits, misses = worth * p, worth * (1 - p)
    return replace(
        mean,
        low=float(betaincinv(hits, misses + 1, _TAIL)) if p > 0 else 0.0,
        high=float(betaincinv(hits + 1, misses, 1 - _TAIL)) if p < 1 else 1.0,
    )


def _rescaled(score: Score, origin: float, unit: float) -> Score:
    def moved(number: float) -> float:
        return round((number - origin) / unit, 8)

    if score.stderr is None or score.low is None or score.high is None:
        return replace(score, value=moved(score.value))
    stderr = round(score.stderr / unit, 8)
    return Score(moved(score.value), stderr, moved(score.low), moved(score.high), score.clips)
