from itertools import pairwise

import numpy as np
import pytest
from scipy.special import ndtri

from stepeval_ext.stats.sequential import look_levels, look_sizes
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY
from tests.support.records import grid
from tests.support.simulated_runs import paired_difference


# Jennison and Turnbull (2000), tables 2.1, 2.3 and 2.9: equal groups, and 5% on two sides.
@pytest.mark.parametrize(
    ("shape", "looks", "c"), [(0.5, 5, 2.413), (0, 5, 2.040), (0.25, 5, 2.136), (0.5, 10, 2.555)]
)
def test_the_boundary_is_the_published_one(shape, looks, c):
    levels = look_levels(tuple(range(1, looks + 1)), 0.025, shape)
    assert -ndtri(levels[-1]) == pytest.approx(c, abs=0.002)


def test_all_the_looks_together_have_the_level():
    sizes = look_sizes(2000)
    steps = np.random.default_rng(0).normal(size=(200_000, len(sizes)))
    z = np.cumsum(steps * np.sqrt(np.diff([0, *sizes])), axis=1) / np.sqrt(sizes)
    crossed = (z > -ndtri(look_levels(sizes, 0.025))).any(axis=1)
    assert crossed.mean() == pytest.approx(0.025, abs=0.001)


def test_no_wave_is_small_and_the_last_has_every_row():
    assert look_sizes(2000) == (100, 200, 300, 400, 600, 800, 1000, 1300, 1600, 2000)
    assert look_levels(look_sizes(39), 0.025) == pytest.approx([0.025])
    for rows in range(20, 500):
        sizes = look_sizes(rows)
        assert sizes[-1] == rows
        assert min(b - a for a, b in pairwise([0, *sizes])) >= 20


def test_equal_verdicts_show_a_margin_only_on_enough_texts():
    def p(texts, margin):
        items = grid(texts // 4)
        same = [100] * len(items)
        return paired_difference(ACCURACY, items, same, same).non_inferiority_p(1, margin)

    # If one text in twenty were always wrong, a sample would miss them all this often.
    assert [p(20, 5), p(120, 5), p(120, 0)] == pytest.approx([0.95**20, 0.95**120, 1])
