"""The paired t test for clustered rows, and Holm's correction for multiple tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtr, stdtrit

from stepeval_ext.stats.means import Floats, Keys, clustered_estimate, unseen_share

ALPHA = 0.05
"""The significance level of a two-sided test."""
POWER = 0.8
_ROUNDING_NOISE = 1e-12


@dataclass(frozen=True)
class PairedDifference:
    value: float
    low: float | None
    high: float | None
    """The 95% interval. With a single cluster, it and `stderr` are None."""
    stderr: float | None
    df: int
    rows: int
    clusters: int
    discordant: int
    """The number of clusters whose difference is not zero."""
    mean_contribution: float
    """The mean size of their contributions to `value`. With none, the largest possible size."""
    span: float
    """The largest possible difference of one row."""

    @property
    def p(self) -> float:
        """The two-sided p-value for a difference of zero."""
        return min(1.0, 2 * self.one_sided_p(1 if self.value > 0 else -1))

    def one_sided_p(self, sign: int, margin: float = 0) -> float:
        """Return the one-sided p-value for the alternative `sign * difference > margin`."""
        if self.stderr is None:
            return 1.0
        # Floor the p-value at the sign test's 0.5**k. With few clusters, the t test's is too low.
        return max(self._t_test_p(sign * self.value - margin), 0.5**self.discordant)

    def non_inferiority_p(self, sign: int, margin: float) -> float:
        """Return the one-sided p-value for the alternative `sign * difference > -margin`."""
        gain = sign * self.value
        if self.stderr is None or gain <= -margin:
            return 1.0
        # If the runs hardly differ, the t test sees no error. But a small share of clusters could
        # lose all the range, and none of them be in the sample. Floor the p-value at that chance.
        share = min((gain + margin) / (gain + self.span), 1) if gain > -self.span else 0
        return max(self._t_test_p(gain + margin), (1 - share) ** self.clusters)

    def _t_test_p(self, excess: float) -> float:
        return float(stdtr(self.df, -excess / self.stderr) if self.stderr else excess <= 0)

    def detectable(self, one_sided_level: float = ALPHA / 2) -> float | None:
        """Return the minimum detectable effect at `POWER`, or None if no test could reject."""
        if self.stderr is None or 0.5**self.clusters > one_sided_level:
            return None
        t_sum = float(stdtrit(self.df, [1 - one_sided_level, POWER]).sum())
        # If the runs hardly differ, a real effect would itself cause most of the error: k more
        # discordant clusters add k contributions to the value, and sqrt(k) to the error.
        return max(t_sum * self.stderr, t_sum**2 * self.mean_contribution)


def clustered_difference(
    differences: Floats,
    weights: Floats,
    strata: Keys,
    clusters: Keys,
    span: float,
) -> PairedDifference:
    """Return the weighted mean of the rows' differences, with its 95% interval.

    `span` is the largest possible difference of one row. See `clustered_estimate` for the rest.
    """
    mean = clustered_estimate(differences, weights, strata, clusters)
    totals = abs(mean.cluster_totals)
    nonzero = totals[totals > _ROUNDING_NOISE]
    result = PairedDifference(
        value=mean.value + 0.0,  # not -0.0
        low=None,
        high=None,
        stderr=mean.stderr,
        df=mean.df,
        rows=len(differences),
        clusters=len(totals),
        discordant=len(nonzero),
        mean_contribution=float(nonzero.mean()) if len(nonzero) else span / len(totals),
        span=span,
    )
    if result.stderr is None:
        return result
    low, high = mean.t_interval()
    # The t interval is too narrow if nearly all rows have the same difference. Allow for clusters
    # that were not sampled, and that differ in either direction by as much as any row here does.
    unseen, most = unseen_share(result.clusters), float(abs(differences).max()) or span
    wider_low = min(low, result.value - unseen * (most + result.value))
    wider_high = max(high, result.value + unseen * (most - result.value))
    # The interval must agree with the p-value on whether the difference may be zero.
    if result.p > ALPHA:
        low, high = min(wider_low, 0.0), max(wider_high, 0.0)
    elif wider_low > 0 or wider_high < 0 or not result.stderr:
        low, high = wider_low, wider_high
    return replace(result, low=low, high=high)


def holm_adjust(p_values: Sequence[float]) -> list[float]:
    """Return Holm-adjusted p-values, in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
