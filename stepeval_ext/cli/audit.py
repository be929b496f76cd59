"""`stepeval audit`, which measures how reliable a judge is."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.audit.findings import CHECKS
from stepeval_ext.cli.output import JsonFlag, TasksFlag, finish, option, split_list
from stepeval_ext.cli.settings import (
    IncludePathFlag,
    MetadataFlag,
    MinCoverageFlag,
    recorded_tasks,
    settings_from,
    with_judge_flags,
)
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.tasks import Task
from stepeval_ext.io.console import floor_percent, warn
from stepeval_ext.io.files import user_path
from stepeval_ext.judges import JUDGES, make_judge

_ASKED_AGAIN = 200


@with_judge_flags
def audit(
    file: Annotated[
        Path, typer.Argument(help="A CSV or JSONL file of clips, a RUN, or a listening test.")
    ],
    task: Annotated[str | None, typer.Argument(help="The same as --tasks.")] = None,
    task_names: TasksFlag = None,
    metric: Annotated[
        str | None, option("metric", "A judged metric. Default: the first, a headline if any.")
    ] = None,
    answers: Annotated[
        list[Path] | None, option("answers", "More answers to the listening test. May be repeated.")
    ] = None,
    against: Annotated[
        str | None, option("against", "Another judge: a judged JSONL, a RUN, or JUDGE[:MODEL].")
    ] = None,
    checks: Annotated[
        str | None, option("checks", f"Some of {','.join(CHECKS)}. Default: all that can run.")
    ] = None,
    limit: Annotated[int | None, option("limit", "The number of rows from each iteration.")] = None,
    sample: Annotated[
        int, option("sample", f"Clips to ask again and to alter. Default: {_ASKED_AGAIN}.")
    ] = _ASKED_AGAIN,
    iters: Annotated[str | None, option("iters", "Such as 0,3. Default: all.")] = None,
    prompt_file: Annotated[Path | None, option("prompt_file", "Default: the benchmark's.")] = None,
    min_coverage: MinCoverageFlag = None,
    allow_missing: Annotated[bool, option("allow_missing", "Leave absent clips out.")] = False,
    api_key: Annotated[
        str | None, option("api_key", "Default, and safer: the environment.")
    ] = None,
    include_path: IncludePathFlag = None,
    metadata: MetadataFlag = None,
    as_json: JsonFlag = False,
    **judge_flags: object,
) -> None:
    """Test a judge against people, itself and another judge, and probe it for bias."""
    from stepeval_ext.audit.inputs import AuditInput, read_input
    from stepeval_ext.audit.plan import AuditOptions, AuditPlan
    from stepeval_ext.audit.run import run_audit
    from stepeval_ext.audit.text import audit_text, left_out_lines
    from stepeval_ext.listening.rated import is_test

    for name, count in (("limit", limit), ("sample", sample)):
        if count is not None and count < 1:
            raise InputError(f"--{name} is {count}. Give 1 or more.")
    path = user_path(file)
    if answers and not is_test(path):
        raise InputError(f"--answers goes with a listening test, and {file} is none. Remove it.")
    if task and is_test(path) and user_path(task).is_file():
        answers, task = [Path(task), *(answers or ())], None  # as `listen score` takes them
    flags = {"min_coverage": min_coverage, "allow_missing": allow_missing, **judge_flags}
    tasks = recorded_tasks(flags, metadata, include_path)
    settings, against_file = tasks.settings, _against_file(against)
    other_judge = None if against_file else against
    options = AuditOptions(
        checks=None if checks is None else _checks(checks, against),
        against_file=against_file,
        iterations=settings_from(iters=iters).iters,
        limit=limit,
        asked_again=sample,
    )
    is_named = {"judge", "judge_model"} & settings.model_fields_set
    own_judge = recorded_tasks(flags, metadata, include_path, same_judge=True)
    given = AuditInput(
        path=path,
        tasks=tasks,
        with_own_judge=None if is_named else own_judge,
        task_names=split_list(task) + split_list(task_names),
        metric=metric,
        answers=answers or (),
        prompt_file=prompt_file,
    )
    any_task = Task.of_scorecard("", settings, Scorecard((), (), ""))
    plans = [
        AuditPlan(audited, _judges(audited.task, other_judge, api_key), options)
        for audited in read_input(given, lambda: _judges(any_task, other_judge, api_key))
    ]
    found, stop = run_audit(plans, options, settings)

    for line in left_out_lines(found):
        warn(line)
    reasons = [f"The audit stopped, {stop}."] if stop else []
    if is_low := found.coverage < settings.min_coverage:
        reasons.append(
            f"A part of the audit has only {floor_percent(found.coverage)}% of its verdicts, under "
            f"--min_coverage {settings.min_coverage:g}. Fix the causes above, or run the same "
            "command again to ask only for what is missing."
        )
    failed = is_low or (stop and stop.always_fails)
    finish(found.document(), audit_text(found), as_json, " ".join(reasons) if failed else None)


def _against_file(given: str | None) -> Path | None:
    if not given or given.partition(":")[0].lower() in JUDGES:
        return None
    if not (path := user_path(given)).exists():
        raise InputError(
            f"--against is '{given}', which is neither a file nor a judge. Check the path, or "
            f"write JUDGE or JUDGE:MODEL, where JUDGE is one of {', '.join(JUDGES)}."
        )
    return path


def _judges(task: Task, against: str | None, key: str | None) -> list[Judge]:
    """Return the judge under audit, then any other. Both get the task's own options."""
    settings, judge = task.settings, make_judge(task.judge_settings, key)
    if judge is None:
        raise InputError("The judge is set to skip, which leaves nothing to audit. Give --judge.")
    if not against:
        return [judge]
    name, _, model = against.partition(":")
    # An address and a key belong to one service, and must not reach another.
    same = name.lower() == settings.judge
    changes: dict[str, object] = {
        "judge": name.lower(),
        "judge_model": model or None,
        "judge_alias_of": None,
        "judge_adapter": None,
        "judge_base_url": settings.judge_base_url if same else None,
        "judge_options": {},
        "thinking_level": None,
    }
    other_settings = replace(task, settings=settings.model_copy(update=changes)).judge_settings
    other = make_judge(other_settings, key if same else None)
    if other is None or other.identity == judge.identity:
        raise InputError(f"--against {against} is the judge under audit. Name another model.")
    return [judge, other]


def _checks(given: str, against: str | None) -> list[str]:
    names = [name.strip() for name in re.split(r"[,:]", given.lower())]
    for name in names:
        if name not in CHECKS:
            raise InputError(f"--checks has the unknown check '{name}'. {suggest(name, CHECKS)}")
    return [*names, "other"] if against else names
