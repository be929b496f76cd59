"""What was found in checkpoints and clips, so that a file is read again only if it has changed."""

import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.files import write_atomically

_FOLDER = "hashes-1"  # a new number makes every clip go through changed checks
_LARGE_BYTES = 1 << 20
_MAX_FILES = 100_000
_RESULT_FILE = re.compile(r"(record|results|samples)_.*\d{4}-\d\d-\d\dT.*\.jsonl?")


class ClipReader:
    """`inspect_clip`, with one file in the cache for the clips of each folder."""

    def __init__(self, cache_dir: Path) -> None:
        self._cache_dir = cache_dir
        self._known: dict[str, dict[str, Any]] = {}
        self._changed: set[str] = set()

    def known(self, path: Path) -> Clip | None:
        """Return the clip if it was read before, and has not changed since."""
        stamp, (folder, name) = _stamp(path), os.path.split(path)
        with suppress(LookupError, TypeError, ValueError):
            stored_stamp, sha256, seconds, size = self._clips_in(folder)[name]
            return Clip(path, sha256, seconds, size) if stamp == stored_stamp else None
        return None

    def read(self, path: Path) -> Clip | Failure:
        """Return the clip, or why it cannot be judged. Several threads may call this."""
        if clip := self.known(path):
            return clip
        stamp, (folder, name) = _stamp(path), os.path.split(path)
        result = inspect_clip(path)
        if stamp and isinstance(result, Clip):
            self._clips_in(folder)[name] = stamp, result.sha256, result.seconds, result.size
            self._changed.add(folder)
        return result

    def save(self) -> None:
        while self._changed:
            folder = self._changed.pop()
            _write(self._cache_dir, folder, self._known[folder])

    def _clips_in(self, folder: str) -> dict[str, Any]:
        if folder not in self._known:
            self._known.setdefault(folder, _read(self._cache_dir, folder))
        return self._known[folder]


def file_sha256(path: Path, cache_dir: Path) -> str:
    """Return a file's hash, or an empty text if it is not a file that can be read."""
    try:
        if not path.is_file():
            return ""
        if path.stat().st_size < _LARGE_BYTES or not (stamp := _stamp(path)):
            return _read_and_hash(path)
        if not (sha256 := _read(cache_dir, str(path)).get(stamp)):
            _write(cache_dir, str(path), {stamp: (sha256 := _read_and_hash(path))})
    except OSError:
        return ""
    return str(sha256)


def argument_files(
    arguments: Mapping[str, object], ignored: Collection[Path]
) -> dict[str, list[Path]]:
    """Return the files that each text in the arguments names, such as a checkpoint's.

    Result files and the `ignored` folders are left out, because a run writes them itself.
    """
    found: dict[str, list[Path]] = {}
    for name, value in sorted(arguments.items()):
        for text in texts_in(value):
            for count, file in enumerate(_files(text, ignored)):
                if count == _MAX_FILES:
                    raise InputError(
                        f"{name}={text} holds over {_MAX_FILES:,} files, too many to tell whether "
                        "the model has changed. Name a smaller folder, or have the class take "
                        "this path from the environment."
                    )
                if count == 0:
                    found[text] = []
                found[text].append(file)
    return found


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from texts_in(entry)


def _files(text: str, ignored: Collection[Path]) -> Iterator[Path]:
    # Unlike Path's methods, these two accept text that is too long for a path.
    if os.path.isfile(text):  # noqa: PTH113
        yield Path(text)
    elif os.path.isdir(text) and text.strip("/"):  # noqa: PTH112
        seen = {folder.resolve() for folder in ignored} - {Path(text).resolve()}
        for folder, folders, files in os.walk(text, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            # Python and git write in these without changing the system.
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "__pycache__")
            yield from (
                Path(folder, n) for n in files if n[0] != "." and not _RESULT_FILE.fullmatch(n)
            )


def _stamp(path: Path) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no such text."""
    with suppress(OSError):
        status = path.stat()
        # A second change within one step of the disk's clock would leave the same times.
        step = 0.05 if status.st_ctime_ns % 10**9 else 2
        # `cp -p` keeps the modification time, but not the change time. Windows has none.
        if time.time() - status.st_ctime > step and sys.platform != "win32":
            return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None


def _file_for(cache_dir: Path, path: str) -> Path:
    return cache_dir / _FOLDER / digest(str(Path(path).absolute()))[:32]


def _read(cache_dir: Path, path: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_file_for(cache_dir, path).read_bytes()))
    return {}


def _write(cache_dir: Path, path: str, found: dict[str, Any]) -> None:
    with suppress(IncompleteError):  # it only saves time
        write_atomically(_file_for(cache_dir, path), json.dumps(found).encode())


def _read_and_hash(path: Path) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(partial(file.read, _LARGE_BYTES), b""):
            sha256.update(block)
    return sha256.hexdigest()
