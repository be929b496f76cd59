import numpy as np
import pytest
from scipy import stats

from stepeval_ext.stats.aggregate import score_rows
from stepeval_ext.stats.means import clustered_mean, nested_weights
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.support.records import WER
from tests.support.simulated_runs import edge_coverage, edge_rows


def plain_mean(values, strata, clusters):
    values = np.asarray(values, dtype=float)
    return clustered_mean(values, np.full(len(values), 1 / len(values)), strata, clusters)


def test_groups_weigh_the_same_at_each_level_whatever_their_size():
    paths = [("a", "x"), ("a", "x"), ("a", "y"), ("b", "x")]
    assert nested_weights(paths).tolist() == [1 / 8, 1 / 8, 1 / 4, 1 / 2]


def test_with_a_row_to_a_cluster_it_is_the_textbook_t_interval():
    values = [3, 1, 2, 3, 3, 2, 1]
    score = plain_mean(values, [0] * 7, range(7))
    assert score.stderr == pytest.approx(stats.sem(values))
    assert (score.low, score.high) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_copies_of_a_row_add_no_certainty():
    values = [0, 100, 100, 0, 100]
    copied = plain_mean(values * 4, [0] * 20, [*range(5)] * 4)
    assert copied.stderr == pytest.approx(stats.sem(values))


def test_a_difference_between_strata_is_not_error():
    assert plain_mean([0, 0, 100, 100], "aabb", range(4)).stderr == 0


def test_a_stratum_with_one_cluster_pools_the_strata():
    assert plain_mean([0, 0, 100], "aab", range(3)).stderr == pytest.approx(stats.sem([0, 0, 100]))


def test_one_cluster_gives_no_error_bar():
    assert plain_mean([0, 100], "aa", "tt").stderr is None


def test_intervals_cover_the_truth_when_texts_differ_in_difficulty():
    random = np.random.default_rng(0)
    strata, texts = np.repeat(np.arange(10), 40).tolist(), np.repeat(np.arange(100), 4).tolist()
    covered = 0
    for _ in range(1000):
        right = random.random(400) < np.repeat(random.beta(0.6, 0.4, 100), 4)
        score = plain_mean(right, strata, texts)
        covered += score.low <= 0.6 <= score.high
    assert 930 <= covered <= 970


@pytest.mark.parametrize(
    ("metric", "value", "ends"),
    [
        (ACCURACY, 100, (69.15, 100)),  # Clopper and Pearson's, for ten of ten
        (ACCURACY, 0, (0, 30.85)),
        (PARALINGUISTIC_SCORE, 3, (2.383, 3)),
        (PARALINGUISTIC_SCORE, 2, (1.6915, 2.3085)),
        (WER, 0, (0, 30.85)),
    ],
)
def test_ten_equal_values_are_not_certain(metric, value, ends):
    score = score_rows(metric, edge_rows(10, "independent")[0], [value] * 10)
    assert (score.low, score.high) == pytest.approx(ends, abs=0.001)


def test_one_more_right_row_never_lowers_an_interval():
    items, _ = edge_rows(40, "clustered")
    lows = [score_rows(ACCURACY, items, [0] * n + [100] * (40 - n)).low for n in (2, 1, 0)]
    assert lows == sorted(lows)


@pytest.mark.parametrize(
    ("count", "design", "kind", "truth"),
    [
        (10, "independent", "accuracy", 98),
        (10, "independent", "accuracy", 80),
        (40, "clustered", "accuracy", 2),
        (40, "identical", "accuracy", 85),
        (200, "clustered", "accuracy", 98),
        (2000, "identical", "accuracy", 2),
        (10, "independent", "rating", (90, 2)),
        (40, "independent", "wer", (70, 98)),
        (40, "clustered", "difference", (90, 98)),
        (200, "independent", "difference", (2, 98)),
    ],
)
def test_intervals_cover_the_truth_near_the_ends_of_the_range(count, design, kind, truth):
    assert edge_coverage(count, design, kind, truth, runs=200) >= 0.93
