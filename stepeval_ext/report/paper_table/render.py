"""Writes a table as LaTeX, Markdown, CSV or JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.languages import language_name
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
    LM_EVAL,
    Column,
    MarkedScore,
    PaperTable,
    PublishedSystem,
    TableOptions,
    build_table,
)
from stepeval_ext.report.paper_table.wording import (
    Titles,
    caption,
    headings,
    legend,
    notes,
    published_heading,
    titled,
)
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import score_decimals
from stepeval_ext.report.task_info import own_data, task_title
from stepeval_ext.stats.aggregate import clip_rates

_SCORES_BESIDE_A_LANGUAGE = 8
_Scores = Mapping[Column, MarkedScore]
_Titles = Mapping[Column, Titles]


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


def _cell(found: MarkedScore | None, column: Column, table: PaperTable) -> Cell:
    if found is None:
        return Cell(MISSING)
    score, intervals, decimals = found.score, table.intervals, score_decimals(column.part.metric)
    published = [each.cells[column] for each in table.published if column in each.cells]
    if found in published and all(x.score.value == round(x.score.value, 2) for x in published):
        decimals = min(decimals, 2)  # the source has no third
    form = f".{decimals}f"
    if column.reported:  # most of lm-eval's scores are shares, from 0 to 1
        form = ".3f" if all(abs(x.score.value) <= 1 for x in column.cells.values()) else ".2f"
        error = f"± {score.stderr:{form}}" if intervals and score.stderr else ""
        return Cell(f"{score.value:{form}}", error)
    has_interval = intervals and score.low is not None and score.high is not None
    interval = f"[{score.low:{form}}, {score.high:{form}}]" if has_interval else ""
    return Cell(f"{score.value:{form}}", interval, found.mark)


def _tables(table: PaperTable, title: str, titles: _Titles) -> Iterator[Table]:
    """Yield the table of systems, and then those that have a row for each language."""
    if columns := table.plain_columns:
        yield replace(_systems_table(table, columns, titles), title=title)
    for _, members in groupby(table.language_rows, lambda column: column.task):
        firsts = list(members)
        # A heading that is empty is in the title.
        name = task_title(firsts[0].task) if titles[firsts[0]].benchmark else title
        yield from _languages_table(table, firsts, name, titles).parts(_SCORES_BESIDE_A_LANGUAGE)


def _systems_table(table: PaperTable, columns: Sequence[Column], titles: _Titles) -> Table:
    headers, depth = [], max(sum(map(bool, titles[each][1:])) for each in columns)
    for top, *lower in (titles[each] for each in columns):
        # The benchmarks share the top line, and every other heading is as low as it can be.
        *rest, last = filter(None, lower)
        headers.append(Header(last, above=(top, *[""] * (depth - 1 - len(rest)), *rest)))
    rows = [
        [Cell(name, section=heading), *(_cell(cells.get(c), c, table) for c in columns)]
        for heading, systems in _sections(table).items()
        for name, cells in systems
        if not heading or cells.keys() & set(columns)
    ]
    return Table("", [["System", *headers], *rows])


def _languages_table(
    table: PaperTable, firsts: Sequence[Column], task: str, titles: _Titles
) -> Table:
    """Return one task's scores by language, with a column for each metric and system."""
    headers, columns, sources = [], [], []
    for first in firsts:
        langs, title = table.language_rows[first], titles[first]
        above = title.benchmark, title.part, title.metric, title.iteration
        for heading, systems in _sections(table).items():
            for name, cells in systems:
                if own := {lang: c for lang, c in langs.items() if c in cells}:
                    sources += [f"{heading}."] * bool(heading)
                    headers.append(Header(name, above=(*above, heading and "Published")))
                    columns.append({x: _cell(cells[c], c, table) for x, c in own.items()})
    rows = [
        [language_name(lang), *(column.get(lang, MISSING) for column in columns)]
        for lang in dict.fromkeys(lang for first in firsts for lang in table.language_rows[first])
    ]
    text = " ".join([f"{task}, by language.", *dict.fromkeys(sources)])
    return Table(text.removesuffix("."), [["Language", *headers], *rows])


def _captioned(table: PaperTable) -> Iterator[tuple[Table, str, str]]:
    """Yield each table to print, with its legend and its notes."""
    for n, part in enumerate(table.split()):
        named = titled(part) if n else ("Final scores" * bool(table.overview), headings(part))
        first, *rest = _tables(part, *named)
        yield first, legend(part), notes(part)
        yield from ((each, "", "") for each in rest)


