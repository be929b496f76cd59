"""Where a manifest row's clip is, and which iteration it belongs to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from stepeval_ext.core.items import Iteration
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.files import user_path
from stepeval_ext.io.rows import Row

ITERATION_FOLDER = re.compile(r"iter(?:ation)?[_ -]?(\d+)", re.IGNORECASE)
_ITERATION_IN_NAME = re.compile(r"(?<![a-z0-9])iter_(\d+)", re.IGNORECASE)


def written_path(row: Row, field: str = "audio_path") -> str:
    return row.require(field).replace("\\", "/")


def audio_path(row: Row, field: str = "audio_path") -> Path:
    """The file that a row names, relative to the working directory or to the row's file."""
    written = user_path(written_path(row, field))
    here, beside = written.absolute(), (row.file.parent / written).absolute()
    try:
        if not here.is_file():
            return beside if beside.is_file() else _any_case(here) or _any_case(beside) or beside
        ambiguous = beside.is_file() and not here.samefile(beside)
    except (OSError, ValueError) as error:
        raise row.error(f"'{field}' cannot be opened ({error}). Check the path.") from error
    if ambiguous:
        raise row.error(
            f"'{written}' could be {here} or {beside}. Write the whole path, or run from the "
            "folder that holds the manifest."
        )
    return here


def _any_case(path: Path) -> Path | None:
    """The one path that is spelt like this but for letter case, as Windows and macOS allow."""
    if path.exists():
        return path
    folder = _any_case(path.parent) if path.parent != path else None
    if folder is None or not folder.is_dir():
        return None
    names = _listing(folder, folder.stat().st_mtime_ns).get(plain_file_name(path.name), [])
    return folder / names[0] if len(names) == 1 else None


@lru_cache(maxsize=64)
def _listing(folder: Path, changed: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for entry in folder.iterdir():
        names.setdefault(plain_file_name(entry.name), []).append(entry.name)
    return names


def plain_file_name(name: str) -> str:
    # macOS can store a name in another Unicode form.
    return unicodedata.normalize("NFC", name).lower()


def iteration_of(row: Row) -> Iteration:
    """The field `iter`, else the `iter_N` in the path, else unnumbered."""
    given = row.text("iter")
    if given is not None:
        match = re.fullmatch(r"(\d+)", given) or ITERATION_FOLDER.fullmatch(given)
        if not match:
            raise row.error(f"'iter' is '{given}'. Give a whole number, from 0.")
        return int(match[1])
    path = written_path(row)
    # A folder called iter_1 outranks a checkpoint called model_iter_5000.
    folders = [match[1] for part in path.split("/") if (match := ITERATION_FOLDER.fullmatch(part))]
    numbers = folders or _ITERATION_IN_NAME.findall(path)
    return int(numbers[-1]) if numbers else None


def require_one_numbering(rows: Iterable[tuple[Row, Iteration]]) -> None:
    first_of_kind: dict[bool, Row] = {}
    for row, iteration in rows:
        first_of_kind.setdefault(iteration is None, row)
    if len(first_of_kind) > 1:
        raise first_of_kind[True].error(
            f"this row has no iteration, but line {first_of_kind[False].line} has one. "
            "Give every row a field 'iter', or an iter_N in its path."
        )


def warn_of_shared_clips(rows: Iterable[Row]) -> None:
    """Clips named after the style subset's ids overwrite each other, 50 to a file."""
    uses = Counter((row.file, written_path(row)) for row in rows)
    shared = [name for name, count in uses.items() if count > 1]
    if shared:
        file, path = shared[0]
        warn(
            f"{file} names {pluralize(len(shared), 'file')} in more than one row, such as {path} "
            f"({uses[shared[0]]} rows). If the clips overwrote each other, make them again under "
            "distinct names."
        )
