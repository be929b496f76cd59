"""Reading and writing files, and finding the ones that ship with stepeval."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stepeval_ext.core.errors import IncompleteError, InputError

PACKAGE = Path(__file__).resolve().parent.parent
TIME_IN_NAME = "%Y-%m-%dT%H-%M-%S.%f"
"""How a time is written in the name of a file or a folder."""


def read_bytes(path: Path) -> bytes:
    """Read a file that the user named, or raise an InputError."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def write_atomically(path: Path, data: bytes) -> None:
    with open_atomically(path) as file:
        file.write(data)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Replace a file in one step, so that a reader or a crash never sees half of it."""
    temporary = path.with_name(f".stepeval-{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise IncompleteError(
            f"Could not write {path}: {error.strerror}. Free some space, close any program that "
            "has the file open, or choose another place, then run the same command again."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def encode_jsonl(rows: Iterable[Mapping[str, object]]) -> bytes:
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return text.encode(errors="backslashreplace")


def require_writable(folder: Path, remedy: str) -> None:
    """Create `folder`, or raise an InputError that ends in `remedy` if it is not writable."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. {remedy}") from error


def user_path(written: str | Path) -> Path:
    """Expand a leading `~`. A name such as `~draft`, which is not a user's home, is kept."""
    return Path(os.path.expanduser(written))  # noqa: PTH111 (Path.expanduser raises on those)


def shipped_folder(name: str) -> Path:
    """Return `tasks` or `configs`: inside the package in a wheel, beside it in a checkout."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def shipped_config(given: str | Path) -> Path:
    """Resolve a path such as `configs/paper.yaml` to the shipped file, unless it exists here."""
    path = Path(given)
    shipped = shipped_folder("configs") / path.name
    if path.parent == Path("configs") and not path.exists() and shipped.is_file():
        return shipped
    return path
