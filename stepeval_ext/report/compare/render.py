"""Writes a comparison as tables, as a JSON document, or as rows of CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any, NamedTuple

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.report.compare.comparison import PairTest, SliceComparison, TaskComparison
from stepeval_ext.report.formats import Block, Footnote, Heading, Table
from stepeval_ext.report.published import Figure, Published, published_for
from stepeval_ext.report.summary import display_name, task_facts
from stepeval_ext.report.tables import (
    interval_cell,
    iteration_heading,
    number_cell,
    p_cell,
    score_cell,
)
from stepeval_ext.report.task_info import own_data
from stepeval_ext.stats.aggregate import Slice, clip_rates
from stepeval_ext.stats.completeness import at_iteration, at_slice
from stepeval_ext.stats.paired import POWER

_TEST_HEADINGS = ("95% interval", "p", "detectable", "rows")
_MARKS = ("voices", "weights", "denominator", "source")
_LEGEND = (
    "Differences are paired on common rows and clustered on the text. Detectable is the smallest "
    f"true difference that these rows would show as p < 0.05 in {POWER:.0%} of runs. The lines of "
    "a table are not corrected for each other, so treat those after the first as exploratory. "
    "Where a standard error would mislead, the score's 95% interval is shown in brackets."
)
_LEGEND_FOR_SEVERAL = (
    " On each line, p (by Holm's method) and detectable allow for the number of pairs of systems. "
    "Intervals do not."
)


def comparison_blocks(tasks: Sequence[TaskComparison], paper: bool) -> Iterator[Block]:
    """Yield the tables and notes. With `paper`, add the published scores."""
    for task in tasks:
        yield Heading(_title(task.results[0].task))
        for metric, lines in groupby(task.slices, lambda line: line.part.metric):
            yield from _metric_tables(task, metric, list(lines))
        if paper and (published := published_for(task.name)):
            yield from _informational_tables(task)
            yield from (table for each in published for table in _published_tables(each))
        for result in task.results:
            facts, signature = task_facts(result.task), result.task.signature
            yield Footnote(f"{result.name}: {facts}, signature {signature}")
    several = any(len(task.results) > 2 for task in tasks)
    yield _LEGEND + (_LEGEND_FOR_SEVERAL if several else "")


def _title(task: TaskRecord) -> str:
    return display_name(task) + ", on other data" * (own_data(task) is False)


def _metric_tables(
    task: TaskComparison, metric: Metric, lines: Sequence[SliceComparison]
) -> Iterator[Table]:
    results = [result for result in task.results if metric.name in result.metrics]
    subject = f"{_title(results[0].task)}: {metric.name}{at_slice(lines[0].part)}"
    title = (
        f"{subject} ± standard error ({'higher' if metric.higher_is_better else 'lower'} is better)"
    )
    own_last = lines[0].part.own_last
    names = [each.name + at_iteration(each.iterations[-1]) * own_last for each in results]
    scores = [["", *names]] + [
        [
            _line_name(line.part),
            *(score_cell(line.scores.get(each), metric) for each in results),
        ]
        for line in lines
    ]
    if len(results) == 2:
        tests = [["difference", *_TEST_HEADINGS], *(_test_cells(x.tests[0], metric) for x in lines)]
        rows = [left + right for left, right in zip(scores, tests, strict=True)]
        yield Table(f"{title}. The difference is {results[1].name} − {results[0].name}", rows)
        return
    yield Table(title, scores)
    rows = [
        [_line_name(line.part), f"{each.b.name} − {each.a.name}", *_test_cells(each, metric)]
        for line in lines
        for each in line.tests
    ]
    headings = ["", "systems", "difference", *_TEST_HEADINGS]
    yield Table(f"{subject}, paired differences", [headings, *rows], text_columns=2)


def _line_name(part: Slice) -> str:
    if part.label or part.lang:
        return f"label {part.label}" if part.label else f"language {part.lang}"
    whole = "final" if part.own_last else "all"
    return whole if part.name == part.metric.name else f"iter {part.iteration}"


def _test_cells(test: PairTest, metric: Metric) -> list[str]:
    difference = test.difference
    return [
        number_cell(difference.value, metric, "+"),
        interval_cell(difference, metric),
        p_cell(test.p),
        number_cell(test.detectable, metric) or "none",
        f"{difference.rows:,}",
    ]


def _informational_tables(task: TaskComparison) -> Iterator[Table]:
    """Yield each run's own scores on the metrics that are only for reading beside a paper's."""
    iterations = sorted({n for r in task.results for n in r.iterations}, key=lambda n: n or 0)
    headings = [iteration_heading(n) for n in iterations]
    for metric in dict.fromkeys(m for r in task.results for m in r.task.metrics if m.informational):
        parts = [Slice(metric.name, metric, n) for n in iterations]
        shown = "timed_on" if metric.timed else "judge"
        rows = [
            [result.name, getattr(result.task.signature, shown), result.task.signature.voices]
            + [score_cell(result.score(part), metric) for part in parts]
            for result in task.results
        ]
        yield Table(
            f"{task.name}: {metric.name} ± standard error, on each run's own rows and not tested",
            [["system", shown, "voices", *headings], *rows],
            text_columns=3,
        )


def _published_tables(table: Published) -> Iterator[Table]:
    """Yield a table for each metric, with a line for each system and language."""
    scorers = {"judge": table.judge, "recogniser": table.recogniser}
    scorers = {name: model for name, model in scorers.items() if model}
    figures = [(row, figure) for row in table.rows for figure in row.figures()]
    for metric in dict.fromkeys(figure.metric for _, figure in figures):
        own = [(row, figure) for row, figure in figures if figure.metric == metric]
        iterations = dict.fromkeys(figure.iteration for _, figure in own)
        decimals = max(len(str(figure.value).partition(".")[2]) for _, figure in own)
        lines = []
        for (row, lang), members in groupby(own, lambda each: (each[0], each[1].lang)):
            values = {figure.iteration: f"{figure.value:.{decimals}f}" for _, figure in members}
            name = f"{row.system}, language {lang}" if lang else row.system
            marks = (getattr(row, mark) or "unknown" for mark in _MARKS)
            lines.append([name, *scorers.values(), *marks, *map(values.get, iterations)])
        names = ["system", *scorers, *_MARKS]
        yield Table(
            f"{table.task}: {metric} as published, not tested against the runs here. {table.note}",
            [[*names, *map(iteration_heading, iterations)], *([x or "" for x in r] for r in lines)],
            text_columns=len(names),
        )


class _CsvRow(NamedTuple):
    kind: str
    task: str
    metric: str
    iteration: Iteration
    judge: str | None
    system: str
    value: float
    low: float | None = None
    high: float | None = None
    rows: int | None = None
    against: str | None = None
    p: float | None = None
    detectable: float | None = None
    voices: str | None = None
    weights: str | None = None
    denominator: str | None = None
    source: str | None = None
    recogniser: str | None = None


def comparison_document(tasks: Sequence[TaskComparison], paper: bool) -> dict[str, Any]:
    differences = [
        {
            "task": task.name,
            "metric": line.part.name,
            "a": each.a.name,
            "b": each.b.name,
            "difference": each.difference.value,
            "low": each.difference.low,
            "high": each.difference.high,
            "p": each.p,
            "headline": line.part.name in each.a.task.headline,
            "iteration": line.part.iteration,
            "rows": each.difference.rows,
            "detectable": each.detectable,
        }
        for task in tasks
        for line in task.slices
        for each in line.tests
    ]
    keys = "task", "metric", "system", "judge", "value", *_MARKS, "recogniser"
    published = [
        {key: getattr(row, key) for key in keys}
        for task in (tasks if paper else ())
        for row in _published_rows(task)
    ]
    scores = [
        {"task": task.name, "metric": line.part.name, "system": result.name, **asdict(score)}
        for task in tasks
        for line in task.slices
        for result, score in line.scores.items()
    ]
    runs = [result.document() for task in tasks for result in task.results]
    document = {"differences": differences, "scores": scores, "runs": runs}
    return document | ({"published": published} if paper else {})


def comparison_rows(tasks: Sequence[TaskComparison], paper: bool) -> Iterator[tuple[Any, ...]]:
    yield _CsvRow._fields
    for task in tasks:
        yield from [*_measured_rows(task), *(_published_rows(task) if paper else ())]


def _measured_rows(task: TaskComparison) -> Iterator[_CsvRow]:
    first = task.results[0].task
    for line in task.slices:
        part, judge = line.part, first.signature.judge
        for result, score in line.scores.items():
            own_part = display_name(first), part.name, part.iteration_in(result.iterations), judge
            yield _CsvRow(
                "score", *own_part, result.name, score.value, score.low, score.high, score.clips
            )
        shared = display_name(first), part.name, part.iteration, judge
        for each in line.tests:
            difference = each.difference
            numbers = difference.value, difference.low, difference.high, difference.rows
            yield _CsvRow(
                "difference", *shared, each.b.name, *numbers, each.a.name, each.p, each.detectable
            )
    for result in task.results:
        own = result.task
        facts = {**clip_rates(own.outcomes), "total_rows": own.total_items}
        for name, value in (facts | ({"other_data": 1} if own_data(own) is False else {})).items():
            subject = display_name(own), name, None, own.signature.judge, result.name
            yield _CsvRow("run", *subject, value, rows=len(own.items))


def _published_rows(task: TaskComparison) -> Iterator[_CsvRow]:
    for table in published_for(task.name):
        for row in table.rows:
            marks = {mark: getattr(row, mark) for mark in _MARKS}
            for each in row.figures():
                figure = _figure_name(each), each.iteration, table.judge, row.system, each.value
                yield _CsvRow("published", task.name, *figure, **marks, recogniser=table.recogniser)


def _figure_name(figure: Figure) -> str:
    iteration = None if figure.iteration is None else f"iter{figure.iteration}"
    return "_".join(filter(None, [figure.metric, figure.lang, iteration]))
