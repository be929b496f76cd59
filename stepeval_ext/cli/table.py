"""`stepeval table`: one table for a paper."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.listen_score import ListenersFlag
from stepeval_ext.cli.output import JsonFlag, TasksFlag, finish, option, split_list
from stepeval_ext.cli.settings import RunsMinCoverageFlag, checked_min_coverage
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import warn
from stepeval_ext.report.listeners import too_much_unanswered
from stepeval_ext.report.paper_table.build import TableOptions, build_table
from stepeval_ext.report.paper_table.render import table_document, writer_for
from stepeval_ext.report.runs import read_run


def table(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Records, their folders, or judged JSONL files."),
    ],
    style: Annotated[str | None, option("format", "markdown (the default), latex or csv.")] = None,
    paper: Annotated[bool, option("paper", "Add the published scores.")] = False,
    tasks: TasksFlag = None,
    metrics: Annotated[str, option("metrics", "As accuracy,wer. Default: the headline.")] = "",
    langs: Annotated[str, option("langs", "As en,zh,all, where all is all the rows.")] = "",
    iters: Annotated[str, option("iters", "As 0,3 or 0,last; all gives each one.")] = "",
    name: Annotated[list[str] | None, option("name", "A row's name. Once for each RUN.")] = None,
    no_intervals: Annotated[bool, option("no_intervals", "Leave out the intervals.")] = False,
    listeners: ListenersFlag = None,
    min_coverage: RunsMinCoverageFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Print one table for a paper, with a row for each system."""
    from stepeval_ext.listening.matching import listened_to

    if style and as_json:
        raise InputError("Give --format or --json, not both.")
    write, minimum = writer_for(style or "markdown"), checked_min_coverage(min_coverage)
    options = TableOptions(
        tasks=split_list(tasks),
        metrics=split_list(metrics),
        langs=split_list(langs),
        iters=split_list(iters),
        names=name or (),
        paper=paper,
        intervals=not no_intervals,
    )
    loaded = [read_run(path).with_min_coverage(minimum) for path in runs]
    listened = listened_to(loaded, listeners or ())
    built = build_table(loaded, options, listened.tasks)
    built = replace(built, warnings=[*built.warnings, *listened.warnings])
    for warning in built.warnings:
        warn(warning)
    gaps = [
        f"{result.name} on {task}: {caveat.text}"
        for task, results in built.results.items()
        for result in results
        for caveat in result.caveats()
        if caveat.name in ("low coverage", "no scores")
    ]
    remedy = "Run it again, or accept a low coverage with --min_coverage."
    unanswered = too_much_unanswered([text for each in built.listened for text in each.problems])
    incomplete = " ".join(filter(None, [*gaps, remedy * bool(gaps), unanswered])) or None
    finish(table_document(built), write(built), as_json, incomplete)
