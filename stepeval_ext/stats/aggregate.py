"""Aggregating clips' values into scores, for every suite, command and `evaluate` module."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score, failure_rate
from stepeval_ext.stats.means import Codes, Floats, clustered_estimate, factorize, level_weights
from stepeval_ext.stats.paired import PairedDifference, clustered_difference

COVERAGE, FAILURE_RATE = "coverage", "failure_rate"


@dataclass(frozen=True)
class Slice:
    """The clips that give one reported number, such as `accuracy_zh`."""

    name: str
    metric: Metric
    iteration: Iteration
    lang: str | None = None
    label: str | None = None
    own_last: bool = False
    """Whether each run is taken at its own last iteration. `iteration` is then None."""

    @classmethod
    def at_end(cls, metric: Metric, ends: Set[Iteration]) -> "Slice":
        """Return the slice of the final scores of runs whose last iterations are `ends`."""
        if len(ends) == 1:
            return cls(metric.name, metric, next(iter(ends)))
        return cls(metric.name, metric, None, own_last=True)

    def iteration_in(self, iterations: Sequence[Iteration]) -> Iteration:
        """Return the iteration that is meant, in a run that has `iterations`."""
        return iterations[-1] if self.own_last else self.iteration

    def contains(self, item: Item) -> bool:
        return self.lang in (None, item.lang) and self.label in (None, item.label)

    def value(self, item: Item, outcome: Outcome) -> float | None:
        """Return the clip's value, or None if it has none or is outside this slice."""
        inside = outcome.iteration == self.iteration and self.contains(item)
        return outcome.values.get(self.metric.name) if inside else None


def iterations_of(outcomes: Iterable[Outcome]) -> list[Iteration]:
    return sorted({outcome.iteration for outcome in outcomes}, key=lambda n: n or 0)


def clips_at(outcomes: Iterable[Outcome], iteration: Iteration) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.iteration == iteration]


def slices(
    metrics: Sequence[Metric], items: Iterable[Item], outcomes: Sequence[Outcome]
) -> Iterator[Slice]:
    """Yield each metric's slices: the last iteration, each iteration, and each language."""
    iterations = iterations_of(outcomes)
    langs = sorted({item.lang for item in items} - {""})
    for metric in metrics:
        yield Slice(metric.name, metric, iterations[-1])
        for iteration in iterations:
            if iteration is not None:
                yield Slice(f"{metric.name}_iter{iteration}", metric, iteration)
        for lang in langs:
            yield Slice(f"{metric.name}_{lang}", metric, iterations[-1], lang)


class GroupedItems:
    """Items with their groups numbered once, so that each further score or test is quick.

    Its methods take one value for each item, which is NaN if the item has none.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self._groups: dict[tuple[str, ...], Codes] = {}
        self._sizes: dict[str, Floats] = {}
        self._members: dict[tuple[str | None, str | None], NDArray[np.bool_]] = {}

    def score(self, part: Slice, values: Floats, sizes: Floats | None = None) -> Score | None:
        """Return the slice's score, or None if it has no value. Its interval is in the range.

        `sizes` are from `clip_sizes`. Without them, a pooled metric has the items' own.
        """
        rows, metric = self._inside(part) & ~np.isnan(values), part.metric
        if not rows.any():
            return None
        values = values[rows]
        mean = clustered_estimate(values, *self._sampling_design(metric, rows, sizes))
        if mean.stderr is None:
            return Score(mean.value, None, None, None, len(values))
        if metric.high is not None:
            low, high = mean.bounded_interval(metric.low, metric.high)
            if metric.chance is not None:
                high = max(high, mean.upper_end_above(metric.chance, metric.high))
        else:
            # With no upper bound, assume that a row can be as high as the highest or as a failure.
            highest = max(metric.failure_value, float(values.max()))
            bounded = mean.bounded_interval(metric.low, highest) if highest > metric.low else ()
            ends = *bounded, *mean.t_interval()
            low, high = max(min(ends), metric.low), max(ends)
        return Score(mean.value, mean.stderr, low, high, len(values))

    def difference(self, part: Slice, a: Floats, b: Floats) -> PairedDifference | None:
        """Return `b` minus `a` on the slice's items that have both values, or None if none has."""
        rows, metric = self._inside(part) & ~np.isnan(a + b), part.metric
        if not rows.any():
            return None
        a, b, maximum = a[rows], b[rows], metric.high
        if maximum is None:
            maximum = max(metric.failure_value, float(a.max()), float(b.max()))
        span = maximum - metric.low
        result = clustered_difference(b - a, *self._sampling_design(metric, rows), span=span)
        if metric.high is None or result.low is None or result.high is None:
            return result
        return replace(result, low=max(result.low, -span), high=min(result.high, span))

    def _inside(self, part: Slice) -> NDArray[np.bool_]:
        if (key := (part.lang, part.label)) not in self._members:
            self._members[key] = np.fromiter(map(part.contains, self.items), dtype=bool)
        return self._members[key]

    def _grouped_by(self, *fields: str) -> Codes:
        if fields not in self._groups:
            self._groups[fields] = factorize([*map(attrgetter(*fields), self.items)])
        return self._groups[fields]

    @cached_property
    def _texts(self) -> Codes:
        return factorize([item.text or item.id for item in self.items])

    def _sizes_for(self, metric: Metric) -> Floats:
        if (key := metric.weighted_by) not in self._sizes:
            self._sizes[key] = np.fromiter(map(metric.row_size, self.items), dtype=float)
        return self._sizes[key]

    def _sampling_design(
        self, metric: Metric, rows: NDArray[np.bool_], sizes: Floats | None = None
    ) -> tuple[Floats, Codes, Codes]:
        """Return the weights, strata and clusters of the chosen rows."""
        fields = metric.averaged_over
        levels = [self._grouped_by(*fields[: n + 1])[rows] for n in range(len(fields))]
        strata = self._grouped_by("lang", "text_label")[rows]
        sizes = self._sizes_for(metric) if sizes is None else sizes
        return level_weights(levels, sizes[rows]), strata, self._texts[rows]


