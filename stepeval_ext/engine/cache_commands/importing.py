"""Adds exported runs to a cache, and replaces nothing that the cache has.

No name in the file is used as a path. Each path is built here, from a hash or a fixed name.
"""

import json
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.record import FORMAT as RECORD_FORMAT
from stepeval_ext.core.record import RunRecord
from stepeval_ext.engine.cache.clips import ClipIndex, add_clip, clip_folder, system_folder
from stepeval_ext.engine.cache.runs import LoggedRun, log_run
from stepeval_ext.engine.cache.store import Store, require_cache_dir
from stepeval_ext.engine.cache_commands import archive
from stepeval_ext.engine.cache_commands.archive import ExportedRun, SystemFolder
from stepeval_ext.engine.generation.inputs import read_inputs
from stepeval_ext.io.audio_repair import MAX_BYTES
from stepeval_ext.io.console import format_list, format_size, progress
from stepeval_ext.io.files import TIME_IN_NAME, write_atomically
from stepeval_ext.io.records import first_problem, write_record

_MAX_MEMBERS = 500_000
# Each value takes far more memory than its text. A real document has over 12 bytes for each.
_FEW_VALUES, _BYTES_PER_VALUE = 100_000, 6
_ZIP_ERRORS = (BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError, zlib.error)


@dataclass(frozen=True)
class ImportResult:
    runs: list[dict[Path, RunRecord]]
    """Each run's records, by their new paths, the oldest first. A run has a folder of its own."""
    audio_files: int
    verdicts: int
    own_clips: int
    """Requests for which this cache has another result, which it keeps."""
    conflicts: list[str]
    """How this cache's version of the system differs. If it does, runs will not use the clips."""


def import_runs(path: Path, cache_dir: Path) -> ImportResult:
    require_cache_dir(cache_dir)
    try:
        with ZipFile(path) as zip_file:
            documents, members = _checked_members(path, zip_file, cache_dir)
            runs = [_read_document(path, zip_file, member) for member in documents]
            # Before the audio is added, which brings back this cache's own pruned clips too.
            folders, own_clips = zip(*(_as_imported(cache_dir, run) for run in runs), strict=True)
            audio = _add_audio(path, zip_file, members, cache_dir)
    except _ZIP_ERRORS as error:
        raise _not_an_export(path, str(error) or "it is cut short") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error

    conflicts, logged = set[str](), defaultdict[int, list[ExportedRun]](list)
    for run, its_folders in zip(runs, folders, strict=True):
        conflicts.update(_add_stored(cache_dir, run, its_folders))
        logged[run.run].append(run.model_copy(update={"record": _log(cache_dir, run, audio)}))
    written = [_write_records(cache_dir, each) for each in logged.values()]
    verdicts = len({row.key for run in runs for row in run.answers})
    return ImportResult(written, len(audio), verdicts, sum(own_clips), sorted(conflicts))


def _add_stored(cache_dir: Path, run: ExportedRun, folders: Iterable[SystemFolder]) -> list[str]:
    """Add the verdicts, the measurements and the index of clips. Return any conflicts."""
    with closing(Store(cache_dir)) as store:
        store.add_answer_rows(run.answers)
        for key, value in run.measurements.items():
            store.add_measurement(key, value)
    by_identity = {folder.identity: folder for folder in folders}
    conflicts = []
    for system in run.keys.systems:
        its_folders = list(filter(None, map(by_identity.get, (*system.earlier, system.identity))))
        found = [name for folder in its_folders for name in _conflicts(cache_dir, folder)]
        conflicts += found
        for folder in () if found else its_folders:
            _add_folder(cache_dir, folder)
    return conflicts


def _log(cache_dir: Path, run: ExportedRun, audio: Mapping[str, Path]) -> RunRecord:
    """Log the run, and return its record with the paths that its audio has here."""
    hashes = run.keys.made_clips

    def new_path(old: Path, _: str) -> Path:
        if not (file := audio.get(str(old).replace("\\", "/"))):
            # Any other path is replaced too, or a report would embed whatever local file it names.
            return clip_folder(cache_dir) / "absent"
        hashes.add(file.stem)
        return file

    record = archive.with_audio_paths(run.record, new_path)
    logged = LoggedRun(
        created=record.written,
        system=record.system,
        arguments=record.system_arguments,
        tasks=[task.name for task in record.tasks],
        spending=record.spending,
        imported=True,
    )
    log_run(cache_dir, logged, run.keys.model_copy(update={"imported_clips": sorted(hashes)}))
    return record


