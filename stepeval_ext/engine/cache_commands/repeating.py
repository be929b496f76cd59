"""The `lm_eval` command that scores an imported run again, with no copy of its system."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.core.settings import ROW_FILTERS, suite_fields
from stepeval_ext.core.setup import JUDGE_SETTINGS, TASK_SETTINGS, without_addresses
from stepeval_ext.io.files import encode_jsonl, write_atomically
from stepeval_ext.services.user_class import may_run_code
from stepeval_ext.systems.files_manifest import MADE_BY

# With a suite's own settings, these decide a score. The others are about the author's machine.
_SCORING_SETTINGS = (*TASK_SETTINGS, *JUDGE_SETTINGS, *ROW_FILTERS, "min_coverage", "iters", "seed")
_PROVENANCE = ("protocol", "voices", "profile", "weights", "seed")
_ASK = "ASK_THE_AUTHOR"


def prepare_repeat(name: str, records: Mapping[Path, RunRecord], cache_dir: Path) -> str | None:
    """Write a manifest of the run's clips, and return the command. None if it has no real score."""
    *_, path = records
    latest = {task.name: task for record in records.values() for task in record.tasks}
    tasks = [task for task in latest.values() if task.judged and not task.signature.trial]
    if not tasks:
        return None
    manifest = cache_dir / "imported" / path.parent.name / "clips.jsonl"
    rows = (row for n, task in enumerate(tasks) for row in _rows(task, manifest.parent / str(n)))
    write_atomically(manifest, encode_jsonl(rows))

    own = {task.name: _settings(task) for task in tasks}
    first = own[tasks[0].name]
    metadata = {k: v for k, v in first.items() if all(each.get(k) == v for each in own.values())}
    metadata |= {
        f"{t}.{k}": v for t, each in own.items() for k, v in each.items() if k not in metadata
    }
    metadata |= {"cache_dir": str(cache_dir), "budget_usd": 0}
    flags = {
        "--tasks": ",".join(own),
        "--model_args": json.dumps({"system": "files", "path": str(manifest), "name": name}),
        "--metadata": json.dumps(metadata),
    }
    return shlex.join(["lm_eval", *(word for flag in flags.items() for word in flag)])


def _rows(task: TaskRecord, folder: Path) -> Iterator[dict[str, Any]]:
    """Yield a row for each clip. One that the system failed on is an empty file, so fails again."""
    made = {name: value for name in _PROVENANCE if (value := getattr(task.signature, name))}
    for n, outcome in enumerate(task.outcomes):
        file = outcome.clip.path if outcome.clip else folder / f"failed-{n}.wav"
        if not outcome.clip and outcome.system_failed:
            write_atomically(file, b"")
        row = {"task": task.name, "id": outcome.item_id, "iter": outcome.iteration}
        yield {**row, "audio_path": str(file), **made, MADE_BY: "import"}


def _settings(task: TaskRecord) -> dict[str, Any]:
    """The record is someone else's, so the command takes no address and no code from it."""
    settings = {
        name: _ASK if may_run_code(name, value) else value
        for name, value in without_addresses(task.setup.settings).items()
        if (name in _SCORING_SETTINGS or suite_fields(name)) and value not in ([], {})
    }
    if not os.path.isdir(str(settings.get("data_dir"))):  # noqa: PTH112 (it accepts any text)
        settings.pop("data_dir", None)
    if task.setup.settings.get("judge_base_url"):  # a record has only its hash
        settings["judge_base_url"] = _ASK
    unmade = any(not (outcome.clip or outcome.system_failed) for outcome in task.outcomes)
    if unmade or len(task.items) < (task.filtered_items or task.total_items):
        settings["only_present"] = True
    return settings
