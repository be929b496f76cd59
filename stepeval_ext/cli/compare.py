"""`stepeval compare`: systems side by side, with paired differences."""

from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import RunsMinCoverageFlag, checked_min_coverage
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.console import warn
from stepeval_ext.report.compare import comparison, render
from stepeval_ext.report.formats import as_csv, as_markdown, as_terminal
from stepeval_ext.report.latex import as_latex
from stepeval_ext.report.published import published_for
from stepeval_ext.report.runs import read_run

_DOCUMENT_FORMATS = {"markdown": as_markdown, "latex": as_latex}
_FORMATS = ("terminal", "csv", *_DOCUMENT_FORMATS)


def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN RUN...", help="Records, their folders, or judged JSONL files."),
    ],
    style: Annotated[str | None, option("format", "markdown, csv or latex.")] = None,
    paper: Annotated[bool, option("paper", "Add the published scores.")] = False,
    min_coverage: RunsMinCoverageFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Put runs side by side, and test their differences."""
    if len(runs) < 2:
        raise InputError("Give two runs or more: stepeval compare RUN RUN")
    if style and as_json:
        raise InputError("Give --format or --json, not both.")
    style = (style or "terminal").lower()
    if style not in _FORMATS:
        remedy = "Give --json instead." if style == "json" else suggest(style, _FORMATS)
        raise InputError(f"Unknown --format '{style}'. {remedy}")
    minimum = checked_min_coverage(min_coverage)
    by_task = comparison.comparable_results([read_run(p).with_min_coverage(minimum) for p in runs])
    tasks, warnings = comparison.compare_tasks(by_task), comparison.all_warnings(by_task)
    for warning in warnings:
        warn(warning)
    for task in tasks:
        if paper and not published_for(task.name):
            warn(f"--paper has no published scores for {task.name}.")

    blocks = render.comparison_blocks(tasks, paper)
    if style in _DOCUMENT_FORMATS:
        # These formats are saved and shared, so they need the warnings too.
        text = _DOCUMENT_FORMATS[style]([*blocks, *(f"Warning: {w}" for w in warnings)])
    elif style == "csv":
        text = as_csv(render.comparison_rows(tasks, paper))
    else:
        text = as_terminal(blocks)
    low = [
        f"{result.name} on {task.name}: {caveat.text}"
        for task in tasks
        for result in task.results
        for caveat in result.caveats()
        if caveat.name == "low coverage"
    ]
    remedy = "Run it again to get the missing verdicts, or accept the gap with --min_coverage."
    document = render.comparison_document(tasks, paper) | {"warnings": warnings}
    finish(document, text, as_json, incomplete=" ".join([*low, remedy]) if low else None)
