"""The looks of a group-sequential test, and the decision at each.

The boundary is Wang and Tsiatis's (1987) with a shape of 0.35: z = c * (n / N) ** -0.15.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from stepeval_ext.stats.paired import PairedDifference

SHAPE = 0.35
# Closer together at first, where a large drop is found.
_LOOK_PERCENTS = (5, 10, 15, 20, 30, 40, 50, 65, 80)
_MIN_WAVE = 20
_GRID_POINTS, _GRID_DEVIATIONS = 200, 6


@dataclass(frozen=True)
class Look:
    """One look's test of a metric, in two directions.

    A metric is worse if a drop above zero is shown. That level is divided among all the metrics,
    since any one of them fails the gate. It is not worse if the drop is shown to be under its
    margin. That needs no correction, since every metric must pass.
    """

    worse_level: float
    pass_level: float

    @classmethod
    def at(cls, number: int, sizes: tuple[int, ...], level: float, metrics: int) -> "Look":
        """Return look `number`, from 0, of a test whose looks have `level` in all."""
        return cls(look_levels(sizes, level / metrics)[number], look_levels(sizes, level)[number])

    def decide(
        self, difference: PairedDifference, higher_is_better: bool, margin: float
    ) -> Literal["worse", "not_worse", "undecided"]:
        better = 1 if higher_is_better else -1
        if difference.non_inferiority_p(better, margin) <= self.pass_level:
            return "not_worse"
        return "worse" if difference.one_sided_p(-better) <= self.worse_level else "undecided"


def look_sizes(rows: int, step: int = 1) -> tuple[int, ...]:
    """Return how many of `rows` there are at each look: a multiple of `step`, and last all."""
    sizes = [0]
    for percent in _LOOK_PERCENTS:
        size = step * math.ceil(rows * percent / (100 * step))
        if min(size - sizes[-1], rows - size) >= _MIN_WAVE:
            sizes.append(size)
    return (*sizes[1:], rows)


@cache
def look_levels(sizes: tuple[int, ...], level: float, shape: float = SHAPE) -> tuple[float, ...]:
    """Return each look's one-sided level, such that all the looks together have `level`."""
    shares = np.array(sizes) / sizes[-1]
    factors = shares ** (shape - 0.5)
    single_test = -ndtri(level)
    c = brentq(
        lambda c: _crossing_probability(shares.tolist(), (c * factors).tolist()) - level,
        single_test - 1,
        single_test + 2,
    )
    return tuple(ndtr(-c * factors).tolist())


def _crossing_probability(shares: Sequence[float], boundary: Sequence[float]) -> float:
    """Return the probability that z passes the boundary at some look, if there is no effect.

    This is the recursive integration of Armitage, McPherson and Rowe (1969), on z * sqrt(share).
    """
    points, masses, before, crossed = np.zeros(1), np.ones(1), 0.0, 0.0
    for share, z in zip(shares, boundary, strict=True):
        edges = np.linspace(-_GRID_DEVIATIONS, z, _GRID_POINTS + 1) * math.sqrt(share)
        below = ndtr((edges[:, None] - points) / math.sqrt(share - before)) @ masses
        crossed += masses.sum() - below[-1]
        points, masses, before = (edges[1:] + edges[:-1]) / 2, np.diff(below), share
    return crossed
