"""Writes runs to a file, with their audio and all that they used from the cache."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.record import RunRecord
from stepeval_ext.engine.cache.clips import ClipIndex, clip_path, system_folder
from stepeval_ext.engine.cache.runs import RunKeys, read_runs
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.cache_commands import archive
from stepeval_ext.engine.cache_commands.archive import ExportedRun, SystemFolder
from stepeval_ext.engine.generation.inputs import read_inputs
from stepeval_ext.io.audio_repair import MAX_BYTES
from stepeval_ext.io.console import (
    Advance,
    format_list,
    format_size,
    pluralize,
    printable,
    progress,
)
from stepeval_ext.io.files import open_atomically


@dataclass(frozen=True)
class ExportResult:
    audio_files: int
    verdicts: int
    missing: list[str]
    """Audio files that are absent, or have changed since the run."""


class RecordToExport(NamedTuple):
    record: RunRecord
    other_scores: dict[str, Any] | None


_README = """\
This file was written by `stepeval cache export`. It has the clips, verdicts and scores of:

{runs}

To use it, install stepeval and run:

  stepeval cache import {file}

That prints the command that makes the table of these runs, and for each run the command that
scores its clips again. They need no key and no copy of the system, and they cost nothing.
"""


def export_runs(
    runs: Mapping[str, Sequence[RecordToExport]], cache_dir: Path, output: Path
) -> ExportResult:
    """Write the runs, given by name. A run is one record, or several that hold its tasks."""
    records = [
        (number, record, other_scores, _used_keys(record, cache_dir))
        for number, run in enumerate(runs.values())
        for record, other_scores in run
    ]
    made = {sha256 for *_, keys in records for sha256 in keys.made_clips}
    outcomes = (o for _, record, *_ in records for task in record.tasks for o in task.outcomes)
    scored = {outcome.clip.sha256 for outcome in outcomes if outcome.clip}
    with (
        closing(Store(cache_dir)) as store,
        open_atomically(output) as file,
        ZipFile(file, "w") as zip_file,
        progress("Exporting", len(scored | made)) as advance,
    ):
        zip_file.writestr(archive.README, _readme(runs, output))
        audio, verdicts, sizes = _AudioWriter(zip_file, cache_dir, advance), set[str](), []
        add_audio = cache(audio.add)
        # An edit's key holds the hash of the clip before it, even if that one was not scored.
        for sha256 in sorted(made - scored):
            audio.add(clip_path(cache_dir, sha256), sha256)
        for position, (number, record, other_scores, keys) in enumerate(records):
            document = ExportedRun(
                record=archive.with_audio_paths(record, add_audio),
                keys=keys,
                folders=_system_folders(cache_dir, keys),
                answers=store.answer_rows(keys.answers),
                measurements={k: v for k in keys.measurements for v in store.measurements(k)},
                run=number,
                other_scores=other_scores,
            )
            verdicts.update(row.key for row in document.answers)
            sizes.append(len(data := document.model_dump_json().encode()))
            zip_file.writestr(archive.document_name(position), data, ZIP_DEFLATED)
        if audio.missing and output.exists():
            raise IncompleteError(
                f"{output} was left as it is, since a new export would lack "
                f"{pluralize(len(audio.missing), 'audio file')}: {format_list(audio.missing, 1)}. "
                "Restore them, as by importing that file, or give another name with -o."
            )
        _require_importable(sizes)
    return ExportResult(len(audio.names), len(verdicts), audio.missing)


def _used_keys(record: RunRecord, cache_dir: Path) -> RunKeys:
    if not (logged := read_runs(cache_dir, record.written)):
        raise InputError(
            f"The cache {cache_dir} has no log of this run of {record.system}: it used another "
            "cache_dir, was pruned, or is from an earlier stepeval. Give its --cache_dir. Or run "
            "its command again, which pays for nothing that is stored, and export the new record."
        )
    return logged[0][1]


def _readme(runs: Mapping[str, Sequence[RecordToExport]], output: Path) -> str:
    lines = (
        f"  {name}, on {', '.join(dict.fromkeys(t.name for r, _ in run for t in r.tasks))}"
        for name, run in runs.items()
    )
    return printable(_README.format(runs="\n".join(lines), file=shlex.quote(output.name)))


def _require_importable(sizes: Sequence[int]) -> None:
    if max(sizes) > archive.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"A run's record and verdicts take over {format_size(archive.MAX_DOCUMENT_BYTES)}, "
            "too much to import. Run each task on its own, and export those."
        )
    if sum(sizes) > (limit := archive.MAX_BYTES_OF_ALL_DOCUMENTS):
        raise InputError(
            f"The runs' records and verdicts take over {format_size(limit)}, too much to import. "
            "Export fewer runs in each file."
        )


class _AudioWriter:
    def __init__(self, zip_file: ZipFile, cache_dir: Path, advance: Advance) -> None:
        self._zip_file, self._cache_dir, self._advance = zip_file, cache_dir, advance
        self.names: set[str] = set()
        self.missing: list[str] = []

    def add(self, path: Path, sha256: str) -> Path:
        """Write the file, unless it is written already, and return its name in the zip file."""
        # The record's path is out of date if the cache has been moved.
        for place in [clip_path(self._cache_dir, sha256), path] if sha256 else [path]:
            if (data := _read_audio(place)) is not None and sha256 in ("", digest_bytes(data)):
                name = archive.member_name(sha256 or digest_bytes(data), place.suffix)
                if name not in self.names:
                    self.names.add(name)
                    self._zip_file.writestr(name, data)
                    if sha256:
                        self._advance("clips")
                return Path(name)
        self.missing.append(str(path))
        return Path(path.name)


def _read_audio(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_BYTES:
            return path.read_bytes()
    return None


def _system_folders(cache_dir: Path, keys: RunKeys) -> list[SystemFolder]:
    used = {pair for system in keys.systems for pair in system.clips.items()}
    folders = []
    for identity in dict.fromkeys(
        i for each in keys.systems for i in (*each.earlier, each.identity)
    ):
        folder = system_folder(cache_dir, identity)
        alias = folder.with_suffix(".alias")
        notes = (path for path in folder.glob("*") if re.match(archive.NOTE_NAME, path.name))
        entries = ClipIndex(cache_dir, identity).entries()
        folders.append(
            SystemFolder(
                identity=identity,
                alias=alias.read_text(encoding="ascii") if alias.is_file() else None,
                inputs=list(read_inputs(cache_dir, identity)),
                notes={path.name: path.read_text(encoding="utf-8") for path in notes},
                entries=[entry for entry in entries if (entry.key, entry.sha256) in used],
            )
        )
    return folders
