"""The size and time of the files that a system's arguments name, such as a checkpoint."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from stepeval_ext.core.errors import InputError

_MOST_FILES = 100_000
_RESULT = re.compile(r"(record|results|samples)_.*\d{4}-\d\d-\d\dT.*\.jsonl?")


def file_stamps(arguments: Mapping[str, object], ours: Collection[Path]) -> dict[str, str]:
    """What a run writes is no part of the system: its results, and the folders in `ours`."""
    stamps: dict[str, str] = {}
    for name, value in arguments.items():
        for text in _texts(value):
            for file in _files(text, ours):
                with suppress(OSError):  # a link that leads nowhere
                    status = file.stat()
                    stamps[file.as_posix()] = f"{status.st_size} {status.st_mtime_ns}"
                if len(stamps) > _MOST_FILES:
                    raise InputError(
                        f"{name}={text} holds over {_MOST_FILES:,} files, too many to tell whether "
                        "the system has changed. Name a smaller folder, or have the class take "
                        "this path from the environment."
                    )
    return stamps


def changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts(entry)


def _files(text: str, ours: Collection[Path]) -> Iterator[Path]:
    # These two, unlike Path's methods, take text that is too long for a path.
    if os.path.isfile(text):  # noqa: PTH113
        yield Path(text)
    elif os.path.isdir(text) and text.strip("/"):  # noqa: PTH112
        seen = {folder.resolve() for folder in ours} - {Path(text).resolve()}
        for folder, folders, files in os.walk(text, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            # Python and git write in these without changing the system.
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "__pycache__")
            yield from (Path(folder, n) for n in files if n[0] != "." and not _RESULT.fullmatch(n))
