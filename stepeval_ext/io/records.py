"""Writing and reading run records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import FORMAT, RunRecord
from stepeval_ext.io.files import TIME_IN_NAME, read_bytes, require_writable, write_atomically
from stepeval_ext.io.migrations import MigratedRecord
from stepeval_ext.io.rows import read_object

_ADAPTER: TypeAdapter[RunRecord] = TypeAdapter(MigratedRecord)
_UNFINISHED = "unfinished_"
_NOTES = f"{_UNFINISHED}*.txt"
_NOTE = "A run of {} has not finished. `stepeval gate` does not pass older records.\n"


class _TaskOutline(BaseModel):
    name: str


class _Outline(BaseModel):
    tasks: list[_TaskOutline]


def write_record(record: RunRecord, folder: Path, name: str = "") -> Path:
    """Write the record into `folder`, by default named by its time, and return its path."""
    stamp = record.written.strftime(TIME_IN_NAME)
    path = folder / (name or f"record_{stamp}{'_TRIAL' if record.trial else ''}.json")
    write_atomically(path, _ADAPTER.dump_json(record))
    return path


@contextmanager
def noting_unfinished(output: Path, folder: Path, tasks: object) -> Iterator[None]:
    """Keep a note in `folder` until the block ends well, if `output` holds earlier records.

    Otherwise `gate` would take one of those for the record of a run that was stopped. `tasks` is
    what the user chose. A later run of the same choice removes the note.
    """
    ending = f"_{digest(str(tasks))[:8]}.txt"
    name = f"{_UNFINISHED}{datetime.now(timezone.utc):{TIME_IN_NAME}}{ending}"
    if any(output.glob("record_*.json")) or any(output.glob("*/record_*.json")):
        require_writable(folder, "Choose another output_path.")
        write_atomically(folder / name, _NOTE.format(tasks).encode())
    yield
    for note in folder.glob(f"{_UNFINISHED}*{ending}"):
        if note.name <= name:  # a later one is of a run that is still going
            note.unlink(missing_ok=True)


def unfinished_after(record: RunRecord, folder: Path) -> Path | None:
    """Return the note of a run under `folder` that began after `record`, and has not finished."""
    since = f"{_UNFINISHED}{record.written:{TIME_IN_NAME}}"
    # A run that fails before its system has a name leaves its note beside the systems' folders.
    notes = [*folder.rglob(_NOTES), *folder.resolve().parent.glob(_NOTES)]
    return next((note for note in sorted(notes) if note.name > since), None)


def read_versioned(path: Path, newest: int) -> Mapping[str, Any]:
    """Read a stored JSON object, unless its `format` is later than `newest`."""
    fields = read_object(path)
    version = fields.get("format")
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{path} has format {version}, and this stepeval reads up to {newest}. "
            "Upgrade stepeval."
        )
    return fields


def read_record(path: Path) -> RunRecord:
    try:
        record = _ADAPTER.validate_python(read_versioned(path, FORMAT))
    except ValidationError as error:
        raise damaged_record_error(path, first_problem(error)) from None
    # With no hash, a record could name any of the reader's recordings as its clip.
    if any(o.clip and not o.clip.sha256 for task in record.tasks for o in task.outcomes):
        raise damaged_record_error(path, "a clip has no sha256")
    return record


def task_names(path: Path) -> set[str]:
    """Return the names of a record's tasks, and check nothing else."""
    try:
        return {task.name for task in _Outline.model_validate_json(read_bytes(path)).tasks}
    except ValidationError as error:
        raise damaged_record_error(path, first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def damaged_record_error(path: Path, problem: str) -> InputError:
    return InputError(
        f"{path} is not a whole run record ({problem}). "
        "Give a record_*.json file as a run wrote it."
    )
