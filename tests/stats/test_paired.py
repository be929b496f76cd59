import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stepeval_ext.stats.paired import clustered_difference, holm_adjust
from tests.support.records import grid
from tests.support.simulated_runs import interval_coverage


def plain(differences, clusters=None):
    values = np.asarray(differences, dtype=float)
    n = len(values)
    return clustered_difference(values, np.full(n, 1 / n), [0] * n, clusters or range(n), 100)


def test_with_a_row_to_a_cluster_it_is_the_textbook_paired_t_test():
    a, b = np.random.default_rng(0).normal([[0], [0.4]], 1, (2, 60))
    found, textbook = plain(b - a), stats.ttest_rel(b, a)
    assert found.p == pytest.approx(textbook.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(textbook.confidence_interval()))
    beyond = stats.ttest_1samp(b - a, 0.2, alternative="greater").pvalue
    assert found.one_sided_p(1, 0.2) == pytest.approx(beyond)
    assert found.one_sided_p(-1) == pytest.approx(stats.ttest_rel(b, a, alternative="less").pvalue)


def test_identical_runs_are_equal_but_not_certainly_so():
    found = plain([0] * 10)
    assert (found.value, found.p) == (0, 1)
    unseen = 100 * stats.binomtest(0, 10).proportion_ci().high
    assert (found.low, found.high) == pytest.approx((-unseen, unseen))
    assert found.detectable() > unseen


@pytest.mark.parametrize("texts", [2, 5, 6, 30])
def test_texts_that_all_differ_alike_get_the_sign_test(texts):
    found = plain([100] * texts * 4, [*range(texts)] * 4)
    assert found.p == pytest.approx(stats.binomtest(texts, texts).pvalue)
    assert (found.low > 0) == (texts >= 6)
    assert (found.detectable() is None) == (texts < 6)


def test_four_texts_in_five_hundred_prove_nothing():
    found = plain([100] * 4 + [0] * 496)
    assert (found.p, found.low) == (0.125, 0)


def test_a_single_text_has_no_interval():
    found = plain([100] * 4, "tttt")
    assert (found.value, found.low, found.p, found.detectable()) == (100, None, 1, None)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([-100, 0, 100, 100]), min_size=2, max_size=20))
def test_the_interval_and_the_p_value_agree_whichever_run_comes_first(differences):
    found, mirrored = plain(differences), plain([-each for each in differences])
    assert (found.p <= 0.05) == (found.low > 0 or found.high < 0)
    assert (mirrored.p, mirrored.low) == pytest.approx((found.p, -found.high))


@pytest.mark.parametrize("discordant", [0, 0.3])
def test_the_detectable_difference_is_found_four_times_in_five(discordant):
    random = np.random.default_rng(0)

    def drawn(share):
        up, down = max(share, (discordant + share) / 2), max(0, (discordant - share) / 2)
        return plain(random.choice([100, -100, 0], 400, p=[up, down, 1 - up - down]))

    detectable = np.mean([drawn(0).detectable() for _ in range(20)]) / 100
    assert 0.74 < np.mean([drawn(detectable).p < 0.05 for _ in range(400)]) < 0.86


def test_holm():
    assert holm_adjust([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm_adjust([0.6, 0.7]) == [1, 1]


def test_intervals_hold_the_truth_and_would_not_without_the_clusters():
    items = grid(texts=10, speakers=4)
    assert all(0.93 <= share <= 0.97 for share in interval_coverage(items, 1000))
    assert interval_coverage(items, 200, clustered=False)[0] < 0.9
