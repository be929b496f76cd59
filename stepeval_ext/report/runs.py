"""Reads the RUN argument of a command: a record, a folder of records, or a judged JSONL."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.io.console import notice
from stepeval_ext.io.files import user_path
from stepeval_ext.io.records import damaged_record_error, read_record
from stepeval_ext.io.rows import read_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.record import (
    file_warnings,
    prompts_by_id,
    task_record,
)
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import read_judged

# Matched on the text, so that a large record is parsed only once and a truncated one is recognized.
_RECORD_KEY = re.compile(r'"(system_arguments|total_items)"\s*:|\A\s*\{\s*"format"\s*:\s*\d')
_LM_EVAL_KEY = re.compile(r'"(n-shot|doc_hash)"\s*:')


@dataclass(frozen=True)
class Run:
    path: Path
    """The file that was read."""
    record: RunRecord
    warnings: tuple[str, ...] = ()
    """Why a judged JSONL's scores may mislead. Show them beside the scores."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """A judged JSONL's prompt hashes by item id. Its signature has none for the whole task."""
    judged_file: bool = False
    """Whether `record` was built from a judged JSONL, not written by a run."""

    def with_min_coverage(self, minimum: float | None) -> "Run":
        """Return the run with `minimum` in place of each task's own. None changes nothing."""
        if minimum is None:
            return self
        tasks = tuple(replace(task, min_coverage=minimum) for task in self.record.tasks)
        return replace(self, record=replace(self.record, tasks=tasks))


def read_run(given: Path) -> Run:
    """Read a record, a judged JSONL, or the newest record in a folder."""
    path = user_path(given)
    if path.is_dir():
        # Use the time in the name, because copying a file changes its modification time.
        newest = max(path.rglob("record_*.json"), key=lambda file: file.name, default=None)
        if newest is None:
            raise InputError(
                f"{path} holds no record_*.json file. Give the --output_path of a run, or name "
                "a judged JSONL file."
            )
        notice(f"reading {newest}, the newest record in {path}")
        path = newest
    named_record = path.match("record_*.json")
    text = "" if named_record else read_text(path)
    if _LM_EVAL_KEY.search(text):
        raise InputError(
            f"{path} is one of lm-eval's own files. Give the run's record_*.json, or its folder."
        )
    if not (named_record or _RECORD_KEY.search(text)):
        return _read_judged_run(path)
    record = read_record(path)
    names = [task.name for task in record.tasks]
    for task in record.tasks:
        if defect := "two entries" if names.count(task.name) > 1 else _find_defect(task):
            raise damaged_record_error(path, f"{task.name} has {defect}")
    return Run(path, record)


def _read_judged_run(path: Path) -> Run:
    judged = read_judged(path)
    record = RunRecord(
        created=datetime.fromtimestamp(path.stat().st_mtime, timezone.utc),
        system=path.stem,
        system_arguments={},
        trial=False,
        stopped=None,
        spending=Spending(usd=None),
        tasks=(task_record(judged),),
    )
    warnings = tuple(file_warnings(judged, path))
    return Run(path, record, warnings, prompts_by_id(judged), judged_file=True)


def _find_defect(task: TaskRecord) -> str | None:
    """Name a defect that would make a recomputed score wrong. No run writes any of these."""
    ids = {item.id for item in task.items}
    clips = {(outcome.item_id, outcome.iteration) for outcome in task.outcomes}
    groups = {name for metric in task.metrics for name in metric.averaged_over}
    if not clips:
        return "no outcomes"
    if len(ids) < len(task.items) or len(clips) < len(task.outcomes):
        return "a row twice"
    if not {item_id for item_id, _ in clips} <= ids:
        return "an outcome without its item"
    if not all(math.isfinite(v) for outcome in task.outcomes for v in outcome.values.values()):
        return "a value that is not a number"
    if not groups <= {each.name for each in fields(Item)}:
        return "a metric averaged over something that its items lack"
    return None
