"""Computes what the page draws: plots, heat maps, confusion tables and counts of differences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import ceil, floor, log10
from typing import Literal

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.languages import language_name
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.report.page.aligned import AlignedRuns, RunColumn
from stepeval_ext.report.page.checkpoints import MIN_STEPS, Checkpoints
from stepeval_ext.report.page.unchanged import UnchangedEdit
from stepeval_ext.report.results import CommonRows
from stepeval_ext.stats.aggregate import Slice, score_rows
from stepeval_ext.stats.paired import PairedDifference

MAX_NAMES = 24
"""The most labels or speakers along one side of a table. The most common ones are kept."""
_MAX_OTHER_VERDICTS = 6
_MAX_CATEGORY_LENGTH = 40
_MAX_AXIS_STEPS = 5
_MIN_TICK_GAP = 0.18
# A share of the metric's range. Colours stretched over less would make noise look like a pattern.
_MIN_COLOUR_SPAN = 0.4

ItemOutcome = tuple[Item, Outcome]
Grade = Literal["right", "between", "unchanged", "wrong", "failed", "unscored"]


@dataclass(frozen=True)
class Series:
    run: int
    part: str | None
    """A language or a label. None for all the rows."""
    scores: Sequence[Score | None]
    """A score for each of the task's iterations, or for each checkpoint."""
    filters: Mapping[str, str] = field(default_factory=dict)
    """The page's filters that give its rows."""
    differences: Sequence[PairedDifference | None] = ()
    """From the task's first run, at each iteration. Empty for that run."""


