"""Aggregating clips' values into scores, for every suite, command and `evaluate` module."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score, failure_rate
from stepeval_ext.stats.means import Floats, clustered_estimate, nested_weights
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

    def contains(self, item: Item) -> bool:
        return self.lang in (None, item.lang) and self.label in (None, item.label)

    def value(self, item: Item, outcome: Outcome) -> float | None:
        """Return the clip's value, or None if it has none or is outside this slice."""
        inside = outcome.iteration == self.iteration and self.contains(item)
        return outcome.values.get(self.metric.name) if inside else None


def iterations_of(outcomes: Iterable[Outcome]) -> list[Iteration]:
    return sorted({outcome.iteration for outcome in outcomes}, key=lambda n: n or 0)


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


def score_slice(part: Slice, items: Iterable[Item], outcomes: Sequence[Outcome]) -> Score | None:
    """Return the slice's score over the outcomes of `items`, or None if none has a value."""
    by_id, name = {item.id: item for item in items if part.contains(item)}, part.metric.name
    rows = [
        (by_id[each.item_id], each.values[name])
        for each in outcomes
        if each.iteration == part.iteration and each.item_id in by_id and name in each.values
    ]
    if not rows:
        return None
    return score_rows(part.metric, [item for item, _ in rows], [value for _, value in rows])


def score_rows(metric: Metric, items: Sequence[Item], values: Sequence[float]) -> Score:
    """Return the score of `items` from one value for each. Its interval is within the range."""
    mean = clustered_estimate(np.array(values, dtype=float), *_sampling_design(metric, items))
    if mean.stderr is None:
        return Score(mean.value, None, None, None, len(values))
    if metric.high is not None:
        low, high = mean.bounded_interval(metric.low, metric.high)
    else:
        # With no upper bound, assume that a row can be as high as the highest or as a failure.
        highest = max(metric.failure_value, *values)
        ends = mean.bounded_interval(metric.low, highest) if highest > metric.low else ()
        low, high = max(min(*ends, *mean.t_interval()), metric.low), max(*ends, *mean.t_interval())
    return Score(mean.value, mean.stderr, low, high, len(values))


def paired_difference(
    metric: Metric, items: Sequence[Item], a: Sequence[float], b: Sequence[float]
) -> PairedDifference:
    """Return the score of `b` minus that of `a`. Both have one value for each item."""
    maximum = max(metric.failure_value, *a, *b) if metric.high is None else metric.high
    span, differences = maximum - metric.low, np.subtract(b, a, dtype=float)
    result = clustered_difference(differences, *_sampling_design(metric, items), span=span)
    if metric.high is None or result.low is None or result.high is None:
        return result
    return replace(result, low=max(result.low, -span), high=min(result.high, span))


def _sampling_design(
    metric: Metric, items: Sequence[Item]
) -> tuple[Floats, Sequence[Hashable], Sequence[Hashable]]:
    """Return the items' weights, strata and clusters."""
    return (
        nested_weights([tuple(getattr(i, name) for name in metric.averaged_over) for i in items]),
        [(item.lang, item.label) for item in items],
        [item.text or item.id for item in items],
    )


def score_all(
    metrics: Sequence[Metric], items: Sequence[Item], outcomes: Sequence[Outcome]
) -> dict[str, Score]:
    """Return the score of each slice that has a value, by name. Empty if no row succeeded."""
    if not any_row_succeeded(outcomes):
        return {}
    return {
        part.name: score
        for part in slices(metrics, items, outcomes)
        if (score := score_slice(part, items, outcomes))
    }


def coverage(outcomes: Sequence[Outcome]) -> float:
    """Return the percentage of outcomes that count towards the scores."""
    return 100 * sum(outcome.covered for outcome in outcomes) / len(outcomes)


def lowest_coverage(outcomes: Sequence[Outcome]) -> tuple[float, Iteration]:
    """Return the lowest coverage of any iteration, and the last iteration that has it.

    This is what `min_coverage` applies to. A total could hide a gap in the headline's iteration.
    """
    by_iteration = (
        (coverage([each for each in outcomes if each.iteration == n]), n)
        for n in reversed(iterations_of(outcomes))
    )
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
