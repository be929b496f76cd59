"""Weighted means with cluster-robust standard errors."""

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
    """None if there are too few clusters to estimate it."""
    df: int
    cluster_totals: Floats
    """Each cluster's contribution to `value`."""


def nested_weights(paths: Sequence[tuple[Hashable, ...]]) -> Floats:
    """Return weights that sum to 1 and make a weighted sum equal to a mean of group means.

    A row's path names its groups from the outermost to the innermost, such as (speaker, label).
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
    """Return `clustered_estimate` as a score with a 95% t interval."""
    mean = clustered_estimate(values, weights, strata, clusters)
    if mean.stderr is None:
        return Score(mean.value, None, None, None, len(values))
    margin = float(stdtrit(mean.df, 0.975)) * mean.stderr
    return Score(mean.value, mean.stderr, mean.value - margin, mean.value + margin, len(values))


def clustered_estimate(
    values: Floats, weights: Floats, strata: Sequence[Hashable], clusters: Sequence[Hashable]
) -> MeanEstimate:
    """Return the weighted mean and its standard error under stratified cluster sampling.

    This is the Taylor linearisation estimate. Its degrees of freedom are clusters minus strata.
    A stratum with one cluster has no known variance, so then the strata are pooled, which is
    conservative.

    Args:
        values: One value for each row.
        weights: The rows' weights, which sum to 1.
        strata: Each row's stratum. Differences between strata do not count as error.
        clusters: Each row's cluster. Rows of one cluster may be correlated.
    """
    # Round away the effect of summation order, so that 50.0 is not 49.99999999999999.
    mean = round(float(weights @ values), 10)
    cluster = _factorize(list(zip(strata, clusters, strict=True)))
    stratum = _factorize(strata)
    cluster_stratum = np.zeros(cluster.max() + 1, dtype=np.intp)
    cluster_stratum[cluster] = stratum
    if np.bincount(cluster_stratum).min() < 2:
        stratum, cluster_stratum = np.zeros_like(stratum), np.zeros_like(cluster_stratum)
    counts = np.bincount(cluster_stratum)
    df = len(cluster_stratum) - len(counts)
    cluster_totals = np.bincount(cluster, weights * values).astype(np.float64)
    if df < 1:
        return MeanEstimate(mean, None, 0, cluster_totals)
    stratum_means = np.bincount(stratum, weights * values) / np.bincount(stratum, weights)
    residuals = np.bincount(cluster, weights * (values - stratum_means[stratum]))
    variance = (counts / (counts - 1)) @ np.bincount(cluster_stratum, residuals**2)
    return MeanEstimate(mean, round(float(np.sqrt(variance)), 10), df, cluster_totals)


def _factorize(keys: Sequence[Hashable]) -> NDArray[np.intp]:
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)
