"""`stepeval rejudge`: the same clips under another judge, as new runs."""

from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import (
    IncludePathFlag,
    MetadataFlag,
    recorded_tasks,
    with_judge_flags,
)
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import warn, warn_once
from stepeval_ext.report.formats import as_terminal


@with_judge_flags
def rejudge(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="A record, a judged JSONL, or a folder of runs."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write in.")],
    again: Annotated[
        str | None,
        option("again", "Ask each run's own judge again. Give a name, such as today's date."),
    ] = None,
    last_iteration: Annotated[
        bool, option("last_iteration", "Judge only the last iteration of each task.")
    ] = False,
    skip_unusable: Annotated[
        bool, option("skip_unusable", "Leave out runs that cannot be judged, as without clips.")
    ] = False,
    include_path: IncludePathFlag = None,
    metadata: MetadataFlag = None,
    as_json: JsonFlag = False,
    **judge_flags: object,
) -> None:
    """Judge the stored clips of runs with another judge, and say how the scores moved.

    A folder stands for every run in it, and older runs are paid for too. The old runs stay as they
    are. Metrics that need no judge keep their values. A run that stopped early loses its decision,
    so run it again against the new baseline.
    """
    from stepeval_ext.rejudge import job, layout, render, run

    if again is not None and not again.strip():
        raise InputError("--again is empty. Give it a name, such as today's date.")
    tasks = recorded_tasks(judge_flags, metadata, include_path, same_judge=bool(again))
    chosen = job.RejudgeOptions(tasks, again, last_iteration)
    with warn_once():
        files = layout.find_layout(runs, output)
        result = run.rejudge(files, chosen, skip_unusable)
        report = render.Report.of(result, files.output, same_judge=bool(again))
        for warning in report.warnings():
            warn(warning)
    drift = f"the judge has drifted. Use {files.output} as the baseline."
    problem = drift if report.drifted else result.incomplete
    finish(report.document(), as_terminal(report.blocks()), as_json, problem)
