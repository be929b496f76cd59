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
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import DEFAULT_MIN_COVERAGE
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.rows import read_text
from stepeval_ext.report.leaderboard.lm_eval_results import (
    ReportedColumn,
    ReportedScore,
    ResultsFile,
    read_results,
)
from stepeval_ext.report.leaderboard.task_info import TASK_INFO_NAME
from stepeval_ext.report.leaderboard.validation import find_inconsistencies
from stepeval_ext.report.names import defining_arguments, names_by_path
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.runs import read_run
from stepeval_ext.suites.step_audio_edit.scoring import possible_criteria

JSON_NAME = "leaderboard.json"
_RESULTS_KEY = re.compile(r'"n-shot"\s*:')
# Under any other protocol, the same model counts as another system.
_DEFAULT_PROTOCOLS = frozenset({"iterative", "none"})

ReportedScores = Mapping[ReportedColumn, Mapping[str, ReportedScore]]
"""Scores from lm-eval's results files, by column and then by the system's name."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One task of one run, or one language of it, reduced to what a ranking needs."""

    result: TaskResult
    file: str
    """Relative to the leaderboard's folder."""
    system_id: str
    """The same for all the runs of one system. Two systems with one name have different ids."""
    rows_digest: str | None
    """None for a judged JSONL, whose rows may lack fields."""
    recomputed_metric: str | None
    """The metric whose values were recomputed from the verdicts, if any."""
    inconsistencies: Sequence[str]
    notes: Sequence[str]
    """Warnings about the clips, found before they were dropped to save memory."""
    task_rows: int
    """The number of rows in the data that it ran on, in all languages."""
    lang: str | None = None
    """The language that its rows are restricted to, if any."""

    @property
    def created(self) -> datetime | None:
        """None for a judged JSONL, because its file's time is only that of the last copy."""
        created = self.result.run.record.created
        aware = created.replace(tzinfo=created.tzinfo or timezone.utc)
        return None if self.result.run.judged_file else aware

    @property
    def source(self) -> tuple[str, str]:
        """Its file and its task, which its languages share."""
        return self.file, self.result.task.name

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
    candidates = _with_distinct_names(candidates)
    return FolderContents(candidates, _reported_scores(results_files, candidates), skipped)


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
    run = read_run(path)
    record = run.record
    if not record.tasks:
        raise InputError(f"{file} is a run record with no task.")
    arguments = defining_arguments(record)
    protocols = sorted({task.signature.protocol for task in record.tasks} - _DEFAULT_PROTOCOLS)
    system_id = digest([record.system, file if run.judged_file else arguments, protocols])
    warnings = tuple(warning.replace(str(path), file) for warning in run.warnings)
    small_run = replace(run, record=replace(record, tasks=()), warnings=warnings)
    for task in record.tasks:
        criteria = possible_criteria(task)
        own_minimum = max(DEFAULT_MIN_COVERAGE, task.min_coverage)
        ranked = replace(task, min_coverage=own_minimum if min_coverage is None else min_coverage)
        items, rows_hash = _shared_rows(task.items, shared)
        problems = (
            [] if run.judged_file else find_inconsistencies(record, task, rows_hash, criteria)
        )
        small = replace(ranked, items=items, outcomes=_shared_outcomes(task.outcomes, shared))
        whole = Candidate(
            TaskResult(record.system, small_run, small),
            file,
            system_id,
            rows_digest=None if run.judged_file else rows_hash,
            recomputed_metric=criteria[0].metrics[0].name if criteria else None,
            inconsistencies=problems,
            # The tables show failures in a column.
            notes=[n.text for n in TaskResult("", run, task).notes() if n.name != "failures"],
            task_rows=task.total_items,
        )
        langs = [] if problems else _whole_languages(task)
        if len(langs) != 1:  # a run of one language is listed under that language alone
            yield whole
        yield from (_one_language(whole, lang, shared) for lang in langs)


def _whole_languages(task: TaskRecord) -> list[str]:
    """Return the languages of which the run has every row, if the task has more than one."""
    langs = sorted({item.lang for item in task.items} - {""})
    if len(task.items) == task.total_items:
        return langs if len(langs) > 1 else []
    only_by_lang = task.signature.row_filter.keys() == {"lang"}
    return langs if only_by_lang and len(task.items) == task.filtered_items else []


def _one_language(whole: Candidate, lang: str, shared: dict[Hashable, Any]) -> Candidate:
    task = whole.result.task
    # `shared` holds the whole task's rows, so their identity is a key that lasts.
    if (key := (id(task.items), lang)) not in shared:
        shared[key] = _shared_rows([item for item in task.items if item.lang == lang], shared)
    items, rows_hash = shared[key]
    ids = {item.id for item in items}
    outcomes = tuple(each for each in task.outcomes if each.item_id in ids)
    part = replace(task, items=items, outcomes=outcomes, total_items=len(items))
    result = replace(whole.result, task=part)
    return replace(whole, result=result, rows_digest=whole.rows_digest and rows_hash, lang=lang)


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
