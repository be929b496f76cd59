"""Reads the records, judged files and lm-eval results under a leaderboard's folder."""

import gc
import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath
from typing import Any

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, ItemSet
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.core.settings import DEFAULT_MIN_COVERAGE
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.rows import read_text
from stepeval_ext.report.leaderboard.validation import find_inconsistencies, verdict_metrics
from stepeval_ext.report.lm_eval_results import (
    ReportedColumn,
    ReportedScore,
    ResultsFile,
    read_results,
)
from stepeval_ext.report.names import names_by_path
from stepeval_ext.report.results import USUAL_PROTOCOLS, TaskResult
from stepeval_ext.report.runs import read_run
from stepeval_ext.report.task_info import TASK_INFO_NAME

JSON_NAME = "leaderboard.json"
_RESULTS_KEY = re.compile(r'"n-shot"\s*:')

ReportedScores = Mapping[ReportedColumn, Mapping[str, ReportedScore]]
"""Scores from lm-eval's results files, by column and then by the system's name."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One task of one run, or one language or label of it, reduced to what a ranking needs."""

    result: TaskResult
    file: str
    """Relative to the leaderboard's folder."""
    system_id: str
    """The same for all the runs of one system. Two systems with one name have different ids."""
    system_key: str
    """The same for the runs that may be of one system, if they agree on each task they share."""
    rows_digest: str | None
    """None for a judged JSONL, whose rows may lack fields."""
    checked_metrics: Sequence[str]
    """The metrics whose values were checked against the verdicts."""
    inconsistencies: Sequence[str]
    notes: Sequence[str]
    """Warnings about the clips, found before they were dropped to save memory."""
    task_rows: int
    """The number of rows in the data that it ran on, in all languages."""
    run_is_covered: bool
    """Whether the task's whole run has enough coverage."""
    lang: str | None = None
    """The language that its rows are restricted to, if any."""
    label: str | None = None
    """The label that its rows are restricted to, if any."""

    @property
    def created(self) -> datetime | None:
        """None for a judged JSONL, because its file's time is only that of the last copy."""
        created = self.result.run.record.created
        aware = created.replace(tzinfo=created.tzinfo or timezone.utc)
        return None if self.result.run.judged_file else aware

    @property
    def partial(self) -> bool:
        """Whether it may lack rows of its task, language or label."""
        return len(self.result.task.items) < self.result.task.total_items

    @property
    def age(self) -> tuple[float, str]:
        """A sort key that puts the newest first."""
        return -(self.created.timestamp() if self.created else 0), self.file


