"""`stepeval rejudge`: the same clips under another judge, as new runs."""

import json
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import with_judge_flags
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys
from stepeval_ext.core.settings import SettingsSource
from stepeval_ext.io.console import warn, warn_once
from stepeval_ext.io.files import user_path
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
    include_path: Annotated[
        list[Path] | None, option("include_path", "A folder with task files of your own.")
    ] = None,
    metadata: Annotated[
        list[str] | None, option("metadata", "Other settings: NAME=VALUE or JSON. May be repeated.")
    ] = None,
    as_json: JsonFlag = False,
    **judge_flags: object,
) -> None:
    """Judge the stored clips of runs with another judge, and say how the scores moved."""
    from stepeval_ext.harness.definition import TaskDefinition
    from stepeval_ext.harness.task_files import TaskIndex
    from stepeval_ext.tools.rejudge import layout, options, render, run

    index = TaskIndex(map(user_path, include_path or ()))

    @cache
    def find_task(name: str) -> TaskDefinition:
        if name not in index.files:
            raise InputError(
                f"The task {name} is not installed. Give the folder of its YAML file as "
                "--include_path."
            )
        return TaskDefinition.from_file(index.files[name])

    flags = {name: value for name, value in judge_flags.items() if value is not None}
    given = [SettingsSource("the command line", flags), _metadata(metadata or [])]
    chosen = options.Options(given, index.files, find_task, again, last_iteration)
    with warn_once():
        files = layout.find_layout(runs, output)
        result = run.rejudge(files, chosen, skip_unusable)
        report = render.Report.of(result, files.output, same_judge=bool(again))
        for warning in report.warnings():
            warn(warning)
    drift = f"the judge has drifted. Use {files.output} as the baseline."
    problem = drift if report.drifted else result.incomplete
    finish(report.document(), as_terminal(report.blocks()), as_json, problem)


def _metadata(arguments: list[str]) -> SettingsSource:
    values: dict[str, Any] = {}
    for text in arguments:
        name, equals, value = text.partition("=")
        try:
            values |= (
                json.loads(text) if text.lstrip().startswith("{") or not equals else {name: value}
            )
        except (ValueError, TypeError, RecursionError):
            raise InputError("--metadata takes NAME=VALUE, or a JSON object.") from None
    refuse_keys(values, "--metadata")
    return SettingsSource("--metadata", values)
