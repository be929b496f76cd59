"""Runs with real clips for `stepeval listen make`, and scripted answers to its tests."""

import json
from pathlib import Path

from stepeval_ext.core.outcomes import Failure, Outcome, Verdict
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.listening.key import read_key
from tests.support.clips import write_clip
from tests.support.records import EMOTION, saved, stepeval, whole_task

FAILED, DOWN = Failure("system", "silent audio"), Failure("service", "the system was down")
EMOTIONS = ["happy", "sad", "angry", "surprised", "fear", "natural"]


def task_with_clips(system, items, heard=None, iteration=3, name=EMOTION, **options):
    """`heard` maps some ids to the judge's label, or to a failure. It hears the others right."""
    outcomes = []
    for item in items:
        verdict = (heard or {}).get(item.id, item.label)
        if isinstance(verdict, Failure):
            values = {"accuracy": 0.0} if verdict is FAILED else {}
            outcomes.append(Outcome(item.id, iteration, failure=verdict, values=values))
            continue
        path = Path(system, "clips", f"{item.id}.wav").absolute()
        clip = inspect_clip(write_clip(path, f"{verdict} {system} {item.id}"))
        verdicts = {"verdict": Verdict(verdict, verdict, "judge")}
        values = {"accuracy": 100.0 * (verdict == item.label)}
        outcomes.append(Outcome(item.id, iteration, clip, verdicts=verdicts, values=values))
    # With labels of its own, the task needs none of the benchmark's files.
    labels = EMOTIONS if name == EMOTION else sorted({item.label for item in items})
    setup = TaskSetup(options={"labels": labels}, settings={"judge": "gemini"})
    return whole_task(items, outcomes, name, signed={"prompt": UNKNOWN}, setup=setup, **options)


def run_with_clips(system, items, heard=None, **options):
    return saved(system, task_with_clips(system, items, heard, **options))


def make(*arguments, folder="test", checks=False):
    """Return the test's key, and what the command printed."""
    flags = ["-o", folder, "--json", *["--no-checks"] * (not checks)]
    printed = stepeval("listen", "make", *arguments, *flags)
    return read_key(Path(folder)), printed


def answer(key, folder="test", **listeners):
    """Save answers as the server does. A listener is a function of a trial, and passes checks."""
    rows = [
        {"listener": name, "trial": trial, "answer": given}
        for name, choose in listeners.items()
        for trial, given in [
            *((check.id, check.accepted[0]) for check in key.checks),
            *((trial.id, choose(trial)) for trial in key.trials),
        ]
    ]
    Path(folder, "answers.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def best(trial):
    return max(trial.values, key=trial.values.get)


def worst(trial):
    return min(trial.values, key=trial.values.get)
