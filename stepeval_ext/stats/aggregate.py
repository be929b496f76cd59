"""From the values of clips to scores, for every suite, command and `evaluate` module."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.means import Floats, clustered_mean, nested_weights
from stepeval_ext.stats.paired import PairedDifference, clustered_difference

COVERAGE = "coverage"


@dataclass(frozen=True)
class Slice:
    """The clips behind one reported number, such as `accuracy_zh`."""

    name: str
    metric: Metric
    iteration: Iteration
    lang: str | None = None
    label: str | None = None

    def holds(self, item: Item) -> bool:
        return self.lang in (None, item.lang) and self.label in (None, item.label)

    def value(self, item: Item, outcome: Outcome) -> float | None:
        """What the clip adds to this number, or None if it takes no part."""
        inside = outcome.iteration == self.iteration and self.holds(item)
        return outcome.values.get(self.metric.name) if inside else None


def iterations_of(outcomes: Iterable[Outcome]) -> list[Iteration]:
    return sorted({outcome.iteration for outcome in outcomes}, key=lambda n: n or 0)


def slices(
    metrics: Sequence[Metric], items: Iterable[Item], outcomes: Sequence[Outcome]
) -> Iterator[Slice]:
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
    """The score over those of `outcomes` that belong to `items`. None if none has a value."""
    by_id = {item.id: item for item in items}
    rows = [
        (item, value)
        for outcome in outcomes
        if (item := by_id.get(outcome.item_id)) and (value := part.value(item, outcome)) is not None
    ]
    if not rows:
        return None
    return score_rows(part.metric, [item for item, _ in rows], [value for _, value in rows])


def score_rows(metric: Metric, items: Sequence[Item], values: Sequence[float]) -> Score:
    """The score of some items, given one value for each."""
    score = clustered_mean(np.array(values, dtype=float), *_sampling(metric, items))
    if score.low is None or score.high is None:
        return score
    high = score.high if metric.high is None else min(score.high, metric.high)
    return replace(score, low=max(score.low, metric.low), high=high)


def paired_difference(
    metric: Metric, items: Sequence[Item], a: Sequence[float], b: Sequence[float]
) -> PairedDifference:
    """The score of `b` less that of `a`, which each have one value for each item."""
    top = max(*a, *b) if metric.high is None else metric.high
    found = clustered_difference(
        np.subtract(b, a, dtype=float), *_sampling(metric, items), span=top - metric.low
    )
    if metric.high is None or found.low is None or found.high is None:
        return found
    return replace(
        found, low=max(found.low, metric.low - top), high=min(found.high, top - metric.low)
    )


def _sampling(
    metric: Metric, items: Sequence[Item]
) -> tuple[Floats, Sequence[Hashable], Sequence[Hashable]]:
    """The weight, the stratum and the cluster of each item."""
    return (
        nested_weights([tuple(getattr(i, name) for name in metric.averaged_over) for i in items]),
        [(item.lang, item.label) for item in items],
        [item.text or item.id for item in items],
    )


def score_all(
    metrics: Sequence[Metric], items: Sequence[Item], outcomes: Sequence[Outcome]
) -> dict[str, Score]:
    """Every number that has at least one clip behind it, by its reported name."""
    return {
        part.name: score
        for part in slices(metrics, items, outcomes)
        if (score := score_slice(part, items, outcomes))
    }


def coverage(outcomes: Sequence[Outcome]) -> float:
    return 100 * sum(outcome.covered for outcome in outcomes) / len(outcomes)


def flat_scores(scores: Mapping[str, Score], covered: float) -> dict[str, float | None]:
    """`accuracy`, `accuracy_stderr`, … and `coverage`, as one flat mapping."""
    flat: dict[str, float | None] = {}
    for name, score in scores.items():
        flat |= {name: score.value, f"{name}_stderr": score.stderr}
    return flat | {COVERAGE: covered}
