"""The estimator of a listening test. `benchmarks/listening.py` has the long simulations."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from stepeval_ext.listening.sample import Sampler, draw, expected_margin, row_weights
from stepeval_ext.stats.aggregate import GroupedItems, Slice
from stepeval_ext.stats.listener_variance import ListenerVariance
from stepeval_ext.stats.prediction_powered import Population, Ratings, estimate
from tests.support.records import grid
from tests.support.simulated_listeners import FAILED, CremaD, Panel, sample_of


def test_on_independent_rows_it_is_the_estimate_of_ppi_py():
    n, rated = np.arange(4000), np.arange(400)
    judge = 100.0 * ((n * n + 3 * n) % 17 < 12)
    people = np.where(n % 7 == 0, 100.0 * (n % 3 == 0), judge)[rated]
    population = Population(np.full(4000, 1 / 4000), [], n, np.full(4000, 0.1))
    ratings = Ratings(np.full(4000, np.nan), judge, rated, rated, people)
    found = estimate(population, [ratings], 0, 100).corrected
    # From ppi-python 0.2.3: `ppi_mean_ci(people, judge[:400], judge[400:], alpha=0.05)`.
    # It cannot be a dependency, because it installs a package named `tests`.
    low, high = 77.36018, 83.21765
    assert found.value == pytest.approx((low + high) / 2, abs=0.01)
    assert found.stderr == pytest.approx((high - low) / 2 / 1.96, rel=0.005)


@pytest.mark.parametrize("count", [6, 120])
def test_on_a_full_grid_the_listeners_variance_is_that_of_a_two_way_anova(count):
    random = np.random.default_rng(0)
    table = (
        random.normal(size=(20, count)) + random.normal(size=count) + random.normal(size=(20, 1))
    )
    rows, listeners = np.indices(table.shape).reshape(2, -1)
    errors = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    component = table.mean(axis=0).var(ddof=1) - (errors**2).sum() / (19 * (count - 1)) / 20
    between = ListenerVariance(np.full(table.size, 1 / table.size), listeners, rows, rows)
    # The variance by text has the pairs of answers on one text, which are 1 in 20.
    assert between.of(table.ravel())[0] == pytest.approx(component / count * 19 / 20)
    assert between.df == pytest.approx(count - 1)


def test_real_votes_bring_a_lenient_judge_to_the_listeners_score(test_data):
    data = CremaD(test_data / "data" / "crema-d", by_sentence=True)
    assert (data.judged.mean(), data.truth) == pytest.approx((74.8, 39.7), abs=0.05)
    listeners, corrected = data.measure(100, votes=3)
    assert abs(corrected.bias) < 0.5
    assert 90 <= corrected.coverage < 100
    assert corrected.width < listeners.width


def test_intervals_cover_when_listeners_differ_and_a_good_judge_narrows_them():
    *both, agreement = Panel().measure(60)
    assert agreement == pytest.approx(90, abs=1)
    for listeners, corrected in both:
        assert min(listeners.coverage, corrected.coverage) >= 88
        assert corrected.width < 0.85 * listeners.width


def test_a_pooled_metric_counts_each_row_by_its_size():
    rows = grid(texts=1, speakers=1)
    items = [
        replace(item, details={"words": words}) for item, words in zip(rows, "1360", strict=True)
    ]
    task = sample_of(items, [100] * 4)
    pooled = replace(task.metric, averaged_over=(), weighted_by="words")
    assert row_weights(pooled, items) == pytest.approx([0.1, 0.3, 0.6, 0])
    by_lang = replace(pooled, averaged_over=("lang",))
    values = np.array([100.0, 0, 50, 20])
    score = GroupedItems(items).score(Slice("accuracy", by_lang, None), values)
    assert row_weights(by_lang, items) @ values == pytest.approx(score.value)
    assert draw(replace(task, metric=pooled), 4, 0) == {item.id: 1 for item in items[:3]}


def test_rows_are_drawn_as_often_as_their_probabilities_say():
    items = [item for n, item in enumerate(grid(texts=6)) if item.speaker != "en0" or n < 8]
    task = sample_of(items, [100] * (len(items) - 1) + [FAILED])
    sampler = Sampler(task, 20)
    samples = [sampler.draw(seed) for seed in range(1000)]
    stated = {name: p for sample in samples for name, p in sample.items()}
    assert {len(sample) for sample in samples} == {20}
    assert stated.keys() == {item.id for item in items[:-1]}
    assert stated["happy-en0-0"] == 1  # the only row of its speaker and label
    counts = Counter(name for sample in samples for name in sample)
    assert {name: n / 1000 for name, n in counts.items()} == pytest.approx(stated, abs=0.06)
    assert draw(task, 20, 7) == samples[7] != samples[8]


def test_each_language_and_label_gets_its_share_of_the_sample():
    items = grid(texts=20)
    drawn = draw(sample_of(items, [100] * len(items)), 20, 0)
    assert set(Counter((i.lang, i.label) for i in items if i.id in drawn).values()) == {5}


def test_the_expected_margin_is_near_the_one_found():
    items = grid(texts=50)
    task = sample_of(items, [100] * len(items))
    task = replace(task, drawn=draw(task, 200, 0))
    found = Panel(noise=1.3, strictness=0.4).test(0)[0].listeners
    margin = (found.high - found.low) / 2
    assert expected_margin(task, 3, 30) == pytest.approx(margin, rel=0.2)
