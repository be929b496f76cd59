"""The looks of a group-sequential test, and the significance level at each.

The boundary is Wang and Tsiatis's (1987) with a shape of 0.35: z = c * (n / N) ** -0.15.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

SHAPE = 0.35
# Closer together at first, where a large drop is found.
_LOOK_PERCENTS = (5, 10, 15, 20, 30, 40, 50, 65, 80)
_MIN_WAVE = 20
_GRID_POINTS, _GRID_DEVIATIONS = 200, 6


def look_sizes(rows: int) -> tuple[int, ...]:
    """Return how many of `rows` there are at each look. The last look has them all."""
    sizes = [0]
    for percent in _LOOK_PERCENTS:
        size = math.ceil(rows * percent / 100)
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
