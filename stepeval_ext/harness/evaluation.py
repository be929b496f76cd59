"""A call of lm-eval's `evaluate` that has our tasks: joins the model, tasks and engine."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.fetching import fetch_for
from stepeval_ext.harness import patches
from stepeval_ext.harness.command import wrong_model
from stepeval_ext.harness.configuration import task_settings
from stepeval_ext.harness.launch import Estimated, Fetched
from stepeval_ext.harness.model import StepevalModel
from stepeval_ext.harness.task import FILTER, AudioTask
from stepeval_ext.io.console import notice, warn
from stepeval_ext.report.summary import display_name, run_summary, run_warnings

Results = dict[str, Any]


def evaluate_with_our_tasks(
    proceed: Callable[..., Results], given: Mapping[str, Any], tasks: list[Any]
) -> Results:
    lm = given["lm"]
    if isinstance(lm, CachingLM):
        notice("--use_cache is not used: it cannot tell systems apart. The store does its job.")
        lm = lm.lm
    if not isinstance(lm, StepevalModel):
        raise wrong_model(type(lm).__name__)
    others = [task.task_name for task in tasks if not isinstance(task, AudioTask)]
    _check_row_choice(given.get("limit"), given.get("samples"), [t.task_name for t in tasks])
    tasks = [task for task in tasks if isinstance(task, AudioTask)]

    if command := patches.current_command.get():
        command.began = True
    # With no system, a dry run is of the real rows and judge, for clips yet to be made.
    dry_run = patches.dry_run.get()
    trial = lm.system.trial and not dry_run
    settings = task_settings(tasks, lm, trial, shared=bool(others))
    prepared = [task.prepare(s, trial) for task, s in zip(tasks, settings, strict=True)]
    if others and dry_run != "estimate":
        lm.text_model(others[0])  # before anything is made or paid
    if dry_run == "fetch":
        raise Fetched([*fetch_for(lm.system, prepared), *(f"{n} and its model" for n in others)])
    output = command.output if command else None
    predict_only = all(task.predict_only for task in tasks)
    with closing(Evaluation(lm.system, prepared, output, predict_only)) as invocation:
        run = _Run(invocation, tasks, predict_only)
        idle, lm.ours = lm.ours, ({task.task_name for task in tasks}, run.respond)
        for task in tasks:
            task.judged = partial(run.task_record, task.task_name)
        # Neither needs other tasks' answers, and each shard would work them out again.
        alone = (
            {"task_dict": _only(given["task_dict"], tasks)} if dry_run or invocation.shard else {}
        )
        try:
            results = proceed(lm=lm, **(alone if others else {}))
        finally:
            lm.ours = idle
            for task in tasks:
                task.judged = None
    _complete(results, *run.judged)
    if command:
        command.summary = run_summary(*run.judged)
    return results


def _only(loaded: Mapping[str, Any], tasks: Sequence[AudioTask]) -> dict[str, Any]:
    """What `TaskManager.load` gave, for these tasks alone."""
    return {**loaded, "tasks": {task.task_name: task for task in tasks}, "groups": {}}


def _check_row_choice(limit: float | None, samples: object, tasks: Sequence[str]) -> None:
    """lm-eval would pass over these slips, and every row would be paid for."""
    if limit is not None and limit <= 0:
        raise InputError(f"--limit is {limit:g}. Give a number above 0, or leave it out.")
    if not isinstance(samples, Mapping | None):
        raise InputError(
            f'--samples must be JSON, or a file of it, such as {{"{tasks[0]}": [0, 5]}}.'
        )
    for name in (samples or {}).keys() - set(tasks):
        raise InputError(
            f"--samples names '{name}', which is not a task of this run. {suggest(name, tasks)}"
        )


class _Run:
    def __init__(
        self, invocation: Evaluation, tasks: Sequence[AudioTask], predict_only: bool
    ) -> None:
        self._invocation = invocation
        self._predict_only = predict_only
        self._tasks = {task.task_name: task for task in tasks}

    def respond(self, requests: Sequence[Instance]) -> list[str]:
        """For each row, its clips as JSON. lm-eval sends the rows of all tasks at once."""
        chosen: dict[str, list[Item]] = {}
        for request in requests:
            item = self._tasks[request.task_name].items[request.doc["id"]]
            chosen.setdefault(request.task_name, []).append(item)
        if patches.dry_run.get():
            raise Estimated(*self._invocation.estimate(chosen))
        clips: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for name, takes in self._invocation.make_clips(chosen).items():
            for take in takes:
                kind = "clip" if isinstance(take.clip, Clip) else "failure"
                entry = {"iteration": take.iteration, kind: asdict(take.clip)}
                clips[name, take.item.id].append(entry)
        return [
            json.dumps(clips[request.task_name, request.doc["id"]], ensure_ascii=False, default=str)
            for request in requests
        ]

    @cached_property
    def judged(self) -> tuple[RunRecord, Path]:
        record, path = self._invocation.judge()
        stop = self._invocation.stop
        # After a wrong key, a list of every clip that it cost would only bury the one message.
        if not (stop and stop.bad_input):
            for warning in run_warnings(record):
                warn(warning)
        self._invocation.require_success(record, path)
        if stop:
            warn(f"the run stopped, {stop}. Run the same command again for the rest.")
        if shard := self._invocation.shard:
            notice(f"shard {shard} is made. After the last, run without shard= to score the whole.")
        for task in record.tasks:
            if not (task.judged or self._predict_only or shard):
                notice(f"{task.name} has no scores: judge=skip, and all its metrics need a judge.")
        return record, path

    def task_record(self, name: str) -> TaskRecord:
        return next(task for task in self.judged[0].tasks if task.name == name)


def _complete(results: Results, record: RunRecord, path: Path) -> None:
    """Add what lm-eval cannot work out: clustered errors, the signatures and the record's path."""
    for task in record.tasks:
        row = results["results"][task.name]
        if record.trial:
            row["alias"] = display_name(task)
        row["sample_len"] = results["n-samples"][task.name]["effective"] = len(task.items)
        for name, score in task.scores.items():
            row[f"{name}_stderr,{FILTER}"] = "N/A" if score.stderr is None else score.stderr
    results["stepeval"] = {
        "trial": record.trial,
        "signatures": {task.name: str(task.signature) for task in record.tasks},
        "record": str(path),
    }
