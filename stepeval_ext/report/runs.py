"""Reads the RUN argument of a command: a record, a folder of records, or a judged JSONL."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item
from stepeval_ext.core.judging import Usage
from stepeval_ext.core.plugins import load_plugin
from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.files import user_path
from stepeval_ext.io.records import damaged_record_error, read_record, task_names
from stepeval_ext.io.rows import finite_number, read_text

# Matched on the text, so that a large record is parsed only once and a truncated one is recognized.
_RECORD_KEY = re.compile(r'"(system_arguments|total_items)"\s*:|\A\s*\{\s*"format"\s*:\s*\d')
_LM_EVAL_KEY = re.compile(r'"(n-shot|doc_hash)"\s*:')


@dataclass(frozen=True)
class StoredRun:
    path: Path
    """The file that was read."""
    record: RunRecord
    warnings: tuple[str, ...] = ()
    """Why a judged JSONL's scores may mislead. Show them beside the scores."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """A judged JSONL's prompt hashes by item id. Its signature has none for the whole task."""
    judged_file: bool = False
    """Whether `record` was built from a judged JSONL, not written by a run."""

    kept_percent: float | None = None
    """How much a judged JSONL has left of its rows, if it seems to have lost too many."""
    sources: "Mapping[str, StoredRun]" = field(default_factory=dict)
    """The whole record that each task comes from, if `record` was put together from several."""

    def source(self, task: str) -> "StoredRun":
        return self.sources.get(task, self)

    @property
    def parts(self) -> "list[StoredRun]":
        """The whole records that it was read from, the newest first."""
        return list({each.path: each for each in self.sources.values()}.values()) or [self]

    def with_tasks(self, tasks: Iterable[TaskRecord]) -> "StoredRun":
        return replace(self, record=replace(self.record, tasks=tuple(tasks)))

    def only(self, names: Collection[str]) -> "StoredRun":
        return self.with_tasks(task for task in self.record.tasks if task.name in names)

    def with_min_coverage(self, minimum: float | None) -> "StoredRun":
        """Return the run with `minimum` in place of each task's own. None changes nothing."""
        if minimum is None:
            return self
        run = self.with_tasks(replace(task, min_coverage=minimum) for task in self.record.tasks)
        return replace(run, kept_percent=None) if (self.kept_percent or 0) >= minimum else run


def read_run(given: Path) -> StoredRun:
    """Read a record, a judged JSONL, or a folder's newest record of each task."""
    path = user_path(given)
    return _read_folder(path) if path.is_dir() else _read_file(path)


def choose_tasks(given: Iterable[str], tasks: Sequence[str], owner: str) -> list[str]:
    """Return the tasks that `--tasks` names, in its order, or all if it names none.

    A name is a task's, or the start of several, as `seed_tts`, or the end of one, as `emotion`.
    It may also be the start and the last word of several, as `step_audio_edit_crossed`.
    """
    chosen = []
    for name in given:
        word = name.lower()
        start, _, last = map(re.escape, word.rpartition("_"))
        group = [t for t in tasks if re.fullmatch(f"{start}_?{last}_.+|{start}_.+_{last}", t, re.I)]
        ending = [task for task in tasks if f"_{task.lower()}".endswith(f"_{word}")]
        if name not in tasks and not group and len(ending) != 1:
            remedy = f"Choose from: {', '.join(ending)}." if ending else suggest(name, tasks)
            raise InputError(f"No single task of {owner} is '{name}'. {remedy}")
        chosen += [name] if name in tasks else ending if len(ending) == 1 else group
    return list(dict.fromkeys(chosen or tasks))


def _newest_first(folder: Path) -> list[Path]:
    # Use the time in the name, because copying a file changes its modification time.
    files = sorted(folder.rglob("record_*.json"), key=lambda file: file.name, reverse=True)
    if not files:
        raise InputError(
            f"{folder} holds no record_*.json file. Give the --output_path of a run, or name a "
            "judged JSONL file."
        )
    return files


def _read_folder(folder: Path) -> StoredRun:
    """Read the newest record, and add its system's other tasks from the older ones."""
    first, *older = _newest_first(folder)
    notice(f"reading {first}, the newest record in {folder}")
    newest = _read_file(first)
    parts, others = [newest], set[str]()
    sources = {task.name: newest for task in newest.record.tasks}
    for path in older:
        try:
            if task_names(path) <= sources.keys():  # much faster than reading it whole
                continue
            run = _read_file(path)
        except InputError as error:
            # Go no further, or an even older record would pass for the newest of its task.
            warn(f"{error} It and all older records are left out.")
            break
        tasks = [task for task in run.record.tasks if task.name not in sources]
        if run.record.system_key != newest.record.system_key:
            others.update(task.name for task in tasks)
            continue
        notice(f"reading {path} too, for {', '.join(task.name for task in tasks)}")
        parts.insert(0, run.with_tasks(tasks))
        sources |= {task.name: run for task in tasks}
    if left_out := sorted(others - sources.keys()):
        warn(
            f"{folder} has {', '.join(left_out)} only from another system than its newest record, "
            "or from other --model_args. To use those records too, name them."
        )
    if len(parts) == 1:
        return newest
    records = [part.record for part in parts]
    record = replace(
        newest.record,
        stopped=next((each.stopped for each in records if each.stopped), None),
        spending=_total([each.spending for each in records]),
        tasks=tuple(task for each in records for task in each.tasks),
    )
    return replace(newest, record=record, sources=sources)


def _total(spent: Sequence[Spending]) -> Spending:
    known = [each.usd for each in spent if each.usd is not None]
    return Spending(
        answers=sum(each.answers for each in spent),
        reused=sum(each.reused for each in spent),
        usage=sum((each.usage for each in spent), Usage()),
        usd=sum(known) if len(known) == len(spent) else None,
        clips_made=sum(each.clips_made for each in spent),
        unpriced_characters=sum(each.unpriced_characters for each in spent),
    )


def _read_file(path: Path) -> StoredRun:
    named_record = path.match("record_*.json")
    text = "" if named_record else read_text(path)
    if _LM_EVAL_KEY.search(text):
        raise InputError(
            f"{path} is one of lm-eval's own files. Give the run's record_*.json, or its folder."
        )
    if not (named_record or _RECORD_KEY.search(text)):
        run: StoredRun = judged_file_function("read")(path)
        return run
    record = read_record(path)
    names = [task.name for task in record.tasks]
    for task in record.tasks:
        if defect := "two entries" if names.count(task.name) > 1 else _find_defect(task):
            raise damaged_record_error(path, f"{task.name} has {defect}")
    return StoredRun(path, record)


def judged_file_function(name: str) -> Any:
    """Return `read` or `writer`, from the suite whose benchmark defines the judged JSONL file."""
    return load_plugin(entry_points(group="stepeval.judged_files")[name])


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
    for key in {metric.weighted_by for metric in task.metrics} - {""}:
        fields_of = [*(i.details for i in task.items), *(o.measurements for o in task.outcomes)]
        if not all((finite_number(each.get(key, 1)) or 0) > 0 for each in fields_of):
            return f"a row whose '{key}' is not a number above 0"
    return None
