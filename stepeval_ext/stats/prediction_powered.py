"""The score that listeners would give all the rows, estimated from a sample that they rated.

With a judge's value for each row, this is prediction-powered inference with a tuned weight (PPI++:
Angelopoulos, Duchi and Zrnic, 2023). Libraries have it for independent rows. Here rows have
weights, and are correlated both by text and by listener.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.listener_variance import ListenerVariance
from stepeval_ext.stats.means import Codes, Floats, unseen_share

_QUANTILE = 0.975
# The listeners' term is negative when their strictness cancels in a difference, or by chance.
# Cutting it at zero would make intervals too wide, and with no limit a few would be far too narrow.
_MAX_REDUCTION = 0.25


@dataclass(frozen=True)
class Population:
    """All the rows that a score is about."""

    weights: Floats
    """They sum to 1."""
    strata: Sequence[Codes]
    """Ways to group the rows, the finest first. The first with answers in every group is used."""
    texts: Codes
    """No text is in two strata."""
    probabilities: Floats
    """Of being drawn. Only those of rated rows are read."""


@dataclass(frozen=True)
class Ratings:
    """What is known about one system."""

    known: Floats
    """For each row, the value that it has without being heard, as after a failure, or NaN."""
    predictions: Floats
    """For each row, the judge's value, or NaN."""
    rows: Codes
    """For each answer, its row. `listeners` and `values` also have one for each answer."""
    listeners: Codes
    values: Floats


@dataclass(frozen=True)
class Estimate:
    listeners: Score
    corrected: Score
    judge_weight: float
    """From 0, where the corrected score is the listeners' own, to 1."""
    over_listeners: bool
    """False if there are too few listeners to estimate how they vary. Intervals then omit it."""


def estimate(
    population: Population, systems: Sequence[Ratings], low: float, high: float
) -> Estimate | None:
    """Return one system's score, or the second minus the first. None if one has no answer.

    `low` and `high` are the range of a value.
    """
    if not all(len(each.rows) for each in systems):
        return None
    parts = [_Linearized(population, each) for each in systems]
    signs = [-1, 1][-len(parts) :]
    if len(parts) == 2:
        low, high = low - high, high - low
    value, by_text, gap, gap_by_text = (
        np.dot(signs, terms) for terms in zip(*(part.terms for part in parts), strict=True)
    )
    df, clips = min(part.df for part in parts), min(part.rated_rows for part in parts)
    effective_rows = min(part.effective_rows for part in parts)
    between = ListenerVariance(
        np.concatenate([s * part.answer_weights for s, part in zip(signs, parts, strict=True)]),
        np.concatenate([each.listeners for each in systems]),
        np.concatenate([population.texts[each.rows] for each in systems]),
        np.concatenate([2 * part.answer_groups + n for n, part in enumerate(parts)]),
    )

    def score(weight: float) -> Score:
        mean = round(min(max(float(value + weight * gap), low), high), 10) + 0.0
        if df < 1:
            return Score(mean, None, None, None, clips)
        errors = by_text + weight * gap_by_text
        # Tuning the weight takes one degree of freedom.
        variance, own_df = float(errors @ errors), float(df - (weight > 0))
        added, mean_square = between.of(np.concatenate([part.residuals(weight) for part in parts]))
        if added > rounding_error:
            # Satterthwaite's degrees of freedom, kept between those of listeners and of texts.
            error = variance**2 / own_df + mean_square**2 / between.df
            own_df = min(own_df, max((variance + added) ** 2 / error, between.df))
        variance += max(added, -_MAX_REDUCTION * variance)
        ends = _wilson_interval(mean, variance, own_df, effective_rows, low, high)
        return Score(mean, sqrt(variance), *ends, clips)

    # Take the weight that gives the least variance.
    spread, rounding_error, weight = gap_by_text @ gap_by_text, 1e-18 * (high - low) ** 2, 0.0
    if df > 1 and spread > rounding_error:
        weight = float(np.clip(-by_text @ gap_by_text / spread, 0, 1)) + 0.0
    return Estimate(score(0), score(weight), weight, between.is_estimable)