def _write_records(cache_dir: Path, parts: Iterable[ExportedRun]) -> dict[Path, RunRecord]:
    in_order = sorted(parts, key=lambda part: f"{part.record.written:{TIME_IN_NAME}}")
    folder = cache_dir / "records" / "imported" / f"{in_order[-1].record.written:{TIME_IN_NAME}}"
    records = {}
    for part in in_order:
        records[path := write_record(part.record, folder)] = part.record
        if part.other_scores:
            text = json.dumps(part.other_scores | {"stepeval": {"record": path.name}})
            write_atomically(
                folder / f"results_{part.record.written:{TIME_IN_NAME}}.json", text.encode()
            )
    return records


def _checked_members(
    path: Path, zip_file: ZipFile, cache_dir: Path
) -> tuple[list[ZipInfo], list[ZipInfo]]:
    """Return the documents and the audio. zipfile never returns more than the stated size."""
    members = [each for each in zip_file.infolist() if each.filename != archive.README]
    if len(members) > _MAX_MEMBERS:
        raise _not_an_export(path, f"it holds over {_MAX_MEMBERS:,} files")
    matches = ((each, archive.DOCUMENT.fullmatch(each.filename)) for each in members)
    formats = {member: int(match[1]) for member, match in matches if match}
    if not formats:
        raise _not_an_export(path, f"it has no {archive.document_name(0)}")
    if max(formats.values()) > archive.FORMAT:
        raise _too_new(path)
    if sum(each.file_size for each in formats) > (limit := archive.MAX_BYTES_OF_ALL_DOCUMENTS):
        raise _not_an_export(path, f"its records take over {format_size(limit)}")
    for member in members:
        name = member.filename
        limit = archive.MAX_DOCUMENT_BYTES if member in formats else MAX_BYTES
        if member not in formats and not archive.AUDIO_MEMBER.fullmatch(name):
            raise _not_an_export(path, f"it holds {name[:100]!r}")
        if member.file_size > limit:
            raise _not_an_export(path, f"{name} takes over {format_size(limit)}")
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise _not_an_export(path, f"{name} is encrypted, or compressed in another way")
    needed, free = sum(each.file_size for each in members), shutil.disk_usage(cache_dir).free
    if needed > free:
        raise IncompleteError(
            f"{path} unpacks to {format_size(needed)}, and {cache_dir} has {format_size(free)} "
            "free. Free some space with `stepeval cache prune`, or give another --cache_dir."
        )
    return list(formats), [member for member in members if member not in formats]


def _read_member(zip_file: ZipFile, member: ZipInfo) -> bytes:
    with zip_file.open(member) as file:
        # With no size, read() would unpack up to 1 GB before it cuts that to the stated size.
        return file.read(member.file_size)


def _read_document(path: Path, zip_file: ZipFile, member: ZipInfo) -> ExportedRun:
    data = _read_member(zip_file, member)
    if sum(map(data.count, b"{[,")) > _FEW_VALUES + len(data) // _BYTES_PER_VALUE:
        raise _not_an_export(path, "its document has too many values for its size")
    try:
        run = ExportedRun.model_validate_json(data)
    except ValidationError as error:
        raise _not_an_export(path, first_problem(error)[:200]) from None
    if run.record.format > RECORD_FORMAT:
        raise _too_new(path)
    return run


def _add_audio(
    path: Path, zip_file: ZipFile, members: list[ZipInfo], cache_dir: Path
) -> dict[str, Path]:
    """Return each member's path in the cache, by its name."""
    paths = {}
    with progress("Importing", len(members)) as advance:
        for member in members:
            name, data = Path(member.filename), _read_member(zip_file, member)
            if digest_bytes(data) != name.stem:
                raise _not_an_export(path, f"{member.filename} does not match its hash")
            paths[member.filename] = add_clip(cache_dir, data, name.suffix)
            advance("files")
    return paths