@dataclass(frozen=True)
class FolderContents:
    candidates: Sequence[Candidate]
    reported: ReportedScores
    skipped: Mapping[str, str]
    """For each file that could not be used, a message that says why."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records have no reference cycles, and the search for them slows the reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def read_folder(folder: Path, min_coverage: float | None = None) -> FolderContents:
    """Read the files one at a time. Paths in the result are relative, because it is published.

    Every run needs `min_coverage`. If that is None, it needs the default, or its own if higher.
    """
    candidates: list[Candidate] = []
    results_files: list[ResultsFile] = []
    skipped: dict[str, str] = {}
    shared: dict[Hashable, Any] = {}
    seen = set[str]()
    for path in _find_files(folder, skipped):
        file = path.relative_to(folder).as_posix()
        try:
            if (content := _file_digest(path)) in seen:
                continue
            text = "" if path.match("record_*.json") else read_text(path)
            if path.match("results_*.json") or _RESULTS_KEY.search(text):
                results_files.append(read_results(text, file))
            else:
                candidates += _read_candidates(path, file, min_coverage, shared)
            seen.add(content)
        except InputError as error:
            skipped[file] = str(error).replace(str(path), file)
    skipped = dict(sorted((skipped | _missing_records(results_files, candidates)).items()))
    named = _with_distinct_names(_joined_systems(candidates))
    return FolderContents(named, _reported_scores(results_files, named), skipped)


def _find_files(folder: Path, skipped: dict[str, str]) -> Iterator[Path]:
    """Yield the JSON and JSONL files in a fixed order, following links."""

    def skip_unreadable(error: OSError) -> None:
        name = Path(error.filename).relative_to(folder).as_posix()
        skipped[name] = f"Cannot read {name}: {error.strerror}."

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=skip_unreadable, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            ignored = name in (JSON_NAME, TASK_INFO_NAME) or name.startswith((".", "samples_"))
            if name.lower().endswith((".json", ".jsonl")) and not ignored:
                yield Path(parent, name)


def _file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():  # reading a pipe would block forever
        raise InputError(f"{path} is not an ordinary file.")
    return digest_bytes(read_bytes(path))


def _read_candidates(
    path: Path, file: str, min_coverage: float | None, shared: dict[Hashable, Any]
) -> Iterator[Candidate]:
    """Read a run, check each of its tasks, and keep only what a ranking needs."""
    run = read_run(path).with_min_coverage(min_coverage)
    record = run.record
    if not record.tasks:
        raise InputError(f"{file} is a run record with no task.")
    # Under another protocol, the same model counts as another system.
    protocols = sorted({task.signature.protocol for task in record.tasks} - {*USUAL_PROTOCOLS})
    system_id = digest(
        [record.system, file if run.judged_file else record.defining_arguments, protocols]
    )
    warnings = tuple(warning.replace(str(path), file) for warning in run.warnings)
    small_run = replace(run, record=replace(record, tasks=()), warnings=warnings)
    for task in record.tasks:
        lowest = DEFAULT_MIN_COVERAGE if min_coverage is None else min_coverage
        ranked = replace(task, min_coverage=max(lowest, task.min_coverage))
        items, rows_hash = _shared_rows(task.items, shared)
        problems = [] if run.judged_file else find_inconsistencies(record, task, rows_hash)
        small = replace(ranked, items=items, outcomes=_shared_outcomes(task.outcomes, shared))
        result = TaskResult(record.system, small_run, small)
        whole = Candidate(
            result,
            file,
            system_id,
            system_key=system_id if run.judged_file else record.system_key,
            rows_digest=None if run.judged_file else rows_hash,
            checked_metrics=[metric.name for metric in verdict_metrics(task)],
            inconsistencies=problems,
            # The tables show failures in a column.
            notes=[n.text for n in TaskResult("", run, task).notes() if n.name != "failures"],
            task_rows=task.total_items,
            run_is_covered="low coverage" not in dict(result.caveats()),
        )
        langs = [replace(part, lang=x) for x, part in _parts(whole, "lang", shared)]
        # A run of one language is listed under that language alone.
        for each in langs if len(langs) == 1 else [whole, *langs]:
            yield each
            yield from (replace(part, label=x) for x, part in _parts(each, "label", shared))


def _parts(
    run: Candidate, field: str, shared: dict[Hashable, Any]
) -> Iterator[tuple[str, Candidate]]:
    """Yield each language or label with the run's rows of it, if the task has several."""
    task = run.result.task
    values = sorted({getattr(item, field) for item in task.items} - {""})
    only_by_field = task.signature.row_filter.keys() == {field}
    filtered = run.partial and only_by_field and len(task.items) == task.filtered_items
    if run.inconsistencies or not (filtered or len(values) > 1):
        return
    for value in values:
        # `shared` holds the run's rows, so their identity is a key that lasts.
        if (key := (id(task.items), field, value)) not in shared:
            chosen = [item for item in task.items if getattr(item, field) == value]
            shared[key] = _shared_rows(chosen, shared)
        items, rows_hash = shared[key]
        ids = {item.id for item in items}
        outcomes = tuple(each for each in task.outcomes if each.item_id in ids)
        total = task.total_items if run.partial and not filtered else len(items)
        part = replace(task, items=items, outcomes=outcomes, total_items=total)
        result = replace(run.result, task=part)
        yield value, replace(run, result=result, rows_digest=run.rows_digest and rows_hash)


def _shared_rows(
    items: Sequence[Item], shared: dict[Hashable, Any]
) -> tuple[tuple[Item, ...], str]:
    """Return the rows and their hash. Runs with the same rows share a copy, which pairs fast."""
    rows_hash = ItemSet(items, ()).content_digest
    return shared.setdefault((rows_hash, *(item.id for item in items)), tuple(items)), rows_hash


