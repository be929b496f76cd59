"""Folders of runs for the leaderboard, signed as real runs are."""

import json
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.outcomes import Outcome
from tests.support.records import EMOTION, WER, grid, saved, stepeval, whole_task
from tests.support.report_pages import outcome_of

ITEMS = grid(texts=25, speakers=1)
"""100 rows, each with a text of its own, so that a score is the number of rows that are right."""


def judged(right, items=ITEMS, iterations=(3,), failed=None, **changes):
    """The first `right` rows are right. `failed` maps (row, iteration) to a failure."""
    outcomes = [
        outcome_of(item, i, (failed or {}).get((n, i), item.label if n < right else "angry"))
        for i in iterations
        for n, item in enumerate(items)
    ]
    return whole_task(items, outcomes, **changes)


def transcribed(wer, metric=WER, items=ITEMS, **changes):
    """A task of a suite that the leaderboard does not know."""
    outcomes = [Outcome(i.id, None, values={"wer": wer + n % 2}) for n, i in enumerate(items)]
    return whole_task(items, outcomes, "words", [metric], **changes)


def add_run(system, *tasks, day=1, folder=None, **changes):
    created = datetime(2026, 3, day, tzinfo=timezone.utc)
    return saved(system, *tasks, folder=Path("runs", folder or system), created=created, **changes)


def reported(path, model, tasks, rows=500, **more):
    """lm-eval's results file, with the keys that it writes. `tasks` maps names to their scores."""
    document = {
        "results": {
            task: {"alias": task}
            | {f"{metric},none": value for metric, value in scores.items()}
            | {f"{metric}_stderr,none": "N/A" for metric in scores}
            for task, scores in tasks.items()
        },
        "versions": dict.fromkeys(tasks, 1.0),
        "n-shot": dict.fromkeys(tasks, 0),
        "higher_is_better": {task: {m: m != "wer" for m in tasks[task]} for task in tasks},
        "n-samples": {task: {"original": 500, "effective": rows} for task in tasks},
        "config": {"model": "hf", "model_args": {"pretrained": model}},
        "model_name": model,
        "date": 1.0,
    }
    file = Path("runs", path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document | more, indent=2), encoding="utf-8")


def board(*options):
    return stepeval("leaderboard", "runs", "-o", "site", "--json", *options).json


def declare(**fields):
    """The flags that make `ITEMS` the emotion task's own data."""
    own = {"rows": len(ITEMS), "data": judged(0).signature.data}
    Path("info.json").write_text(json.dumps({EMOTION: own | fields}))
    return "--task_info", "info.json"


def others(document):
    return [(each["system"], *each["reasons"]) for each in document["other_runs"]]


def main_ranks(document):
    rankings = [*document["rankings"], *document["language_rankings"]]
    return [[s["system"] for s in each["systems"]] for each in rankings if each["main"]]


def ranks(document):
    return [[(s["rank"], s["system"]) for s in each["systems"]] for each in document["rankings"]]


def apart(document):
    return [(each["system"], *each["reasons"]) for each in document["unranked"]]
