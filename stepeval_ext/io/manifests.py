"""Finding the clip that a manifest's row names, and the iteration that it belongs to."""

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
    """Return the path as the row gives it, with forward slashes."""
    return row.require(field).replace("\\", "/")


def audio_path(row: Row, field: str = "audio_path") -> Path:
    """Resolve a row's path against the working directory or the manifest's folder."""
    written = user_path(written_path(row, field))
    here, beside = written.absolute(), (row.file.parent / written).absolute()
    try:
        if not here.is_file():
            if beside.is_file():
                return beside
            return _find_ignoring_case(here) or _find_ignoring_case(beside) or beside
        ambiguous = beside.is_file() and not here.samefile(beside)
    except (OSError, ValueError) as error:
        raise row.error(f"'{field}' cannot be opened ({error}). Check the path.") from error
    if ambiguous:
        raise row.error(
            f"'{written}' could be {here} or {beside}. Write the whole path, or run from the "
            "folder that holds the manifest."
        )
    return here


def _find_ignoring_case(path: Path) -> Path | None:
    """Find the one path that differs from this only in letter case, as Windows and macOS do."""
    if path.exists():
        return path
    folder = _find_ignoring_case(path.parent) if path.parent != path else None
    if folder is None or not folder.is_dir():
        return None
    names = _list_folder(folder, folder.stat().st_mtime_ns).get(normalize_file_name(path.name), [])
    return folder / names[0] if len(names) == 1 else None


@lru_cache(maxsize=64)
def _list_folder(folder: Path, mtime_ns: int) -> dict[str, list[str]]:
    """Group a folder's file names by `normalize_file_name`. `mtime_ns` only keys the cache."""
    names: dict[str, list[str]] = {}
    for child in folder.iterdir():
        names.setdefault(normalize_file_name(child.name), []).append(child.name)
    return names


def normalize_file_name(name: str) -> str:
    """Normalize a file name's letter case, and its Unicode form, which macOS can change."""
    return unicodedata.normalize("NFC", name).lower()


def iteration_of(row: Row) -> Iteration:
    """Return the field `iter`, else the `iter_N` in the path, else None."""
    given = row.text("iter")
    if given is not None:
        # pandas writes 1 as 1.0 in a column that has an empty cell.
        match = re.fullmatch(r"(\d+)(\.0+)?", given) or ITERATION_FOLDER.fullmatch(given)
        if not match:
            raise row.error(f"'iter' is '{given}'. Give a whole number, from 0.")
        return int(match[1])
    path = written_path(row)
    # A folder called iter_1 takes precedence over a checkpoint called model_iter_5000.
    folders = [match[1] for part in path.split("/") if (match := ITERATION_FOLDER.fullmatch(part))]
    numbers = folders or _ITERATION_IN_NAME.findall(path)
    return int(numbers[-1]) if numbers else None


def require_one_numbering(rows: Iterable[tuple[Row, Iteration]]) -> None:
    """Raise an InputError if only some of the rows have an iteration."""
    first_of_kind: dict[bool, Row] = {}
    for row, iteration in rows:
        first_of_kind.setdefault(iteration is None, row)
    if len(first_of_kind) > 1:
        raise first_of_kind[True].error(
            f"this row has no iteration, but line {first_of_kind[False].line} has one. "
            "Give every row a field 'iter', or an iter_N in its path."
        )


def warn_of_shared_clips(rows: Iterable[Row]) -> None:
    """Warn if several rows name the same file.

    The style subset repeats each id 50 times, so clips named after its ids overwrite each other.
    """
    uses = Counter((row.file, written_path(row)) for row in rows)
    shared = [name for name, count in uses.items() if count > 1]
    if shared:
        file, path = shared[0]
        warn(
            f"{file} names {pluralize(len(shared), 'file')} in more than one row, such as {path} "
            f"({uses[shared[0]]} rows). If the clips overwrote each other, make them again under "
            "distinct names."
        )