@dataclass(frozen=True)
class Plot:
    metric: Metric
    series: Sequence[Series]
    ticks: Sequence[float]

    def position(self, value: float) -> float:
        """Return where a value lies, from 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class HeatMap:
    labels: Sequence[str]
    speakers: Sequence[str]
    truncated: bool
    cells: Mapping[tuple[str | None, str | None], Score | None]
    """By label and speaker. None means all of them."""
    lowest: float
    """The quality that gets the lightest colour."""
    span: float


@dataclass(frozen=True)
class ConfusionCell:
    clips: int
    verdicts: Sequence[str]
    """The verdicts that the cell counts. Empty for the cell of failed clips."""
    grade: Grade | None
    """None unless all its clips, apart from the unchanged edits, have the same grade."""
    unchanged: int = 0


@dataclass(frozen=True)
class ConfusionTable:
    question: str
    columns: Sequence[str]
    cells: Mapping[str, Sequence[ConfusionCell]]
    """For each label: a cell for each column, one for rarer verdicts, and one for failures."""
    truncated: bool


def quality(metric: Metric, value: float) -> float:
    """Scale a value to 1 at the best end of the metric's range and 0 at the worst.

    If there is no upper bound and lower is better, the worst is the failure value. If there is no
    upper bound and higher is better, the result never reaches 1.
    """
    above = max(value - metric.low, 0)
    top = metric.high
    if top is None and not metric.higher_is_better:
        top = metric.failure_value
    if top is not None and top > metric.low:
        share = min(above / (top - metric.low), 1)
    else:
        share = above / (1 + above)
    return share if metric.higher_is_better else 1 - share


def has_failed(metric: Metric | None, outcome: Outcome) -> bool:
    """Return whether a clip failed. After a service failure, it keeps the metrics that it has."""
    counts = metric is not None and metric.name in outcome.values and not outcome.covered
    return outcome.failure is not None and not counts


def grade(metric: Metric, outcome: Outcome) -> Grade:
    if has_failed(metric, outcome):
        return "failed"
    if metric.name not in outcome.values:
        return "unscored"
    share = quality(metric, outcome.values[metric.name])
    if share > 0 and isinstance(outcome, UnchangedEdit):
        return "unchanged"
    return "right" if share == 1 else "wrong" if share == 0 else "between"


def change(metric: Metric, before: Outcome | None, after: Outcome | None) -> int | None:
    """Return 1 if `after` is better, -1 if worse, 0 if equal, or None if a value is missing."""
    if not (before and after and metric.name in before.values and metric.name in after.values):
        return None
    old, new = before.values[metric.name], after.values[metric.name]
    return ((new > old) - (new < old)) * (1 if metric.higher_is_better else -1)


def decimals(metric: Metric) -> int:
    """Return one decimal for a percentage, and two for a rating."""
    return 1 if max(metric.high or 0, metric.failure_value) > 10 else 2


def clips_at(column: RunColumn, iteration: Iteration) -> list[ItemOutcome]:
    items = {item.id: item for item in column.task.items}
    return [(items[o.item_id], o) for o in column.task.outcomes if o.iteration == iteration]


def plot(aligned: AlignedRuns, metric: Metric) -> Plot:
    """Score all the rows, each language and each label. Each part has a series for every run."""
    parts: list[tuple[str | None, dict[str, str]]] = [(None, {})]
    for key in ("lang", "label"):
        names = sorted({getattr(row.item, key) for row in aligned.rows})
        if len(names) > 1 and (key == "lang" or len(names) <= MAX_NAMES):
            shown = language_name if key == "lang" else str
            parts += [(shown(name), {key: name}) for name in names if name]
    first, *others = aligned.columns
    pairs = {column: CommonRows(first, column) for column in others}
    series = []
    for name, rows in parts:
        of_part = []
        for column in aligned.columns:
            own = column.metrics.get(metric.name, metric)  # runs may define it differently
            where = rows.get("lang"), rows.get("label")
            slices = [Slice(own.name, own, n, *where) for n in aligned.iterations]
            scores = [column.score(each) for each in slices]
            differences = [pairs[column].difference(each) for each in slices if column in pairs]
            of_part.append(Series(column.number, name, scores, rows, differences))
        if any(any(each.scores) for each in of_part):
            series += of_part
    plotted = (score for each in series if each.part is None for score in each.scores if score)
    return Plot(metric, series, _ticks(metric, plotted))


def checkpoint_plot(found: Checkpoints, metric: Metric, iteration: Iteration) -> Plot | None:
    """Return one series with a score for each step, or None if too few steps have one."""
    owns = (column.metrics.get(metric.name, metric) for column in found.columns)
    parts = (Slice(own.name, own, iteration) for own in owns)
    scores = [column.score(part) for column, part in zip(found.columns, parts, strict=True)]
    if len(plotted := [score for score in scores if score]) < MIN_STEPS:
        return None
    return Plot(metric, [Series(found.columns[0].number, None, scores)], _ticks(metric, plotted))


def step_ticks(found: Checkpoints) -> list[float]:
    """Choose the steps to label, far enough apart for a narrow screen."""
    ticks = [found.steps[0]]
    for step in found.steps[1:-1]:
        after = found.position(step) - found.position(ticks[-1])
        if min(after, 1 - found.position(step)) >= _MIN_TICK_GAP:
            ticks.append(step)
    return [*ticks, found.steps[-1]]


def _ticks(metric: Metric, scores: Iterable[Score]) -> list[float]:
    """Choose round ticks that cover every interval."""
    ends = [end for s in scores for end in (s.low, s.value, s.high) if end is not None]
    low, high = min(ends), max(ends)
    if high - low < 1e-6:
        low, high = min(metric.low, low), max(metric.high or 0, high)
    rough = (high - low or 1) / _MAX_AXIS_STEPS
    power = 10.0 ** floor(log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    first, last = floor(round(low / step, 9)), ceil(round(high / step, 9))
    return [round(n * step, 9) for n in range(first, max(last, first + 1) + 1)]


def heat_map(metric: Metric, clips: Sequence[ItemOutcome]) -> HeatMap | None:
    labels, speakers = Counter(i.label for i, _ in clips), Counter(i.speaker for i, _ in clips)
    if len(labels) < 2 and len(speakers) < 2:
        return None
    label_names, speaker_names = _most_common(labels), _most_common(speakers)
    groups: defaultdict[tuple[str | None, str | None], list[tuple[Item, float]]] = defaultdict(list)
    for item, outcome in clips:
        if metric.name in outcome.values:
            for key in product((item.label, None), (item.speaker, None)):
                groups[key].append((item, outcome.values[metric.name]))
    cells = {
        key: score_rows(metric, *zip(*groups[key], strict=True)) if key in groups else None
        for key in product((*label_names, None), (*speaker_names, None))
    }
    truncated = max(len(labels), len(speakers)) > MAX_NAMES
    qualities = [quality(metric, score.value) for score in cells.values() if score]
    if not qualities:
        return None
    span = max(max(qualities) - min(qualities), _MIN_COLOUR_SPAN)
    return HeatMap(
        label_names, speaker_names, truncated, cells, min(min(qualities), 1 - span), span
    )


def categorical_questions(clips: Sequence[ItemOutcome]) -> list[str]:
    """Return the questions whose verdicts are labels or ratings, not free text."""
    verdicts: defaultdict[str, list[str]] = defaultdict(list)
    for _, outcome in clips:
        for question, verdict in outcome.verdicts.items():
            verdicts[question].append(verdict.value)
    return [
        question
        for question, values in verdicts.items()
        if sum(len(value) > _MAX_CATEGORY_LENGTH for value in values) <= len(values) / 10
        and len(set(values)) <= max(MAX_NAMES, len(values) / 4)
    ]


def confusion_table(
    question: str, metric: Metric | None, clips: Sequence[ItemOutcome]
) -> ConfusionTable:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    failed = Counter(item.label for item, outcome in clips if has_failed(metric, outcome))
    grades: defaultdict[tuple[str, str], Counter[Grade]] = defaultdict(Counter)
    for item, outcome in clips:
        if not has_failed(metric, outcome) and (verdict := outcome.verdicts.get(question)):
            counts[item.label][verdict.value] += 1
            grades[item.label, verdict.value][grade(metric, outcome) if metric else "unscored"] += 1
    sizes = Counter({label: each.total() for label, each in counts.items()}) + failed
    labels = _most_common(sizes)
    totals = sum(counts.values(), Counter[str]())
    # Targets come first and in the order of the rows, so that right answers make a diagonal.
    targets = labels if totals.keys() & set(labels) else []
    others = [value for value, _ in totals.most_common() if value not in targets]
    columns = [*targets, *sorted(others[: _MAX_OTHER_VERDICTS if targets else MAX_NAMES])]

    def count(label: str, values: Sequence[str]) -> ConfusionCell:
        found = sum((grades[label, value] for value in values), Counter[Grade]())
        kinds: list[Grade] = [each for each in found if each != "unchanged"] or list(found)
        only = kinds[0] if len(kinds) == 1 else None
        return ConfusionCell(found.total(), values, only, found["unchanged"])

    cells = {
        label: [
            *(count(label, [value]) for value in columns),
            count(label, sorted(counts[label].keys() - set(columns))),
            ConfusionCell(failed[label], (), "failed"),
        ]
        for label in labels
    }
    return ConfusionTable(question, columns, cells, truncated=len(sizes) > MAX_NAMES)


def changes(aligned: AlignedRuns, metric: Metric, n: Iteration, run: int) -> Counter[int | None]:
    """Count the rows by their `change` from the task's first run to `run`, at iteration `n`."""
    first = aligned.columns[0].number
    pairs = ((row.outcomes.get((first, n)), row.outcomes.get((run, n))) for row in aligned.rows)
    return Counter(change(metric, *pair) for pair in pairs)


def _most_common(names: Counter[str]) -> list[str]:
    return sorted(name for name, _ in names.most_common(MAX_NAMES))
