"""Writing and reading run records."""

from pathlib import Path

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


def read_record(path: Path) -> RunRecord:
    fields = read_object(path)
    version = fields.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this stepeval reads up to {FORMAT}. "
            "Upgrade stepeval."
        )
    try:
        return _ADAPTER.validate_python(fields)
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
