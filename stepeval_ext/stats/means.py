"""Weighted means with cluster-robust standard errors, and their 95% intervals."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from stepeval_ext.core.outcomes import Score

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Keys = Sequence[Hashable] | Codes
"""Each row's group, by name or as `factorize` numbers it. Numbers are many times faster."""
_TAIL = 0.025


@dataclass(frozen=True)
class MeanEstimate:
    value: float
    stderr: float | None
    """None if there are too few clusters to estimate it."""
    df: int
    cluster_totals: Floats
    """Each cluster's contribution to `value`."""
    effective_clusters: float
    """Kish's effective sample size: the number of clusters, or less if their weights differ."""

    def t_interval(self) -> tuple[float, float]:
        margin = float(stdtrit(self.df, 1 - _TAIL)) * (self.stderr or 0)
        return self.value - margin, self.value + margin

    def bounded_interval(self, lowest: float, highest: float) -> tuple[float, float]:
        """Return an interval for values in a known range. It is valid near the ends too.

        It is Korn and Graubard's, widened if needed to allow for clusters that were not sampled.
        """
        span = highest - lowest
        p, unseen = (
            min(max((self.value - lowest) / span, 0), 1),
            unseen_share(self.effective_clusters),
        )
        low, high = p - unseen * p, p + unseen * (1 - p)
        if self.stderr and 0 < p < 1:
            lower, upper = korn_graubard(p, p * (1 - p) / (self.stderr / span) ** 2, self.df)
            low, high = min(low, lower), max(high, upper)
        return lowest + span * low, lowest + span * high

    def upper_end_above(self, usual: float, highest: float) -> float:
        """Return the interval's upper end, if most clusters score `usual` and a few far more.

        A sample with too few of those has both a low mean and a low standard error.
        """
        if not (self.stderr and usual < self.value < highest):
            return self.value
        span = highest - usual
        p = (self.value - usual) / span
        effective_n = max(p * (1 - p) / (self.stderr / span) ** 2, self.effective_clusters)
        return usual + span * korn_graubard(p, effective_n, self.df)[1]


def korn_graubard(p: float, effective_n: float, df: int) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a proportion, on its effective sample size.

    That size is reduced when the variance was estimated with few degrees of freedom.
    """
    n = effective_n * (ndtri(_TAIL) / stdtrit(df, _TAIL)) ** 2
    successes, failures = n * p, n * (1 - p)
    low = float(betaincinv(successes, failures + 1, _TAIL)) if p > 0 else 0.0
    high = float(betaincinv(successes + 1, failures, 1 - _TAIL)) if p < 1 else 1.0
    return low, high


def unseen_share(sampled: float) -> float:
    """Return the largest share of a population that a sample may miss, about 3.7 / `sampled`."""
    return float(1 - _TAIL ** (1 / sampled))


def nested_weights(paths: Sequence[tuple[Hashable, ...]], sizes: Floats | None = None) -> Floats:
    """Return weights that sum to 1 and make a weighted sum equal to a mean of group means.

    A row's path names its groups from the outermost to the innermost, such as (speaker, label).
    Within its innermost group, a row counts by its size, if there are `sizes`.
    """
    depths = range(1, len(paths[0]) + 1) if paths else ()
    levels = [factorize([path[:n] for path in paths]) for n in depths]
    return level_weights(levels, np.ones(len(paths)) if sizes is None else sizes)


def level_weights(levels: Sequence[Codes], sizes: Floats) -> Floats:
    """Return `nested_weights` from each row's group at each level, the outermost level first.

    The rows of an innermost group share its weight in proportion to their `sizes`.
    """
    parent, siblings = np.zeros(len(sizes), dtype=np.intp), np.ones(len(sizes))
    for level in levels:
        parent_of_group = np.zeros(level.max() + 1, dtype=np.intp)
        parent_of_group[level] = parent
        siblings *= np.bincount(parent_of_group[np.bincount(level) > 0])[parent]
        parent = level
    return sizes / np.bincount(parent, sizes)[parent] / siblings


def clustered_mean(
    values: Floats, weights: Floats, strata: Sequence[Hashable], clusters: Sequence[Hashable]
) -> Score:
    """Return `clustered_estimate` as a score with a 95% t interval."""
    mean = clustered_estimate(values, weights, strata, clusters)
    if mean.stderr is None:
        return Score(mean.value, None, None, None, len(values))
    return Score(mean.value, mean.stderr, *mean.t_interval(), len(values))


def clustered_estimate(
    values: Floats, weights: Floats, strata: Keys, clusters: Keys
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
    stratum = factorize(strata)
    cluster = factorize(factorize(clusters) * len(stratum) + stratum)
    cluster_stratum = np.zeros(cluster.max() + 1, dtype=np.intp)
    cluster_stratum[cluster] = stratum
    if np.bincount(cluster_stratum).min() < 2:
        stratum, cluster_stratum = np.zeros_like(stratum), np.zeros_like(cluster_stratum)
    counts = np.bincount(cluster_stratum)
    df = len(cluster_stratum) - len(counts)
    cluster_totals = np.bincount(cluster, weights * values).astype(np.float64)
    effective = float(1 / (np.bincount(cluster, weights) ** 2).sum())
    if df < 1:
        return MeanEstimate(mean, None, 0, cluster_totals, effective)
    stratum_means = np.bincount(stratum, weights * values) / np.bincount(stratum, weights)
    residuals = np.bincount(cluster, weights * (values - stratum_means[stratum]))
    variance = (counts / (counts - 1)) @ np.bincount(cluster_stratum, residuals**2)
    return MeanEstimate(mean, round(float(np.sqrt(variance)), 10), df, cluster_totals, effective)


def factorize(keys: Keys) -> Codes:
    """Number the distinct keys from 0, and return each row's number."""
    if isinstance(keys, np.ndarray):
        return np.unique(keys, return_inverse=True)[1]
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)
