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
_ITERATION_IN_PATH = re.compile(r"(?<![a-z0-9])iter_(\d+)", re.IGNORECASE)
# Without the underscore, a longer number is a training step, as in model_iter5000.
_ITERATION_IN_NAME = re.compile(
    r"[_. -]?(?:edit(?:ed)?[_-])?(?<![a-z0-9])iter(?:_|(?:ation)?[_ -]?(?=\d\d?(?![a-z0-9])))(\d+)",
    re.IGNORECASE,
)
AUDIO_EXTENSIONS = frozenset(
    "wav wave flac mp3 ogg oga opus aif aiff aifc au snd caf w64 rf64 sph nist voc "
    "m4a mp4 aac webm amr wma".split()
)
"""The last few cannot be decoded. They are listed so that the error can say so."""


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


def without_audio_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot and extension.lower() in AUDIO_EXTENSIONS else name


def is_audio_name(name: str) -> bool:
    return without_audio_extension(name) != name


def split_iteration(stem: str) -> tuple[str, Iteration]:
    """Split a name such as `a_edited_iter3` into `a` and 3. Of several marks, the last counts."""
    numbers = _ITERATION_IN_NAME.findall(stem)
    return _ITERATION_IN_NAME.sub("", stem).strip("_.-"), int(numbers[-1]) if numbers else None


def is_edit_of_edit(name: str) -> bool:
    """Check for a name such as `a_edited_iter1_edited_iter1`, whose last number is not a total."""
    return name.lower().count("_edited_iter") > 1


def iteration_of(row: Row) -> Iteration:
    """Return the field `iter`, else the iteration that the path names, else None."""
    given = row.text("iter")
    if given is not None:
        # pandas writes 1 as 1.0 in a column that has an empty cell.
        match = re.fullmatch(r"(\d+)(\.0+)?", given) or ITERATION_FOLDER.fullmatch(given)
        if not match:
            raise row.error(f"'iter' is '{given}'. Give a whole number, from 0.")
        return int(match[1])
    path = written_path(row)
    parts = path.split("/")
    # A folder called iter_1 takes precedence over a checkpoint called model_iter_5000.
    if folders := [match[1] for part in parts if (match := ITERATION_FOLDER.fullmatch(part))]:
        return int(folders[-1])
    if is_edit_of_edit(parts[-1]):
        raise row.error(f"'{parts[-1]}' names several iterations. Give the row a field 'iter'.")
    # Further from the file, a name such as run_iter2 is more likely an experiment's.
    numbers = _ITERATION_IN_NAME.findall("/".join(parts[-2:])) or _ITERATION_IN_PATH.findall(path)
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
