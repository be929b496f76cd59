"""`stepeval listen make`: draw a sample from one or two runs, and write its blind site."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stepeval_ext.cli.output import JsonFlag, TasksFlag, finish, option, split_list
from stepeval_ext.cli.settings import (
    CacheDirFlag,
    IncludePathFlag,
    MetadataFlag,
    RunsMinCoverageFlag,
    checked_min_coverage,
    recorded_tasks,
    settings_from,
)
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.files import user_path
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.io.rows import read_text
from stepeval_ext.listening.key import SITE_FOLDER, Key, Kind
from stepeval_ext.report.formats import Block, Table, as_terminal
from stepeval_ext.report.runs import read_run

if TYPE_CHECKING:
    from stepeval_ext.listening.workload import Workload

_MAX_CONSENT_CHARACTERS = 20_000


def make(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN [RUN]", help="A record, a run's folder, or a judged JSONL."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The test's folder.")],
    kind: Annotated[
        Kind, typer.Option(help="label (the judge's question), ab (a preference) or mos.")
    ] = "label",
    clips: Annotated[int, typer.Option(min=1, help="The number of trials in all.")] = 200,
    aspect: Annotated[
        str | None, option("aspect", "For mos and ab: quality, naturalness, musicality and others.")
    ] = None,
    metric: Annotated[
        str | None, option("metric", "For label: the metric to ask for. Default: the headline.")
    ] = None,
    tasks: TasksFlag = None,
    iteration: Annotated[int | None, option("iter", "The iteration. Default: the last.")] = None,
    listeners_per_trial: Annotated[
        int, option("listeners_per_trial", "How many should hear each trial. Default: 3.")
    ] = 3,
    seed: Annotated[int, typer.Option(help="The same seed draws the same rows.")] = 0,
    consent: Annotated[
        Path | None, option("consent", "A file with the text that listeners must agree to.")
    ] = None,
    no_checks: Annotated[bool, option("no_checks", "No headphone or attention checks.")] = False,
    include_path: IncludePathFlag = None,
    metadata: MetadataFlag = None,
    data_dir: Annotated[Path | None, option("data_dir", "The run's data, if it has moved.")] = None,
    cache_dir: CacheDirFlag = None,
    min_coverage: RunsMinCoverageFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw a random sample of clips, and write a site on which people rate them blind."""
    from stepeval_ext.listening.make import Design, build_key, require_no_answers, write_test

    if len(runs) > 2 or (kind == "ab" and len(runs) < 2):
        wanted = "two runs" if kind == "ab" else "one run or two"
        raise InputError(f"--kind {kind} takes {wanted}, and got {len(runs)}. Give {wanted}.")
    if metric and kind != "label":
        raise InputError(f"--metric is for --kind label. For {kind}, give --aspect.")
    if listeners_per_trial < 1:
        raise InputError(f"--listeners_per_trial is {listeners_per_trial}. Give 1 or more.")
    design = Design(
        kind=kind,
        clips=clips,
        seed=seed,
        aspect=_aspect(kind, aspect),
        metric=metric,
        tasks=split_list(tasks),
        iteration=iteration,
        answers_per_trial=listeners_per_trial,
        checks=not no_checks,
    )
    folder, consent_text = user_path(output), _consent(consent) if consent else None
    require_no_answers(folder)
    cache = settings_from(cache_dir=cache_dir).cache_dir
    minimum = checked_min_coverage(min_coverage)
    loaded = [
        replace(run, record=find_moved_audio(run.record, run.path, cache))
        for run in (read_run(path).with_min_coverage(minimum) for path in runs)
    ]
    if len(loaded) == 2 and loaded[0].path.samefile(loaded[1].path):
        raise InputError(f"{loaded[0].path} is given twice. Give it once, or give another run.")
    flags = {"cache_dir": cache, "data_dir": data_dir}
    key, workload = build_key(loaded, design, partial(_scorecard, flags, metadata, include_path))
    document = _document(write_test(key, folder, consent_text, design.checks), workload, folder)
    finish(document, as_terminal(_blocks(document)), as_json, incomplete=None)


