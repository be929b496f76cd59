"""Writes a table as LaTeX, Markdown, CSV or JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.console import warn
from stepeval_ext.report.formats import (
    MISSING,
    Block,
    Cell,
    Footnote,
    Header,
    Table,
    as_csv,
    as_markdown,
)
from stepeval_ext.report.latex import as_latex
from stepeval_ext.report.paper_table.build import (
    Column,
    MarkedScore,
    PaperTable,
    PublishedSystem,
    TableOptions,
    build_table,
)
from stepeval_ext.report.paper_table.wording import caption, headings, published_heading
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import score_decimals
from stepeval_ext.report.task_info import own_data
from stepeval_ext.stats.aggregate import clip_rates

_Scores = Mapping[Column, MarkedScore]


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


def _own_cells(table: PaperTable, system: str) -> _Scores:
    return {column: column.cells[system] for column in table.columns if system in column.cells}


def _sections(table: PaperTable) -> dict[str, list[tuple[str, _Scores]]]:
    """Return the named rows under each heading. The runs come first, with an empty heading."""
    sections: dict[str, list[tuple[str, _Scores]]] = {
        "": [(system, _own_cells(table, system)) for system in table.systems]
    }
    for each in table.published:
        sections.setdefault(published_heading(each), []).append((each.row.system, each.cells))
    return sections


def _cell(found: MarkedScore | None, column: Column, intervals: bool) -> Cell:
    if found is None:
        return Cell(MISSING)
    score, form = found.score, f".{score_decimals(column.part.metric)}f"
    has_interval = intervals and score.low is not None and score.high is not None
    interval = f"[{score.low:{form}}, {score.high:{form}}]" if has_interval else ""
    return Cell(f"{score.value:{form}}", interval, found.mark)


def _tables(table: PaperTable) -> list[Table]:
    headers = [Header(last, above=(first, lang)) for first, lang, last in headings(table).values()]
    rows = [
        [
            Cell(name, section=heading),
            *(_cell(cells.get(column), column, table.intervals) for column in table.columns),
        ]
        for heading, systems in _sections(table).items()
        for name, cells in systems
    ]
    return [Table("", [["System", *headers], *rows])]


def _markdown(table: PaperTable) -> str:
    first, *rest = _tables(table)
    return as_markdown([first, caption(table), *rest])


def _latex(table: PaperTable) -> str:
    first, *rest = _tables(table)
    results = (result for each in table.results.values() for result in each)
    comments = [
        *(f"{result.name}: {result.task.signature}" for result in results),
        *(f"Warning: {warning}" for warning in table.warnings),
    ]
    blocks: list[Block] = [*map(Footnote, comments), replace(first, title=caption(table)), *rest]
    return as_latex(blocks, "tab:stepeval")


def _csv(table: PaperTable) -> str:
    """Numbers are not rounded. What the caption says is in columns of its own."""
    fields = ["value", *(["low", "high"] if table.intervals else []), "clips", "mark"]
    run_facts = "coverage", "failure_rate", "signature", "own_data"
    tasks = list(dict.fromkeys(column.task for column in table.columns))

    def score_cells(cells: _Scores) -> Iterator[Any]:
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


def _cell_json(cell: MarkedScore) -> dict[str, Any]:
    # A published figure has no count of clips.
    return {**asdict(cell.score), "clips": cell.score.clips or None, "mark": cell.mark}


def table_document(table: PaperTable) -> dict[str, Any]:
    def listed(cells: _Scores) -> list[dict[str, Any] | None]:
        return [_cell_json(cells[column]) if column in cells else None for column in table.columns]

    def published(each: PublishedSystem) -> dict[str, Any]:
        marks = {key: getattr(each.row, key) for key in ("system", "source", "voices", "weights")}
        scorers = {"judge": each.table.judge, "recogniser": each.table.recogniser}
        return marks | scorers | {"cells": listed(each.cells)}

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
