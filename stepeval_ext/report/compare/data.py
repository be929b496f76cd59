"""A comparison for programs: a JSON document, and rows for CSV."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from typing import Any

from stepeval_ext.core.items import Iteration
from stepeval_ext.report.compare.comparison import Comparison, TaskComparison
from stepeval_ext.report.summary import display_name
from stepeval_ext.suites.common.published import published_for


@dataclass(frozen=True)
class _CsvRow:
    kind: str
    task: str
    metric: str
    iteration: Iteration
    judge: str
    system: str
    value: float
    low: float | None = None
    high: float | None = None
    rows: int | None = None
    against: str | None = None
    p: float | None = None
    detectable: float | None = None


def comparison_document(comparison: Comparison, paper: bool) -> dict[str, Any]:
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
        for task in comparison.tasks
        for line in task.lines
        for each in line.contrasts
    ]
    published = [
        {name: getattr(row, name) for name in ("task", "metric", "system", "judge", "value")}
        for task in (comparison.tasks if paper else ())
        for row in _published(task)
    ]
    return {"differences": differences} | ({"published": published} if paper else {})


def comparison_rows(comparison: Comparison, paper: bool) -> Iterator[tuple[Any, ...]]:
    yield tuple(field.name for field in fields(_CsvRow))
    for task in comparison.tasks:
        yield from map(astuple, [*_measured(task), *(_published(task) if paper else ())])


def _measured(task: TaskComparison) -> Iterator[_CsvRow]:
    first = task.entries[0].task
    for line in task.lines:
        place = display_name(first), line.part.name, line.part.iteration, first.signature.judge
        for entry, score in line.scores.items():
            yield _CsvRow(
                "score", *place, entry.name, score.value, score.low, score.high, score.clips
            )
        for each in line.contrasts:
            found = each.difference
            figures = found.value, found.low, found.high, found.rows
            yield _CsvRow(
                "difference", *place, each.b.name, *figures, each.a.name, each.p, each.detectable
            )


def _published(task: TaskComparison) -> Iterator[_CsvRow]:
    for table in published_for(task.name):
        for row in table.rows:
            for n, value in enumerate(row.scores):
                metric = f"{table.metric}_iter{n}"
                yield _CsvRow("published", task.name, metric, n, table.judge, row.system, value)
