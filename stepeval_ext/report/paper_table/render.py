"""Writes a table as LaTeX, Markdown, CSV or JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from math import ceil
from textwrap import wrap
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.console import warn
from stepeval_ext.report.formats import (
    NumericCell,
    as_csv,
    latex_float,
    latex_tabular,
    latex_text,
    markdown_grid,
    markdown_text,
    terminal_text,
)
from stepeval_ext.report.paper_table.build import (
    Cell,
    Column,
    PaperTable,
    PublishedSystem,
    TableOptions,
    build_table,
)
from stepeval_ext.report.paper_table.wording import TIED, caption, headings, published_heading
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import score_decimals
from stepeval_ext.report.task_info import own_data
from stepeval_ext.stats.aggregate import clip_rates

_MISSING = "–"
# The scores that fit side by side in one column of a two-column page, and across both.
_FIT_ONE_COLUMN, _FIT_PAGE = 4, 10
_HEADING_WIDTH = 12


def table_text(runs: Sequence[StoredRun], format: str = "markdown", **options: Any) -> str:
    """Return one table of the runs, and print any warnings about them.

    Args:
        runs: The runs, as `read_run` gives them.
        format: `markdown`, `latex` or `csv`.
        options: The fields of `TableOptions`.
    """
    write, table = writer_for(format), build_table(runs, TableOptions(**options))
    for warning in table.warnings:
        warn(warning)
    return write(table)


def writer_for(format: str) -> Callable[[PaperTable], str]:
    writers = {"markdown": _markdown, "latex": _latex, "csv": _csv}
    if format.lower() not in writers:
        raise InputError(f"Unknown format '{format}'. {suggest(format, list(writers))}")
    return writers[format.lower()]


def _own_cells(table: PaperTable, system: str) -> dict[Column, Cell]:
    return {column: column.cells[system] for column in table.columns if system in column.cells}


def _sections(table: PaperTable) -> dict[str, list[tuple[str, Mapping[Column, Cell]]]]:
    """Return the named rows under each heading. The runs come first, with an empty heading."""
    sections: dict[str, list[tuple[str, Mapping[Column, Cell]]]] = {
        "": [(system, _own_cells(table, system)) for system in table.systems]
    }
    for each in table.published:
        sections.setdefault(published_heading(each), []).append((each.row.system, each.cells))
    return sections


def _numbers(cell: Cell, metric: Metric, intervals: bool) -> tuple[str, str]:
    """Return the value, and the interval or an empty text."""
    score, decimals = cell.score, score_decimals(metric)
    value = f"{score.value:.{decimals}f}"
    if not intervals or score.low is None or score.high is None:
        return value, ""
    return value, f"[{score.low:.{decimals}f}, {score.high:.{decimals}f}]"


def _markdown(table: PaperTable) -> str:
    def text(cell: Cell | None, metric: Metric) -> str:
        if cell is None:
            return _MISSING
        value, interval = _numbers(cell, metric, table.intervals)
        value = f"**{value}**" if cell.mark == "best" else value + TIED * bool(cell.mark)
        return NumericCell(f"{value} {interval}".strip())

    rows = [["System", *(", ".join(filter(None, parts)) for parts in headings(table).values())]]
    for heading, systems in _sections(table).items():
        body = [
            [name, *(text(cells.get(column), column.part.metric) for column in table.columns)]
            for name, cells in systems
        ]
        if heading:
            rows.append([NumericCell(f"*{markdown_text(heading)}*"), *[""] * len(table.columns)])
        rows += body
    return f"{markdown_grid(rows)}\n\n{markdown_text(caption(table))}"


def _latex(table: PaperTable) -> str:
    panels = _panels(table.columns)
    body = "\n\\par\\medskip\n".join(_latex_panel(table, panel) for panel in panels)
    wide = max(map(len, panels)) > _FIT_ONE_COLUMN
    results = (result for each in table.results.values() for result in each)
    comments = [
        r"Needs \usepackage{booktabs,graphicx}.",
        *(f"{result.name}: {result.task.signature}" for result in results),
        *(f"Warning: {warning}" for warning in table.warnings),
    ]
    lines = [f"% {terminal_text(comment)}" for comment in comments]
    body = f"\\label{{tab:stepeval}}\\smallskip\n\\setlength{{\\tabcolsep}}{{3pt}}\n{body}"
    return "\n".join([*lines, latex_float(caption(table), body, wide)])


def _panels(columns: Sequence[Column]) -> list[list[Column]]:
    """Split the columns into parts that fit the page. A task's metric is kept whole if it fits."""
    panels: list[list[Column]] = [[]]
    for _, members in groupby(
        columns, lambda column: (column.task, column.part.name, column.source)
    ):
        group = list(members)
        size = ceil(len(group) / ceil(len(group) / _FIT_PAGE))
        for piece in (group[n : n + size] for n in range(0, len(group), size)):
            if len(panels[-1]) + len(piece) > _FIT_PAGE:
                panels.append([])
            panels[-1] += piece
    return panels