class _Linearized:
    """One system's estimate, as `terms`: two values, each followed by every text's share of error.

    The first is the listeners' post-stratified mean. The second is the judge's mean on all the rows
    minus its mean on the rated ones, which is zero on average however wrong the judge is.
    """

    def __init__(self, population: Population, ratings: Ratings) -> None:
        rated, answer_row = np.unique(ratings.rows, return_inverse=True)
        heard, texts = np.isnan(ratings.known), population.texts
        strata = next(
            (each for each in population.strata if _all_rated(each, texts, heard, rated)),
            np.zeros_like(texts),
        )
        weights, count = population.weights, strata.max() + 1

        def means(weights: Floats, values: Floats) -> Floats:
            totals = np.bincount(strata, weights, count)
            sums = np.bincount(strata, weights * values, count).astype(float)
            np.divide(sums, totals, out=sums, where=totals > 0)
            return sums[strata]

        def by_text(weights: Floats, values: Floats, clusters: Codes) -> Floats:
            correction = np.sqrt(1 + 1 / np.maximum(clusters - 1, 1))[strata]
            errors = correction * weights * (values - means(weights, values))
            return np.bincount(texts, errors).astype(float)

        # The rated rows of a stratum share the weight of all its rows that have a clip.
        design = np.zeros(len(weights))
        design[rated] = weights[rated] / population.probabilities[rated]
        sampled = np.bincount(strata, design)[strata[rated]]
        design[rated] *= np.bincount(strata, weights * heard)[strata[rated]] / sampled
        votes = np.bincount(answer_row)
        answered = np.zeros(len(weights))
        answered[rated] = np.bincount(answer_row, ratings.values) / votes
        filled = np.where(heard, means(design, answered), ratings.known)
        # A row with no verdict gets its stratum's mean, which is zero after centering.
        judged = heard & ~np.isnan(ratings.predictions)
        given = np.where(judged, ratings.predictions, 0)
        predicted = np.where(judged, given - means(weights * judged, given), 0)

        all_texts = _texts_in(strata, texts, np.flatnonzero(heard))
        rated_texts = _texts_in(strata, texts, rated)
        self.terms = (
            weights @ filled,
            by_text(weights, filled, all_texts) + by_text(design, answered, rated_texts),
            -design @ predicted,
            by_text(weights, predicted, all_texts) - by_text(design, predicted, rated_texts),
        )
        self.df = int(rated_texts.sum() - np.count_nonzero(rated_texts))
        self.rated_rows = len(rated)
        self.effective_rows = float(1 / (design @ design))
        self.answer_weights = design[ratings.rows] / votes[answer_row]
        # An answer is compared with the others on its row, or else with those in its stratum.
        alone = votes[answer_row] == 1
        self.answer_groups = np.where(alone, strata[ratings.rows], count + ratings.rows)
        self._values, self._predicted = ratings.values, predicted[ratings.rows]

    def residuals(self, judge_weight: float) -> Floats:
        return self._values - judge_weight * self._predicted


def _texts_in(strata: Codes, texts: Codes, rows: Codes) -> Codes:
    """Count the different texts that `rows` have in each stratum."""
    stratum = np.full(texts.max() + 1, -1)
    stratum[texts[rows]] = strata[rows]
    return np.bincount(stratum[stratum >= 0], minlength=strata.max() + 1)


def _all_rated(strata: Codes, texts: Codes, heard: NDArray[np.bool_], rated: Codes) -> bool:
    """Return whether each stratum with a clip has the two rated texts that a variance needs."""
    return bool(_texts_in(strata, texts, rated)[strata[heard]].min() > 1)


def _wilson_interval(
    mean: float, variance: float, df: float, rows: float, low: float, high: float
) -> tuple[float, float]:
    """Return Wilson's interval on the effective sample size, which is `rows` or more.

    It is widened if needed to allow for a kind of row that the sample missed.
    """
    squared_margin = float(stdtrit(df, _QUANTILE)) ** 2 * variance
    shift, room = float(ndtri(_QUANTILE)) ** 2 / rows, (mean - low) * (high - mean)
    if squared_margin < shift * room:
        shift = squared_margin / room
    center = (mean + shift * (low + high) / 2) / (1 + shift)
    margin = sqrt(squared_margin + (shift * (high - low) / 2) ** 2) / (1 + shift)
    unseen = unseen_share(rows)
    return (
        max(low, min(center - margin, mean - unseen * (mean - low))),
        min(high, max(center + margin, mean + unseen * (high - mean))),
    )
