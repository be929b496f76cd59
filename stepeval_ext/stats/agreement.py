"""Proportions and agreement between raters, with confidence intervals for clustered clips."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import perm

import numpy as np

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.means import Floats, clustered_mean, korn_graubard, unseen_share


def proportion_ci(hits: Sequence[float], clusters: Sequence[Hashable]) -> Score:
    """Return the mean of values from 0 to 1, in percent. The interval is valid near 0 and 100."""
    return _rescale(_proportion(np.array(hits, dtype=float), clusters), origin=0, unit=0.01)


def cohen_kappa(
    first: Sequence[str], second: Sequence[str], clusters: Sequence[Hashable]
) -> Score | None:
    """Return Cohen's kappa of two raters' labels, or None if all the labels are the same."""
    count = len(first)
    first_counts, second_counts = Counter(first), Counter(second)
    chance = sum(first_counts[label] * second_counts[label] for label in first_counts) / count**2
    if chance == 1:
        return None
    pairs = list(zip(first, second, strict=True))
    agrees = np.array([a == b for a, b in pairs], dtype=float)
    # The delta method: a clip also changes the chance agreement, through both raters' marginals.
    marginals = np.array([second_counts[a] + first_counts[b] for a, b in pairs]) / count
    linearized = agrees - (1 - agrees.mean()) / (1 - chance) * (marginals - 2 * chance)
    return _beyond_chance(linearized, clusters, chance)


def pairwise_agreement(
    ratings: Sequence[Sequence[str]], clusters: Sequence[Hashable]
) -> Score | None:
    """Return how often two raters of one clip give the same label, in percent.

    `ratings` has each clip's labels. Clips with one are ignored; None if no clip has two.
    """
    shares = [
        (sum(n * (n - 1) for n in Counter(labels).values()) / perm(len(labels), 2), cluster)
        for labels, cluster in zip(ratings, clusters, strict=True)
        if len(labels) > 1
    ]
    return proportion_ci(*zip(*shares, strict=True)) if shares else None


def krippendorff_alpha(
    ratings: Sequence[Sequence[str]], clusters: Sequence[Hashable], numeric: bool = False
) -> Score | None:
    """Return Krippendorff's alpha, or None if no clip has two labels or all are the same.

    Args:
        ratings: Each clip's labels, from any number of raters.
        clusters: Each clip's cluster.
        numeric: Whether the labels are numbers on a scale, so that near ones count as close.
    """
    kept = [n for n, labels in enumerate(ratings) if len(labels) > 1]
    names = sorted({label for n in kept for label in ratings[n]})
    if len(names) < 2:
        return None
    counts = np.array([[ratings[n].count(name) for name in names] for n in kept], dtype=float)
    distances = 1 - np.eye(len(names))
    if numeric:
        numbers = np.array(names, dtype=float)
        distances = (np.subtract.outer(numbers, numbers) / np.ptp(numbers)) ** 2
    sizes = counts.sum(axis=1)
    # For each clip, its labels' summed distances from its other labels, and from all labels.
    within = (counts @ distances * counts).sum(axis=1) / (sizes - 1)
    overall = counts @ distances @ counts.sum(axis=0) / (sizes.sum() - 1)
    observed, expected = within.sum() / sizes.sum(), overall.sum() / sizes.sum()
    # The delta method, as for kappa.
    influence = within - observed * sizes - 2 * observed * (overall / expected - sizes)
    linearized = 1 - observed - influence / sizes.mean()
    return _beyond_chance(linearized, [clusters[n] for n in kept], 1 - float(expected))


def widen_for_zero_events(score: Score, span: float, low: float, high: float) -> Score:
    """Widen an interval to allow for a kind of clip that the sample happened to miss.

    Twenty unchanged clips have no variance, but they do not prove that no clip ever changes.
    `span` is the most that one clip's value can differ by. `low` and `high` bound the result.
    """
    if score.low is None or score.high is None:
        return score
    margin = span * unseen_share(score.clips)
    lower, upper = min(score.low, score.value - margin), max(score.high, score.value + margin)
    return replace(score, low=max(low, lower), high=min(high, upper))


def _beyond_chance(agreements: Floats, clusters: Sequence[Hashable], chance: float) -> Score:
    score = _rescale(_proportion(agreements, clusters), origin=chance, unit=1 - chance)
    return score if score.low is None else replace(score, low=max(score.low, -1.0))


def _proportion(values: Floats, clusters: Sequence[Hashable]) -> Score:
    """Return the mean with Korn and Graubard's interval."""
    count = len(values)
    mean = clustered_mean(values, np.full(count, 1 / count), [""] * count, clusters)
    if mean.stderr is None:
        return mean
    p = mean.value
    effective_n = p * (1 - p) / mean.stderr**2 if mean.stderr and 0 < p < 1 else mean.clips
    low, high = korn_graubard(p, effective_n, df=len(set(clusters)) - 1)
    return replace(mean, low=low, high=high)


def _rescale(score: Score, origin: float, unit: float) -> Score:
    def convert(number: float) -> float:
        return round((number - origin) / unit, 8)

    if score.stderr is None or score.low is None or score.high is None:
        return replace(score, value=convert(score.value))
    stderr = round(score.stderr / unit, 8)
    return Score(convert(score.value), stderr, convert(score.low), convert(score.high), score.clips)
