"""Tells one version of a system's class from another, so that no outdated clip is scored."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.cache.clips import system_folder
from stepeval_ext.io.console import format_list, notice
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.worker.loading import sha256_of

_IMPORTED = "imported.json"
_MAX_FILES = 100_000
_RESULT_FILE = re.compile(r"(record|results|samples)_.*\d{4}-\d\d-\d\dT.*\.jsonl?")


def identify(spec: LocalSystemSpec, home: str, files: Mapping[str, str], cache_dir: Path) -> str:
    """Return the hash under which the system's clips are stored, and say if its files changed.

    Args:
        spec: The class and its arguments.
        home: Where its source is. Two copies of the source may each load the weights beside them.
        files: The hash of each source file, and the fingerprint of each file in an argument.
        cache_dir: Holds what earlier runs saw of the system.
    """
    chosen = {
        "class": spec.shipped or f"{Path(spec.module).name}:{spec.class_name}",
        "home": home,
        "arguments": spec.arguments,
        "revision": spec.revision,
        "python": spec.python,
    }
    identity, files = digest([chosen, files]), dict(files)
    # A class may also import files through sys.path, which only running it has shown.
    while edited := _edited_since(_read(system_folder(cache_dir, identity) / _IMPORTED) or {}):
        identity, files = digest([identity, edited]), files | edited
    last_run = system_folder(cache_dir, digest(chosen)).with_suffix(".json")
    if (before := _read(last_run)) != files:
        if before is not None:
            changed = format_list(changed_files(before, files))
            notice(f"{changed} changed since the last run, so {spec.title} is a new system.")
        write_atomically(last_run, json.dumps(files).encode())
    return identity


def record_imports(cache_dir: Path, identity: str, imported: Mapping[str, str]) -> None:
    """Remember the hashes of the files that the system imported while it ran."""
    path = system_folder(cache_dir, identity) / _IMPORTED
    known = _read(path) or {}
    if imported.keys() - known.keys():
        write_atomically(path, json.dumps({**imported, **known}).encode())


def file_fingerprints(arguments: Mapping[str, object], ignored: Collection[Path]) -> dict[str, str]:
    """Return the size and time of each file that the arguments name, such as a checkpoint.

    Result files and the `ignored` folders are left out, because a run writes them itself.
    """
    fingerprints: dict[str, str] = {}
    for name, value in arguments.items():
        for text in _texts(value):
            for file in _files(text, ignored):
                with suppress(OSError):  # a broken link
                    status = file.stat()
                    fingerprints[file.as_posix()] = f"{status.st_size} {status.st_mtime_ns}"
                if len(fingerprints) > _MAX_FILES:
                    raise InputError(
                        f"{name}={text} holds over {_MAX_FILES:,} files, too many to tell whether "
                        "the system has changed. Name a smaller folder, or have the class take "
                        "this path from the environment."
                    )
    return fingerprints


def changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _texts(entry)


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


def _edited_since(imported: Mapping[str, str]) -> dict[str, str]:
    # An absent file counts as unchanged: this may be the machine that only judges.
    now = {file: sha256_of(Path(file)) for file in imported}
    return {file: sha256 for file, sha256 in now.items() if sha256 not in ("", imported[file])}


def _read(path: Path) -> dict[str, str] | None:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return None