def _aspect(kind: Kind, given: str | None) -> str:
    from stepeval_ext.listening.prompts import aspects

    if kind == "label":
        if given:
            raise InputError("--aspect is for a rating or a preference. Add --kind mos, or ab.")
        return ""
    aspect = (given or aspects(kind)[0]).lower()
    if aspect not in aspects(kind):
        raise InputError(f"--aspect is '{given}'. {suggest(aspect, aspects(kind))}")
    return aspect


def _consent(path: Path) -> str:
    text = read_text(user_path(path)).strip()
    if not 0 < len(text) <= _MAX_CONSENT_CHARACTERS or "\0" in text:
        raise InputError(
            f"{path} is not a consent text. Give --consent a plain text file of up to "
            f"{_MAX_CONSENT_CHARACTERS:,} characters."
        )
    return text


def _scorecard(
    flags: Mapping[str, object],
    metadata: Sequence[str] | None,
    include_path: Sequence[Path] | None,
    task: TaskRecord,
) -> Scorecard:
    """Return all the task's criteria, since listeners may stand in for a judge that was skipped."""
    return recorded_tasks(flags, metadata, include_path).build_whole(task).scorecard


def _document(key: Key, workload: "Workload", folder: Path) -> dict[str, Any]:
    from stepeval_ext.listening.sample import expected_margin

    tasks = []
    for task in key.tasks:
        trials = [trial for trial in key.trials if trial.task == task.name]
        listeners = sum(workload.listeners[lang] for lang in {trial.lang for trial in trials})
        heard_by = max(1, min(listeners, len(trials) * key.answers_per_trial))
        tasks.append(
            {
                "task": task.name,
                "metric": task.metric.name,
                "rows": len(task.items),
                "drawn": len(task.drawn),
                "trials": len(trials),
                "expected_margin": expected_margin(task, key.answers_per_trial, heard_by),
            }
        )
    return {
        "folder": str(folder),
        "site": str(folder / SITE_FOLDER),
        "kind": key.kind,
        "seed": key.seed,
        "systems": key.systems,
        "trials": len(key.trials),
        "checks": len(key.checks),
        "answers_per_trial": key.answers_per_trial,
        "trials_per_listener": key.trials_per_listener,
        "listeners": sum(workload.listeners.values()),
        "listeners_by_language": workload.listeners,
        "minutes_per_listener": workload.minutes,
        "tasks": tasks,
    }


def _blocks(test: dict[str, Any]) -> Iterator[Block]:
    rows = [["task", "metric", "rows", "drawn", "trials", "expected 95% interval"]]
    for task in test["tasks"]:
        margin, counts = task["expected_margin"], (task[n] for n in ("rows", "drawn", "trials"))
        decimals = 1 - math.floor(math.log10(margin)) if margin < 10 else 0
        rows.append([task["task"], task["metric"], *map("{:,}".format, counts)])
        rows[-1].append(f"±{margin:.{decimals}f}")
    yield Table(f"A listening test of {' and '.join(test['systems'])}: {test['kind']}", rows)
    by_lang = [f"{n:,} for {lang or 'any'}" for lang, n in test["listeners_by_language"].items()]
    yield (
        f"For {pluralize(test['answers_per_trial'], 'answer')} to each of "
        f"{pluralize(test['trials'], 'trial')}, it needs {pluralize(test['listeners'], 'listener')}"
        f" (by language: {', '.join(by_lang)}). Each hears up to {test['trials_per_listener']:,}, "
        f"in about {pluralize(test['minutes_per_listener'], 'minute')}."
        + " Invite more, since some will fail the checks."
        * bool(test["checks"])
    )
    folder = shlex.quote(test["folder"])
    yield (
        f"Listeners may see only {test['site']}. Put that on a web host, or run `stepeval listen "
        f"serve {folder}`. Then run `stepeval listen score {folder}`."
    )