def _markdown(table: PaperTable) -> str:
    return as_markdown(replace(x, notes=[" ".join(texts)]) for x, *texts in _captioned(table))


def _latex(table: PaperTable) -> str:
    results = (result for each in table.results.values() for result in each)
    comments = [
        *(f"{result.name}: {result.task.signature}" for result in results),
        *(f"Warning: {warning}" for warning in table.warnings),
    ]
    floats = (
        replace(each, title=". ".join(filter(None, [each.title, text])), notes=[under])
        for each, text, under in _captioned(table)
    )
    blocks: list[Block] = [*map(Footnote, comments), *floats]
    return as_latex(blocks, "tab:stepeval")


def _csv(table: PaperTable) -> str:
    """Numbers are not rounded. What the caption says is in columns of its own."""
    fields = ["value", *(["low", "high"] if table.intervals else []), "clips", "mark"]
    run_facts = "coverage", "failure_rate", "signature", "own_data", "rows", "total_rows"
    tasks = list(dict.fromkeys(column.task for column in table.columns if not column.reported))
    # The columns of each row, by its language and their names. Most tables have only "".
    lines = {"": {_key(column, column.part.lang): column for column in table.plain_columns}}
    for langs in table.language_rows.values():
        for lang, column in langs.items():
            lines.setdefault(lang, {})[_key(column, None)] = column
    keys = dict.fromkeys(key for columns in lines.values() for key in columns)

    chances = {
        f"{each.task} {each.part.name} chance": each.part.metric.chance
        for each in table.columns
        if each.part.metric.chance is not None
    }

    def score_cells(cells: _Scores, columns: Mapping[str, Column]) -> Iterator[Any]:
        for column in map(columns.get, keys):
            found = _cell_json(cells[column]) if column and column in cells else {}
            yield from map(found.get, fields)

    def run_cells(system: str) -> Iterator[Any]:
        for task in tasks:
            own = [result.task for result in table.results[task] if result.name == system]
            facts = (
                [
                    *(*clip_rates(each.outcomes).values(), str(each.signature), own_data(each)),
                    *(len(each.items), each.total_items),
                ]
                for each in own
            )
            yield from next(facts, [None] * len(run_facts))

    header = [
        *("system", "published", "lang"),
        *(f"{key} {field}".removesuffix(" value") for key in keys for field in fields),
        *(f"{task} {fact}" for task in tasks for fact in run_facts),
        *chances,
    ]
    rows = [
        [
            *(name, heading or None, lang or None),
            *score_cells(cells, columns),
            *run_cells("" if heading else name),
            *chances.values(),
        ]
        for heading, systems in _sections(table).items()
        for name, cells in systems
        for lang, columns in lines.items()
        if cells.keys() & set(columns.values()) or not (lang or heading)
    ]
    sheet: list[list[Any]] = [header, *rows]
    return as_csv(x if table.language_rows else [*x[:2], *x[3:]] for x in sheet)


def _key(column: Column, lang: str | None) -> str:
    part = column.part
    iteration = None if part.iteration is None else f"iter{part.iteration}"
    iteration = "final" if part.own_last else iteration
    source = None if column.source in ("judge", LM_EVAL) else column.source
    return " ".join(filter(None, [column.task, part.name, lang, iteration, source]))


def _cell_json(cell: MarkedScore) -> dict[str, Any]:
    # A published figure has no count of clips.
    return {**asdict(cell.score), "clips": cell.score.clips or None, "mark": cell.mark}


def table_document(table: PaperTable) -> dict[str, Any]:
    def listed(cells: _Scores) -> list[dict[str, Any] | None]:
        return [_cell_json(cells[column]) if column in cells else None for column in table.columns]

    def published(each: PublishedSystem) -> dict[str, Any]:
        marks = {key: getattr(each.row, key) for key in ("system", "source", "voices", "weights")}
        scorers = {"judge": each.judge, "recogniser": "+".join(each.recognisers) or None}
        return marks | scorers | {"cells": listed(each.cells)}

    return {
        "caption": caption(table),
        "columns": [
            {"task": each.task, "metric": each.part.name, "lang": each.part.lang}
            | {"iteration": each.part.iteration, "rows": each.rows, "source": each.source}
            | {"chance": each.part.metric.chance}
            for each in table.columns
        ],
        "systems": [{"system": x, "cells": listed(_own_cells(table, x))} for x in table.systems],
        "published": [published(each) for each in table.published],
        "runs": [result.document() for each in table.results.values() for result in each],
        "warnings": table.warnings,
    }
