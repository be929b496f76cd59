"""Writing a file so that a reader, or a crash, sees the old one or the new one whole."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError


def write_atomically(path: Path, data: bytes) -> None:
    scratch = path.with_name(f".stepeval-{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise IncompleteError(
            f"Could not write {path}: {error.strerror}. Free some space, close any program that "
            "has the file open, or choose another place, then run the same command again."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def require_writable(folder: Path, remedy: str) -> None:
    """Find out before the work, not after it, that its result has nowhere to go."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. {remedy}") from error


def user_path(written: str | Path) -> Path:
    """With a leading `~` expanded. A name such as `~draft`, which is nobody's home, is kept."""
    return Path(os.path.expanduser(written))  # noqa: PTH111 (Path.expanduser raises on those)


PACKAGE = Path(__file__).resolve().parent.parent


def shipped_folder(name: str) -> Path:
    """`tasks` or `configs`: inside the package in a wheel, beside it in a checkout."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def shipped_config(given: str | Path) -> Path:
    """`configs/paper.yaml` means the shipped file wherever the user has none of that name."""
    path = Path(given)
    shipped = shipped_folder("configs") / path.name
    return (
        shipped
        if not path.exists() and path.parent == Path("configs") and shipped.is_file()
        else path
    )
