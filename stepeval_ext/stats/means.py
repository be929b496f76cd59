"""Weighted means whose errors allow for clustered rows."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stepeval_ext.core.outcomes import Score

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class MeanEstimate:
    value: float
    stderr: float | None
    """None where there are too few clusters to tell."""
    freedom: int
    totals: Floats
    """What each cluster adds to the value."""


def nested_weights(paths: Sequence[tuple[Hashable, ...]]) -> Floats:
    """Weights, summing to 1, that make a plain sum into a mean of means.

    A row's path names its groups from the outside in, such as (speaker, label).
    """
    sizes = Counter(paths)
    children: defaultdict[tuple[Hashable, ...], set[Hashable]] = defaultdict(set)
    for path in sizes:
        for depth, group in enumerate(path):
            children[path[:depth]].add(group)
    weights = {
        path: 1 / size / np.prod([len(children[path[:depth]]) for depth in range(len(path))])
        for path, size in sizes.items()
    }
    return np.array([weights[path] for path in paths])


def clustered_mean(
    values: Floats, weights: Floats, strata: Sequence[Hashable], clusters: Sequence[Hashable]
) -> Score:
    """`clustered_estimate`, with its 95% t interval."""
    found = clustered_estimate(values, weights, strata, clusters)
    if found.stderr is None:
        return Score(found.value, None, None, None, len(values))
    reach = float(stdtrit(found.freedom, 0.975)) * found.stderr
    return Score(found.value, found.stderr, found.value - reach, found.value + reach, len(values))


def clustered_estimate(
    values: Floats, weights: Floats, strata: Sequence[Hashable], clusters: Sequence[Hashable]
) -> MeanEstimate:
    """The weighted mean, with the error of drawing other clusters within the same strata.

    This is the survey-sampling (linearised) estimate, on clusters minus strata degrees of
    freedom. If a stratum has a single cluster its spread is unknown, so the strata are pooled,
    which errs on the wide side.
    """
    # Rounding hides summation order, so that half right is 50.0 and not 49.99999999999999.
    mean = round(float(weights @ values), 10)
    cluster = _codes(list(zip(strata, clusters, strict=True)))
    stratum = _codes(strata)
    cluster_stratum = np.zeros(cluster.max() + 1, dtype=np.intp)
    cluster_stratum[cluster] = stratum
    if np.bincount(cluster_stratum).min() < 2:
        stratum, cluster_stratum = np.zeros_like(stratum), np.zeros_like(cluster_stratum)
    counts = np.bincount(cluster_stratum)
    freedom = len(cluster_stratum) - len(counts)
    totals = np.bincount(cluster, weights * values).astype(np.float64)
    if freedom < 1:
        return MeanEstimate(mean, None, 0, totals)
    centres = np.bincount(stratum, weights * values) / np.bincount(stratum, weights)
    residuals = np.bincount(cluster, weights * (values - centres[stratum]))
    variance = (counts / (counts - 1)) @ np.bincount(cluster_stratum, residuals**2)
    return MeanEstimate(mean, round(float(np.sqrt(variance)), 10), freedom, totals)


def _codes(keys: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