def clip_sizes(metric: Metric, items: Sequence[Item], clips: Iterable[Outcome]) -> Floats | None:
    """Return how much each item counts, if that can depend on its clip. `clips` has one of each."""
    if not (metric.weighted_by and metric.informational):
        return None
    by_id = {clip.item_id: clip for clip in clips}
    return np.array([metric.row_size(item, by_id.get(item.id)) for item in items])


def score_slice(part: Slice, items: Iterable[Item], outcomes: Sequence[Outcome]) -> Score | None:
    """Return the slice's score over the outcomes of `items`, or None if none has a value."""
    return _score_slices([part], items, outcomes).get(part.name)


def score_all(
    metrics: Sequence[Metric], items: Sequence[Item], outcomes: Sequence[Outcome]
) -> dict[str, Score]:
    """Return the score of each slice that has a value, by name. Empty if no row succeeded."""
    if not any_row_succeeded(outcomes):
        return {}
    return _score_slices(slices(metrics, items, outcomes), items, outcomes)


def _score_slices(
    parts: Iterable[Slice], items: Iterable[Item], outcomes: Sequence[Outcome]
) -> dict[str, Score]:
    by_id, grouped, scores = {item.id: item for item in items}, GroupedItems([]), {}
    by_iteration: defaultdict[Iteration, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.item_id in by_id:
            by_iteration[outcome.iteration].append(outcome)
    for part in parts:
        clips = by_iteration[part.iteration]
        if (rows := [by_id[clip.item_id] for clip in clips]) != grouped.items:
            grouped = GroupedItems(rows)
        values = np.array([clip.values.get(part.metric.name, np.nan) for clip in clips], float)
        if score := grouped.score(part, values, clip_sizes(part.metric, rows, clips)):
            scores[part.name] = score
    return scores


def score_rows(metric: Metric, items: Sequence[Item], values: Sequence[float]) -> Score:
    """Return the score of `items`, which must not be empty, from one value for each."""
    score = GroupedItems(items).score(Slice(metric.name, metric, None), np.array(values, float))
    assert score
    return score


def coverage(outcomes: Sequence[Outcome]) -> float:
    """Return the percentage of outcomes that count towards the scores."""
    return 100 * sum(outcome.covered for outcome in outcomes) / len(outcomes)


def lowest_coverage(outcomes: Sequence[Outcome]) -> tuple[float, Iteration]:
    """Return the lowest coverage of any iteration, and the last iteration that has it.

    This is what `min_coverage` applies to. A total could hide a gap in the headline's iteration.
    """
    by_iteration = ((coverage(clips_at(outcomes, n)), n) for n in reversed(iterations_of(outcomes)))
    return min(by_iteration, key=lambda pair: pair[0])


def any_row_succeeded(outcomes: Sequence[Outcome]) -> bool:
    """Return whether some row has a clip at the last iteration that was not left out entirely."""
    last = iterations_of(outcomes)[-1:]
    made = (each for each in outcomes if each.iteration in last and not each.system_failed)
    return any(each.covered or each.values for each in made)


def clip_rates(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Return the two percentages that are reported with every score, by name."""
    return {COVERAGE: coverage(outcomes), FAILURE_RATE: failure_rate(outcomes)}


def flat_scores(
    scores: Mapping[str, Score], outcomes: Sequence[Outcome]
) -> dict[str, float | None]:
    """Return one flat mapping: `accuracy`, its `_stderr`, `_low` and `_high`, …, and the rates."""
    flat: dict[str, float | None] = {}
    for name, score in scores.items():
        flat[name] = score.value
        flat |= {f"{name}_{part}": getattr(score, part) for part in ("stderr", "low", "high")}
    return flat | clip_rates(outcomes)
