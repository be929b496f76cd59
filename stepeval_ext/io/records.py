"""Writing and reading run records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import FORMAT, RunRecord
from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.rows import read_object

_ADAPTER = TypeAdapter(RunRecord)


def write_record(record: RunRecord, folder: Path, name: str = "") -> Path:
    """Write the record into `folder`, by default named by its time, and return its path."""
    stamp = record.written.strftime("%Y-%m-%dT%H-%M-%S.%f")
    path = folder / (name or f"record_{stamp}{'_TRIAL' if record.trial else ''}.json")
    write_atomically(path, _ADAPTER.dump_json(record))
    return path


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
        return _ADAPTER.validate_python(read_versioned(path, FORMAT))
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
