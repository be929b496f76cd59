"""`stepeval compare`: systems side by side, with paired differences."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from stepeval_ext.cli.output import JsonFlag, TasksFlag, finish, option, split_list
from stepeval_ext.cli.settings import (
    RunsMinCoverageFlag,
    checked_min_coverage,
    settings_from,
    with_judge_flags,
)
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.console import warn
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.report.compare import comparison, render
from stepeval_ext.report.formats import Block, as_csv, as_markdown, as_terminal
from stepeval_ext.report.latex import as_latex
from stepeval_ext.report.published import published_for, why_no_published
from stepeval_ext.report.runs import StoredRun, choose_tasks, read_run

_DOCUMENT_FORMATS = {"markdown": as_markdown, "latex": as_latex}
_FORMATS = ("terminal", "csv", *_DOCUMENT_FORMATS)
_PAIRS = 200  # as in `listen make`, so that both draw the same rows


@with_judge_flags
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN RUN...", help="Records, their folders, or judged JSONL files."),
    ],
    style: Annotated[str | None, option("format", "markdown, csv or latex.")] = None,
    paper: Annotated[bool, option("paper", "Add the published scores.")] = False,
    task_names: TasksFlag = None,
    min_coverage: RunsMinCoverageFlag = None,
    head_to_head: Annotated[
        bool, option("head_to_head", "Have a judge choose between two runs' clips. It is paid.")
    ] = False,
    clips: Annotated[
        int | None, option("clips", f"The number of pairs in all. Default: {_PAIRS}.")
    ] = None,
    seed: Annotated[int | None, option("seed", "The same seed draws the same rows.")] = None,
    iteration: Annotated[int | None, option("iter", "The iteration. Default: the last.")] = None,
    as_json: JsonFlag = False,
    **judge_flags: object,
) -> None:
    """Put runs side by side, and test their differences.

    With --head_to_head, a judge hears the two runs' clips of each drawn row, in both orders. The
    rows are those of `listen make --kind ab`. The flags after --head_to_head go with it.
    """
    if len(runs) < 2:
        raise InputError("Give two runs or more: stepeval compare RUN RUN")
    if style and as_json:
        raise InputError("Give --format or --json, not both.")
    style = (style or "terminal").lower()
    if style not in _FORMATS:
        remedy = "Give --json instead." if style == "json" else suggest(style, _FORMATS)
        raise InputError(f"Unknown --format '{style}'. {remedy}")
    minimum = checked_min_coverage(min_coverage)
    loaded = [read_run(path).with_min_coverage(minimum) for path in runs]
    drawing = {"clips": clips, "seed": seed, "iter": iteration}
    names = split_list(task_names)
    if head_to_head:
        if len(runs) > 2 or paper:
            raise InputError("--head_to_head takes two runs, and no --paper. Remove the rest.")
        _head_to_head(
            loaded,
            {**drawing, "tasks": names},
            {**judge_flags, "min_coverage": minimum},
            style,
            as_json,
        )
        return
    for name in (name for name, value in (drawing | judge_flags).items() if value is not None):
        raise InputError(f"--{name} goes with --head_to_head. Add that, or remove it.")
    known = list(dict.fromkeys(task.name for run in loaded for task in run.record.tasks))
    chosen = choose_tasks(names, known, "the runs")
    by_task = comparison.comparable_results([run.only(chosen) for run in loaded])
    tasks, warnings = comparison.compare_tasks(by_task), comparison.all_warnings(by_task)
    for warning in warnings:
        warn(warning)
    for task in tasks:
        if paper and not published_for(task.name):
            warn(why_no_published(task.name))

    blocks = render.comparison_blocks(tasks, paper)
    text = _as_text(style, blocks, render.comparison_rows(tasks, paper), warnings)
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


def _head_to_head(
    runs: Sequence[StoredRun],
    drawing: Mapping[str, Any],
    flags: Mapping[str, object],
    style: str,
    as_json: bool,
) -> None:
    from stepeval_ext.head_to_head import render
    from stepeval_ext.head_to_head.run import judge_pairs
    from stepeval_ext.listening.make import Design

    if runs[0].path.samefile(runs[1].path):
        raise InputError(f"{runs[0].path} is given twice. Give two runs.")
    settings = settings_from(**flags)
    runs = [replace(r, record=find_moved_audio(r.record, r.path, settings.cache_dir)) for r in runs]
    design = Design(
        kind="ab",
        clips=_PAIRS if drawing["clips"] is None else drawing["clips"],
        seed=drawing["seed"] or 0,
        aspect="overall",
        metric=None,
        tasks=drawing["tasks"],
        iteration=drawing["iter"],
    )
    found = judge_pairs(runs, design, settings)
    text = _as_text(style, render.blocks(found), render.csv_rows(found), found.warnings)
    finish(found.model_dump(mode="json"), text, as_json, found.incomplete)


def _as_text(
    style: str, blocks: Iterable[Block], rows: Iterable[Sequence[Any]], warnings: Sequence[str]
) -> str:
    if style in _DOCUMENT_FORMATS:
        # These formats are saved and shared, so they need the warnings too.
        return _DOCUMENT_FORMATS[style]([*blocks, *(f"Warning: {w}" for w in warnings)])
    return as_csv(rows) if style == "csv" else as_terminal(blocks)