def _latex_panel(table: PaperTable, columns: Sequence[Column]) -> str:
    lines = list(_latex_headings([headings(table)[column] for column in columns]))
    for heading, systems in _sections(table).items():
        shown = [(name, [cells.get(column) for column in columns]) for name, cells in systems]
        if not (shown := [(name, cells) for name, cells in shown if any(cells) or not heading]):
            continue
        lines.append(r"\midrule")
        if heading:
            box = rf"\scriptsize\itshape {latex_text(heading)}"
            lines.append(rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{{box}}} \\")
        for name, cells in shown:
            lines += _latex_rows(name, zip(cells, columns, strict=True), table.intervals)
    return latex_tabular("l" + "c" * len(columns), lines)


def _latex_headings(titles: Sequence[tuple[str, ...]]) -> Iterator[str]:
    """Yield a line for each level of headings. A heading spans the columns that share it."""
    levels = [n for n in range(len(titles[0])) if any(title[n] for title in titles)]
    for level in levels:
        cells, rules, first = [], [], 2
        for (*_, text), members in groupby(title[: level + 1] for title in titles):
            width = len(list(members))
            # A long heading over few columns would widen them.
            parts = wrap(
                text, _HEADING_WIDTH * width, break_long_words=False, break_on_hyphens=False
            )
            cell = r"\\".join(map(latex_text, parts))
            cell = rf"\shortstack{{{cell}}}" if len(parts) > 1 else cell
            cells.append(rf"\multicolumn{{{width}}}{{c}}{{{cell}}}" if width > 1 else cell)
            rules += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] * bool(text)
            first += width
        last = level == levels[-1]
        yield " & ".join(["System" if last else "", *cells]) + r" \\"
        if not last:
            yield " ".join(rules)


def _latex_rows(
    name: str, cells: Iterable[tuple[Cell | None, Column]], intervals: bool
) -> list[str]:
    """Return a system's line of values, and under it the line of their intervals."""
    values, below = [], []
    for cell, column in cells:
        value, interval = _numbers(cell, column.part.metric, intervals) if cell else (_MISSING, "")
        value, mark = latex_text(value.replace("-", "−")), cell and cell.mark
        if mark == "best":
            value = rf"\textbf{{{value}}}"
        elif mark:
            value += rf"\rlap{{{latex_text(TIED)}}}"
        values.append(value)
        below.append(interval and rf"{{\scriptsize {interval.replace('-', '$-$')}}}")
    first = " & ".join([latex_text(name), *values])
    if not any(below):
        return [rf"{first} \\"]
    return [rf"{first} \\[-2pt]", " & ".join(["", *below]) + r" \\[1pt]"]


def _csv(table: PaperTable) -> str:
    """Numbers are not rounded. What the caption says is in columns of its own."""
    fields = ["value", *(["low", "high"] if table.intervals else []), "clips", "mark"]
    run_facts = "coverage", "failure_rate", "signature", "own_data"
    tasks = list(dict.fromkeys(column.task for column in table.columns))

    def score_cells(cells: Mapping[Column, Cell]) -> Iterator[Any]:
        for column in table.columns:
            found = _cell_json(cells[column]) if column in cells else {}
            yield from map(found.get, fields)

    def run_cells(system: str) -> Iterator[Any]:
        for task in tasks:
            own = [result.task for result in table.results[task] if result.name == system]
            facts = (
                [*clip_rates(each.outcomes).values(), str(each.signature), own_data(each)]
                for each in own
            )
            yield from next(facts, [None] * len(run_facts))

    header = [
        *("system", "published"),
        *(f"{_key(c)} {field}".removesuffix(" value") for c in table.columns for field in fields),
        *(f"{task} {fact}" for task in tasks for fact in run_facts),
    ]
    rows = [
        [name, heading or None, *score_cells(cells), *run_cells("" if heading else name)]
        for heading, systems in _sections(table).items()
        for name, cells in systems
    ]
    return as_csv([header, *rows])


def _key(column: Column) -> str:
    part = column.part
    iteration = None if part.iteration is None else f"iter{part.iteration}"
    iteration = "final" if part.own_last else iteration
    source = None if column.source == "judge" else column.source
    return " ".join(filter(None, [column.task, part.name, part.lang, iteration, source]))


def _cell_json(cell: Cell) -> dict[str, Any]:
    # A published figure has no count of clips.
    return {**asdict(cell.score), "clips": cell.score.clips or None, "mark": cell.mark}


def table_document(table: PaperTable) -> dict[str, Any]:
    def listed(cells: Mapping[Column, Cell]) -> list[dict[str, Any] | None]:
        return [_cell_json(cells[column]) if column in cells else None for column in table.columns]

    def published(each: PublishedSystem) -> dict[str, Any]:
        marks = {key: getattr(each.row, key) for key in ("system", "source", "voices", "weights")}
        return marks | {"judge": each.judge, "cells": listed(each.cells)}

    return {
        "caption": caption(table),
        "columns": [
            {"task": each.task, "metric": each.part.name, "lang": each.part.lang}
            | {"iteration": each.part.iteration, "rows": each.rows, "source": each.source}
            for each in table.columns
        ],
        "systems": [{"system": x, "cells": listed(_own_cells(table, x))} for x in table.systems],
        "published": [published(each) for each in table.published],
        "runs": [result.document() for each in table.results.values() for result in each],
        "warnings": table.warnings,
    }
