"""Run records built directly, and the `stepeval` command run inside the test's process."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item, ItemSet
from stepeval_ext.core.outcomes import Failure, Metric, Outcome
from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.core.signature import Signature
from stepeval_ext.io.records import write_record
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY

EMOTION = "step_audio_edit_emotion"
MODEL = "gemini-3.8-flash"
WER = Metric("wer", higher_is_better=False, low=0, high=None, failure_value=100, options=("asr",))
_OUTAGE = Failure("service", "server error")


def grid(texts=10, speakers=2, labels=("happy", "sad"), langs=("en", "zh")):
    """Items in the benchmark's shape: the speakers of a language share each label's texts."""
    return [
        Item(f"{label}-{lang}{s}-{n}", f"{lang} {label} text {n}", lang, f"{lang}{s}", label)
        for n in range(texts)
        for lang in langs
        for label in labels
        for s in range(speakers)
    ]


def task_of(items, values, name=EMOTION, metric=ACCURACY, more=None, scored=True, **signed):
    """`values` has one for each item, or maps iterations to such lists. None is an outage.

    `more` maps metrics that are not the headline to their values. `signed` are signature parts.
    """
    by_iteration = values if isinstance(values, dict) else {3: values}
    more = more or {}
    outcomes = tuple(
        Outcome(item.id, iteration, failure=_OUTAGE)
        if value is None
        else Outcome(
            item.id,
            iteration,
            values={metric.name: float(value)} | {m.name: v[n] for m, v in more.items()},
        )
        for iteration, column in by_iteration.items()
        for n, (item, value) in enumerate(zip(items, column, strict=True))
    )
    return task_from(items, outcomes, name, (metric, *more), signed, scored)


def task_from(
    items, outcomes, name="emotion", metrics=(ACCURACY,), signed=None, scored=True, **changes
):
    """`signed` are parts of the signature, and `changes` fields of the task's record."""
    signature = Signature(
        task=name,
        trial=False,
        task_version="1",
        data="d" * 64,
        prompt="e" * 64,
        judge=f"gemini:{MODEL}",
        answered_by=(MODEL,),
        rows=digest(sorted(item.id for item in items)),
        row_count=len(items),
        protocol="iterative",
        voices="unknown",
        last_iteration=iterations_of(outcomes)[-1],
        stepeval="0.1.0",
    )
    task = TaskRecord(
        name=name,
        signature=replace(signature, **(signed or {})),
        judged=True,
        coverage=coverage(outcomes),
        min_coverage=98,
        metrics=tuple(metrics),
        headline=(metrics[0].name,),
        judged_metrics=(metrics[0].name,),
        scores=score_all(metrics, items, outcomes) if scored else {},
        total_items=len(items),
        items=tuple(items),
        outcomes=tuple(outcomes),
    )
    return replace(task, **changes)


def whole_task(items, outcomes, name=EMOTION, metrics=(ACCURACY,), signed=None, **changes):
    """Signed as a run signs it, with the hash of its own rows and the models that answered."""
    models = {verdict.model for outcome in outcomes for verdict in outcome.verdicts.values()}
    true = {"data": ItemSet(items, ()).content_digest, "answered_by": tuple(sorted(models))}
    return task_from(items, outcomes, name, metrics, true | (signed or {}), **changes)


def record_of(system, *tasks, **changes):
    record = RunRecord(
        created=datetime(2026, 1, 2, 3, 4, tzinfo=timezone.utc),
        system=system,
        system_arguments={},
        trial=any(task.signature.trial for task in tasks),
        stopped=None,
        spending=Spending(answers=sum(len(task.outcomes) for task in tasks), usd=1.25),
        tasks=tasks,
    )
    return replace(record, **changes)


def run_of(system, *tasks):
    return StoredRun(Path(f"{system}.json"), record_of(system, *tasks))


def result_of(system, task):
    return TaskResult(system, run_of(system, task), task)


def saved(system, *tasks, folder=None, **changes):
    """The path of the record, written in a folder that is by default named after the system."""
    return write_record(record_of(system, *tasks, **changes), Path(folder or system))


@dataclass
class Printed:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def stepeval(*arguments, status=0):
    """The command's own entry point, without the second that a new process takes."""
    from stepeval_ext.cli.main import main

    out, err, exited = StringIO(), StringIO(), None
    argv = ["stepeval", *map(str, arguments)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            exited = stop.code or 0
    assert exited == status, f"{out.getvalue()}\n{err.getvalue()}"
    return Printed(out.getvalue(), err.getvalue())