def _as_imported(cache_dir: Path, run: ExportedRun) -> tuple[list[SystemFolder], int]:
    """Put the entries in sets of their own, which runs try last, so that no score here changes.

    Also returns for how many of their requests this cache has another result.
    """
    folders, different = [], 0
    for folder in run.folders:
        index, entries = ClipIndex(cache_dir, folder.identity), []
        sets = index.sets()
        for entry in folder.entries:
            clip = index.clip(entry.key, sets)
            own = clip[0] if clip else index.failure(entry.key, sets)
            if own and own.sha256 != entry.sha256:
                different += 1
                index.drop_if_pruned(entry)
            name = digest([str(run.record.written), entry.clip_set])[:16]
            entries.append(entry.model_copy(update={"clip_set": name, "imported": True}))
        folders.append(folder.model_copy(update={"entries": entries}))
    return folders, different


def _conflicts(cache_dir: Path, theirs: SystemFolder) -> list[str]:
    """Name what differs between their system and this cache's own under the same identity.

    Joining the two would mix two systems' clips, or make the next run take its own for outdated.
    """
    folder, found = system_folder(cache_dir, theirs.identity), []
    own_values = _values_by_input(read_inputs(cache_dir, theirs.identity))
    for name, values in _values_by_input(theirs.inputs).items():
        # A variable's value is two hashes, of which one must match.
        own = {part for value in own_values.get(name, ()) for part in value.split(" ")}
        if own and any(own.isdisjoint(value.split(" ")) for value in values):
            found.append(name)
    weights, alias = folder / "weights", folder.with_suffix(".alias")
    if weights.is_file() and weights.read_text(encoding="utf-8") != theirs.notes.get("weights"):
        found.append("the weights")
    own_alias = alias.read_text(encoding="ascii") if alias.is_file() else None
    if theirs.alias not in (None, own_alias) and (own_alias or any(folder.glob("*.jsonl"))):
        found.append("the release that first ran it")
    return found


def _values_by_input(
    logs: Iterable[tuple[Mapping[str, str], Mapping[str, str]]],
) -> dict[str, set[str]]:
    """Collect each input's values. A file is named relative to each anchor that it is under."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    for anchors, inputs in logs:
        for name, value in inputs.items():
            inside = [
                f"{role}{name[len(p) :]}" for role, p in anchors.items() if name.startswith(p)
            ]
            for each in inside or [name]:
                values[each].add(value)
    return values


def _add_folder(cache_dir: Path, theirs: SystemFolder) -> None:
    folder = system_folder(cache_dir, theirs.identity)
    files = {folder / name: text for name, text in theirs.notes.items()}
    if theirs.alias:
        files[folder.with_suffix(".alias")] = theirs.alias
    # The index goes last: without the inputs, a changed system would be given its clips.
    for suffix, lines in {
        "inputs": [{"anchors": anchors, "inputs": inputs} for anchors, inputs in theirs.inputs],
        "jsonl": [entry.model_dump(mode="json") for entry in theirs.entries],
    }.items():
        if text := "".join(f"{json.dumps(line)}\n" for line in lines):
            files[folder / f"{digest_bytes(text.encode())[:16]}.{suffix}"] = text
    for path, text in files.items():
        if not path.exists():
            write_atomically(path, text.encode())


def import_warnings(result: ImportResult) -> Iterable[str]:
    if result.conflicts:
        yield (
            "this cache has its own version of the system, which differs in "
            f"{format_list(result.conflicts)}. Runs here go on using that one's clips. To repeat "
            "the imported run, import it into another --cache_dir."
        )
    elif result.own_clips:
        yield (
            f"this cache has its own result for {result.own_clips:,} of the run's requests, and "
            "runs here go on using those. To repeat the imported run, import it into another "
            "--cache_dir."
        )


def _not_an_export(path: Path, problem: str) -> InputError:
    return InputError(
        f"{path} is not a whole exported run: {problem}. Give a file as `stepeval cache export` "
        "wrote it."
    )


def _too_new(path: Path) -> InputError:
    return InputError(f"{path} was written by a later stepeval. Upgrade stepeval.")
