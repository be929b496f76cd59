"""A pooled rate is a ratio of totals, whose error is that of the textbook's ratio estimator."""

import numpy as np
import pytest

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.stats.aggregate import GroupedItems, Slice

POOLED = Metric("wer", False, 0, None, 100, averaged_over=("lang",), weighted_by="words")


def ratio_and_variance(errors, words):
    ratio = errors.sum() / words.sum()
    return ratio, np.var(errors - ratio * words, ddof=1) / len(words) / words.mean() ** 2


def test_scores_and_differences_are_means_of_the_languages_ratios():
    random = np.random.default_rng(0)
    words, langs = random.integers(2, 40, 50), np.array(["en"] * 30 + ["th"] * 20)
    a, b = 100 * random.binomial(words, [[0.1], [0.2]])
    rows = enumerate(zip(langs, words, strict=True))
    grouped = GroupedItems(
        [Item(str(n), f"t{n}", lang, "", "", details={"words": str(w)}) for n, (lang, w) in rows]
    )
    part = Slice("wer", POOLED, None)
    score, change = grouped.score(part, a / words), grouped.difference(part, a / words, b / words)
    for found, errors in ((score, a), (change, b - a)):
        each = [ratio_and_variance(errors[langs == x], words[langs == x]) for x in ("en", "th")]
        ratio, variance = np.mean(each, axis=0)
        assert (found.value, found.stderr) == pytest.approx((ratio, np.sqrt(variance / 2)))
