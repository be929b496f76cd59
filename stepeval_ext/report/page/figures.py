"""One metric's scores at each iteration, as a table and as a plot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.report.page.lineup import Entry, Lineup
from stepeval_ext.stats.aggregate import Slice, score_slice

Member = tuple[Item, Outcome]
_MOST_STEPS = 5
_MOST_PARTS = 12


@dataclass(frozen=True)
class Series:
    run: int
    part: str | None
    """A language or a label. None for all the rows."""
    scores: Sequence[Score | None]
    """One for each of the lineup's iterations."""


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Figure:
    metric: Metric
    series: Sequence[Series]
    axis: Axis


def members(entry: Entry, iteration: Iteration) -> list[Member]:
    items = {item.id: item for item in entry.task.items}
    return [(items[o.item_id], o) for o in entry.task.outcomes if o.iteration == iteration]


def own_metric(entry: Entry, metric: Metric) -> Metric:
    """A run is averaged as it declares, whatever the run beside it does."""
    return next((own for own in entry.task.metrics if own.name == metric.name), metric)


def score_of(metric: Metric, group: Sequence[Member]) -> Score | None:
    """Of clips that are all at one iteration."""
    if not group:
        return None
    part = Slice(metric.name, metric, group[0][1].iteration)
    return score_slice(part, [item for item, _ in group], [outcome for _, outcome in group])


def figure(lineup: Lineup, metric: Metric) -> Figure:
    series = []
    for entry in lineup.entries:
        own, clips = own_metric(entry, metric), [members(entry, n) for n in lineup.iterations]
        series.append(Series(entry.run, None, [score_of(own, group) for group in clips]))
        for field in ("lang", "label") if len(lineup.entries) == 1 else ("lang",):
            names = sorted({getattr(item, field) for item in entry.task.items})
            for name in filter(None, names) if 1 < len(names) <= _MOST_PARTS else ():
                groups = ([m for m in group if getattr(m[0], field) == name] for group in clips)
                series.append(Series(entry.run, name, [score_of(own, each) for each in groups]))
    series = [each for each in series if any(each.scores)]
    plotted = (score for each in series if each.part is None for score in each.scores if score)
    return Figure(metric, series, _axis(metric, plotted))


def _axis(metric: Metric, scores: Iterable[Score]) -> Axis:
    """Round steps that take in every interval."""
    ends = [end for s in scores for end in (s.low, s.value, s.high) if end is not None]
    low, high = min(ends), max(ends)
    if high - low < 1e-6:
        low, high = min(metric.low, low), max(metric.high or 0, high)
    rough = (high - low or 1) / _MOST_STEPS
    power = 10.0 ** floor(log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    first, last = floor(round(low / step, 9)), ceil(round(high / step, 9))
    return Axis([round(n * step, 9) for n in range(first, max(last, first + 1) + 1)])