def _shared_outcomes(
    outcomes: Sequence[Outcome], shared: dict[Hashable, Any]
) -> tuple[Outcome, ...]:
    """Drop clips and verdicts, and keep one copy in `shared` of what repeats, to save memory."""
    kept = []
    for each in outcomes:
        failure = each.failure and Failure(each.failure.fault, each.failure.cause)
        key = (each.item_id, each.iteration, failure, *each.values.items())
        if (small := shared.get(key)) is None:
            small = Outcome(each.item_id, each.iteration, failure=failure, values=each.values)
            shared[key] = small
        kept.append(small)
    return tuple(kept)


def _missing_records(
    results_files: Sequence[ResultsFile], candidates: Sequence[Candidate]
) -> dict[str, str]:
    """Return a message for each results file that names a record which is not in the folder."""
    file_names = {Path(candidate.file).name for candidate in candidates}
    # A record that was renamed is still found by its system.
    systems = {candidate.result.name for candidate in candidates}
    return {
        each.file: f"{each.file}: stepeval's tasks are ranked only from their record, and "
        f"{each.record} is missing or unreadable. Copy it here."
        for each in results_files
        if each.record and each.record not in file_names and systems.isdisjoint(each.names)
    }


def _joined_systems(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Give one id to a system's records, unless they run a task in two ways.

    A protocol is a setting of one task, so it must not divide a system's other tasks.
    """
    ways: dict[tuple[str, str], dict[str, object]] = {}
    for each in sorted(candidates, key=lambda each: each.age):
        task, arguments = each.result.task, each.result.run.record.defining_arguments
        own = ways.setdefault((each.system_key, each.system_id), {})
        own[task.name] = task.signature.protocol, arguments
    joined: dict[tuple[str, str], dict[str, object]] = {}
    ids = {}
    for (key, system), own in ways.items():
        fitting = (
            first
            for (other_key, first), theirs in joined.items()
            if other_key == key and all(theirs.get(task, way) == way for task, way in own.items())
        )
        ids[system] = next(fitting, system)
        joined.setdefault((key, ids[system]), {}).update(own)
    return [replace(each, system_id=ids[each.system_id]) for each in candidates]


def _with_distinct_names(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Tell systems with one name apart by path. Their arguments may be private."""
    oldest_first = sorted(candidates, key=lambda each: each.age, reverse=True)
    newest_runs = {each.system_id: each.result.run for each in oldest_first}
    names = dict(zip(newest_runs, names_by_path([*newest_runs.values()]), strict=True))
    return [replace(c, result=replace(c.result, name=names[c.system_id])) for c in candidates]


def _reported_scores(
    results_files: Sequence[ResultsFile], candidates: Sequence[Candidate]
) -> ReportedScores:
    """Choose each system's newest score on all the rows, or else its newest score."""
    recorded_tasks = {candidate.result.task.name for candidate in candidates}
    columns: dict[ReportedColumn, dict[str, ReportedScore]] = {}
    for results in sorted(results_files, key=lambda each: (-each.date, each.file)):
        system = _system_of(results, candidates)
        for score in results.scores:
            if score.column.task not in recorded_tasks:
                cells = columns.setdefault(score.column, {})
                if system not in cells or (cells[system].partial and not score.partial):
                    cells[system] = score
    return {column: columns[column] for column in sorted(columns, key=repr)}


def _system_of(results: ResultsFile, candidates: Sequence[Candidate]) -> str:
    """Return the name of the system that a results file belongs to, or else its model's name."""
    folder = PurePosixPath(results.file).parent
    same_folder = {c for c in candidates if PurePosixPath(c.file).parent == folder}
    same_name = {c for c in candidates if c.result.run.record.system in results.names}
    same_record = {c for c in candidates if PurePosixPath(c.file).name == results.record}
    strongest_first = [same_record & same_folder, same_record, same_name & same_folder, same_name]
    if folder.parts:  # the top folder may hold files from any system
        strongest_first.append(same_folder)
    for matches in strongest_first:
        if len(systems := {candidate.result.name for candidate in matches}) == 1:
            return systems.pop()
    return results.names[0]
