"""Tests of a mean of paired differences, and their correction when there are several."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtr, stdtrit

from stepeval_ext.stats.means import Floats, clustered_estimate

LEVEL = 0.05
"""Of a two-sided test, and what a 95% interval leaves out."""
POWER = 0.8
_ROUNDING_NOISE = 1e-12


@dataclass(frozen=True)
class PairedDifference:
    value: float
    low: float | None
    high: float | None
    """The 95% interval. None, as `stderr` is, with a single cluster."""
    stderr: float | None
    freedom: int
    rows: int
    clusters: int
    differing: int
    """The clusters whose own difference is not zero."""
    step: float
    """How far one of those moves the value, on average. With none, how far one could."""

    @property
    def p(self) -> float:
        """Two-sided, against no difference."""
        return min(1.0, 2 * self.p_beyond(1 if self.value > 0 else -1))

    def p_beyond(self, sign: int, margin: float = 0) -> float:
        """One-sided, for the claim that `sign` times the difference is more than `margin`."""
        if self.stderr is None:
            return 1.0
        excess = sign * self.value - margin
        by_t = stdtr(self.freedom, -excess / self.stderr) if self.stderr else excess <= 0
        # A t test is too sure of a few clusters that agree: as many coins all fall one way
        # this often.
        return max(float(by_t), 0.5**self.differing)

    def detectable(self, one_sided_level: float = LEVEL / 2) -> float | None:
        """The true difference that a test finds with POWER. None if it could find none."""
        if self.stderr is None or 0.5**self.clusters > one_sided_level:
            return None
        errors = float(stdtrit(self.freedom, [1 - one_sided_level, POWER]).sum())
        # Where the runs hardly differ, the difference itself would bring most of the error:
        # k more clusters that differ add k steps to the value, and the root of k to the error.
        return max(errors * self.stderr, errors**2 * self.step)


def clustered_difference(
    differences: Floats,
    weights: Floats,
    strata: Sequence[Hashable],
    clusters: Sequence[Hashable],
    span: float,
) -> PairedDifference:
    """The weighted mean of each row's difference. `span` is the most that one could be."""
    mean = clustered_estimate(differences, weights, strata, clusters)
    steps = abs(mean.totals[abs(mean.totals) > _ROUNDING_NOISE])
    found = PairedDifference(
        value=mean.value + 0.0,  # not -0.0
        low=None,
        high=None,
        stderr=mean.stderr,
        freedom=mean.freedom,
        rows=len(differences),
        clusters=len(mean.totals),
        differing=len(steps),
        step=float(steps.mean()) if len(steps) else span / len(mean.totals),
    )
    if found.stderr is None:
        return found
    reach = float(stdtrit(found.freedom, 1 - LEVEL / 2)) * found.stderr
    if not reach:
        # No spread was seen, yet this share of all clusters could go the other way unseen.
        unseen = 1 - (LEVEL / 2) ** (1 / found.clusters)
        reach = unseen * (abs(found.value) + (float(abs(differences).max()) or span))
    low, high = found.value - reach, found.value + reach
    if found.p > LEVEL:
        low, high = min(low, 0.0), max(high, 0.0)
    return replace(found, low=low, high=high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, in the order given: each may be held against the family's level."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected
