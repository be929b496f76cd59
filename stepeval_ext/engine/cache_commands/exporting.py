"""Writes one run to a file, with its audio and all that it used from the cache."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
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
from stepeval_ext.io.console import Advance, format_list, pluralize, progress
from stepeval_ext.io.files import open_atomically


@dataclass(frozen=True)
class ExportResult:
    audio_files: int
    verdicts: int
    missing: list[str]
    """Audio files that are absent, or have changed since the run."""


def export_run(record: RunRecord, cache_dir: Path, output: Path) -> ExportResult:
    if not (logged := read_runs(cache_dir, record.written)):
        raise InputError(
            f"The cache {cache_dir} has no log of this run: it used another cache_dir, was pruned, "
            "or is from an earlier stepeval. Give its --cache_dir. Or run its command again, which "
            "pays for nothing that is stored, and export the new record."
        )
    keys = logged[0][1]
    with closing(Store(cache_dir)) as store:
        answers = store.answer_rows(keys.answers)
        measurements = {
            key: value for key in keys.measurements for value in store.measurements(key)
        }
    scored = {o.clip.sha256 for task in record.tasks for o in task.outcomes if o.clip}
    with (
        open_atomically(output) as file,
        ZipFile(file, "w") as zip_file,
        progress("Exporting", len(scored | keys.made_clips)) as advance,
    ):
        audio = _AudioWriter(zip_file, cache_dir, advance)
        # An edit's key holds the hash of the clip before it, even if that one was not scored.
        for sha256 in sorted(keys.made_clips - scored):
            audio.add(clip_path(cache_dir, sha256), sha256)
        document = ExportedRun(
            record=archive.with_audio_paths(record, cache(audio.add)),
            keys=keys,
            folders=_system_folders(cache_dir, keys),
            answers=answers,
            measurements=measurements,
        ).model_dump_json()
        if audio.missing and output.exists():
            raise IncompleteError(
                f"{output} was left as it is, since a new export would lack "
                f"{pluralize(len(audio.missing), 'audio file')}: {format_list(audio.missing, 1)}. "
                "Restore them, as by importing that file, or give another name with -o."
            )
        if len(data := document.encode()) > archive.MAX_DOCUMENT_BYTES:
            raise InputError(
                f"The run's record and verdicts take over {archive.MAX_DOCUMENT_BYTES // 10**6} "
                "MB, too much to import. Run each task on its own, and export those."
            )
        zip_file.writestr(archive.DOCUMENT, data, ZIP_DEFLATED)
    return ExportResult(len(audio.names), len({row.key for row in answers}), audio.missing)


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
