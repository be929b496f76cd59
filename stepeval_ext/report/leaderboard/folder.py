"""Everything under a leaderboard's folder, read one file at a time."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.rows import read_text
from stepeval_ext.report.leaderboard.candidates import Candidate, Shelf
from stepeval_ext.report.leaderboard.results_files import ResultsFile, read_results
from stepeval_ext.report.runs import read_run

JSON_NAME = "leaderboard.json"
_RESULTS_KEY = re.compile(r'"n-shot"\s*:')


@dataclass(frozen=True)
class Skipped:
    file: str
    message: str


@dataclass(frozen=True)
class Contents:
    candidates: list[Candidate] = field(default_factory=list)
    results: list[ResultsFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def read_folder(folder: Path) -> Contents:
    """Paths in the result are relative to the folder, since the result is published."""
    contents, shelf, seen = Contents(), Shelf(), set[str]()
    for path in _files(folder, contents.skipped):
        file = path.relative_to(folder).as_posix()
        try:
            if (content := _digest_of(path)) in seen:
                continue
            text = "" if path.match("record_*.json") else read_text(path)
            if path.match("results_*.json") or _RESULTS_KEY.search(text):
                contents.results.append(read_results(text, file))
            else:
                run = read_run(path)
                if not run.record.tasks:
                    raise InputError(f"{file} is a run record with no task.")
                doubts = tuple(doubt.replace(str(path), file) for doubt in run.doubts)
                contents.candidates.extend(shelf.candidates(replace(run, doubts=doubts), file))
                del run  # or two whole records are held at once
            seen.add(content)
        except InputError as error:
            contents.skipped.append(Skipped(file, str(error).replace(str(path), file)))
    here = {Path(candidate.file).name for candidate in contents.candidates}
    contents.skipped.extend(
        Skipped(
            results.file,
            f"{results.file}: stepeval's tasks are ranked only from their record, and "
            f"{results.record} is missing or unreadable. Copy it here.",
        )
        for results in contents.results
        if results.record and results.record not in here and not _renamed(results, contents)
    )
    return contents


def _renamed(results: ResultsFile, contents: Contents) -> bool:
    """Whether a record that was given another name holds this run."""
    return any(each.entry.name in results.names for each in contents.candidates)


def _digest_of(path: Path) -> str:
    if path.exists() and not path.is_file():  # a pipe would be waited on for ever
        raise InputError(f"{path} is not an ordinary file.")
    try:
        return digest_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _files(folder: Path, skipped: list[Skipped]) -> Iterator[Path]:
    """In a fixed order, through links, and without hidden files or an earlier leaderboard's."""

    def unreadable(error: OSError) -> None:
        name = Path(error.filename).relative_to(folder).as_posix()
        skipped.append(Skipped(name, f"Cannot read {name}: {error.strerror}."))

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            idle = name == JSON_NAME or name.startswith((".", "samples_"))
            if name.lower().endswith((".json", ".jsonl")) and not idle:
                yield Path(parent, name)
