"""A comparison for people: tables and notes, in any of the text formats."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.compare.comparison import Comparison, Contrast, Line, TaskComparison
from stepeval_ext.report.formats import Block, Footnote, Heading, NumericCell, Table
from stepeval_ext.report.summary import display_name
from stepeval_ext.report.tables import decimals_of, score_cell
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.paired import POWER, PairedDifference
from stepeval_ext.suites.common.published import Published, published_for

_TEST_HEADINGS = ("95% interval", "p", "detectable", "rows")
_LEGEND = (
    "Differences are paired on common rows and clustered on the text. Detectable is the smallest "
    f"true difference that these rows would show as p < 0.05 in {POWER:.0%} of runs. The lines of "
    "a table are not corrected for each other, so read those after the first as leads."
)
_SEVERAL = (
    " On each line, p (by Holm's method) and detectable allow for the number of pairs of systems. "
    "Intervals do not."
)


def comparison_blocks(comparison: Comparison, paper: bool) -> Iterator[Block]:
    for task in comparison.tasks:
        yield Heading(display_name(task.entries[0].task))
        for metric, lines in groupby(task.lines, lambda line: line.part.metric):
            yield from _metric_tables(task, metric, list(lines))
        yield from map(_published_table, published_for(task.name) if paper else ())
        for entry in task.entries:
            signature = entry.task.signature
            yield Footnote(
                f"{entry.name}: coverage {floor_percent(entry.coverage)}%, signature {signature}"
            )
    several = any(len(task.entries) > 2 for task in comparison.tasks)
    yield _LEGEND + (_SEVERAL if several else "")


def at_iteration(iteration: Iteration) -> str:
    return "" if iteration is None else f" at iteration {iteration}"


def figure(value: float | None, metric: Metric, sign: str = "") -> NumericCell:
    """With a decimal more than a score has, since differences are small."""
    return NumericCell("" if value is None else f"{value:{sign}.{decimals_of(metric) + 1}f}")


def interval(found: PairedDifference, metric: Metric) -> NumericCell:
    low, high = figure(found.low, metric, "+"), figure(found.high, metric, "+")
    return NumericCell(f"[{low}, {high}]" if low else "none")


def p_value(p: float) -> NumericCell:
    return NumericCell("< 0.001" if p < 0.001 else f"{p:.3f}")


def _metric_tables(task: TaskComparison, metric: Metric, lines: Sequence[Line]) -> Iterator[Table]:
    entries = [entry for entry in task.entries if metric.name in entry.metrics]
    subject = f"{display_name(entries[0].task)}: {metric.name}{at_iteration(task.iteration)}"
    title = (
        f"{subject} ± standard error ({'higher' if metric.higher_is_better else 'lower'} is better)"
    )
    scores = [["", *(entry.name for entry in entries)]] + [
        [
            _line_name(line.part),
            *(NumericCell(score_cell(line.scores.get(e), metric)) for e in entries),
        ]
        for line in lines
    ]
    if len(entries) == 2:
        tests = [["difference", *_TEST_HEADINGS], *(_test(x.contrasts[0], metric) for x in lines)]
        rows = [left + right for left, right in zip(scores, tests, strict=True)]
        yield Table(f"{title}. The difference is {entries[1].name} − {entries[0].name}", rows)
        return
    yield Table(title, scores)
    rows = [
        [_line_name(line.part), f"{each.b.name} − {each.a.name}", *_test(each, metric)]
        for line in lines
        for each in line.contrasts
    ]
    headings = ["", "systems", "difference", *_TEST_HEADINGS]
    yield Table(f"{subject}, paired differences", [headings, *rows], text_columns=2)


def _line_name(part: Slice) -> str:
    if part.label or part.lang:
        return f"label {part.label}" if part.label else f"language {part.lang}"
    return "all" if part.name == part.metric.name else f"iter {part.iteration}"


def _test(contrast: Contrast, metric: Metric) -> list[str]:
    found = contrast.difference
    return [
        figure(found.value, metric, "+"),
        interval(found, metric),
        p_value(contrast.p),
        figure(contrast.detectable, metric) or "none",
        NumericCell(f"{found.rows:,}"),
    ]


def _published_table(table: Published) -> Table:
    count = max(len(row.scores) for row in table.rows)
    scores = [score for row in table.rows for score in row.scores]
    decimals = max(len(str(score).partition(".")[2]) for score in scores)
    rows = [
        [row.system, table.judge, *(NumericCell(f"{score:.{decimals}f}") for score in row.scores)]
        + [""] * (count - len(row.scores))
        for row in table.rows
    ]
    return Table(
        f"{table.task}: {table.metric} as published ({table.source}), not tested against the runs "
        f"here. {table.note}",
        [["system", "judge", *(f"iter {n}" for n in range(count))], *rows],
        text_columns=2,
    )
