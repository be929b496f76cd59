"""Drawing the rows that listeners hear, and the interval to expect from them."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy.special import stdtrit

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.listening.key import TaskSample
from stepeval_ext.stats.means import Floats, factorize, nested_weights

# Assumed before any answer exists: the shares of an answer's variance that are due to the row,
# and to the listener. People differ more in their use of a rating scale than in a forced choice.
_ROW_SHARE, _LISTENER_SHARE_OF_CHOICE, _LISTENER_SHARE_OF_RATING = 0.35, 0.03, 0.15


def has_clip(outcome: Outcome) -> bool:
    return outcome.clip is not None and not outcome.system_failed


def row_weights(metric: Metric, items: Sequence[Item]) -> Floats:
    """Return each row's share of the metric's score."""
    paths = [tuple(getattr(item, name) for name in metric.averaged_over) for item in items]
    return nested_weights(paths, np.array([metric.row_size(item) for item in items], dtype=float))


def draw(task: TaskSample, rows: int, seed: int) -> dict[str, float]:
    """Return a stratified random sample: each drawn row's probability of being drawn, by its id.

    Only rows for which some run has a clip are drawn, and all of them if there are too few.
    """
    return Sampler(task, rows).draw(seed)


class Sampler:
    """Systematic sampling from rows that are sorted by language and label, and shuffled in them.

    A row's probability is proportional to its weight in the score.
    """

    def __init__(self, task: TaskSample, rows: int) -> None:
        items, weights = task.items, row_weights(task.metric, task.items)
        eligible = [
            n
            for n in range(len(items))
            if weights[n] and any(has_clip(run.outcomes[n]) for run in task.runs)
        ]
        # Sorted, so that the sample does not depend on the order of a file's rows.
        eligible.sort(key=lambda n: (items[n].lang, items[n].label, items[n].id))
        self._name, self._rows = task.name, min(rows, len(eligible))
        self._ids = [items[n].id for n in eligible]
        self._strata = factorize([(items[n].lang, items[n].label) for n in eligible])
        self._probabilities = _inclusion_probabilities(weights[eligible], self._rows)

    def draw(self, seed: int) -> dict[str, float]:
        random = np.random.default_rng(int(digest([seed, self._name])[:16], 16))
        order = np.argsort(self._strata + random.random(len(self._ids)))
        points = random.random() + np.arange(self._rows)
        chosen = order[np.searchsorted(np.cumsum(self._probabilities[order]), points)]
        return {self._ids[n]: float(self._probabilities[n]) for n in chosen}


def _inclusion_probabilities(weights: Floats, rows: int) -> Floats:
    """Return probabilities that sum to `rows`, proportional to the weights but at most 1."""
    if rows == len(weights):
        return np.ones(rows)
    certain = np.zeros(len(weights), dtype=bool)
    while True:
        scaled = weights * (rows - certain.sum()) / weights[~certain].sum()
        if not (over := ~certain & (scaled > 1)).any():
            return np.where(certain, 1.0, scaled)
        certain |= over


def expected_margin(task: TaskSample, answers_per_trial: int, listeners: int) -> float:
    """Return about half the width of the 95% interval of the listeners' score, in its units.

    Args:
        task: The task, with its `drawn` rows.
        answers_per_trial: How many listeners hear each trial.
        listeners: How many listeners hear any of the task's trials.
    """
    span = (task.metric.high or 0) - task.metric.low
    if span > 10:  # a percentage, whose variance is largest at 50
        deviation, listener_share = span / 2, _LISTENER_SHARE_OF_CHOICE
    else:
        deviation, listener_share = min(1.0, 0.4 * span), _LISTENER_SHARE_OF_RATING
    rows = max(len(task.drawn), 2)
    of_rows = (_ROW_SHARE + (1 - _ROW_SHARE - listener_share) / answers_per_trial) / rows
    of_listeners = listener_share / listeners
    variance = of_rows + of_listeners
    df = variance**2 / (of_rows**2 / (rows - 1) + of_listeners**2 / max(listeners - 1, 1))
    return min(span / 2, float(stdtrit(df, 0.975)) * deviation * sqrt(variance))
