"""Telling one version of a system's class from another, so that no stale clip is scored."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.engine.cache.clips import system_folder
from stepeval_ext.engine.generation.stamps import changed_files
from stepeval_ext.io.console import format_list, notice
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.worker.loading import sha256_of

_IMPORTED = "imported.json"


def identify(maker: LocalSystemSpec, home: str, files: Mapping[str, str], cache_dir: Path) -> str:
    """`files` has the hash of each source file, and the stamp of each that an argument names.

    `home` is where the source lies: two copies of it may each load the weights beside them.
    """
    chosen = {
        "class": maker.shipped or f"{Path(maker.module).name}:{maker.class_name}",
        "home": home,
        "arguments": maker.arguments,
        "revision": maker.revision,
        "python": maker.python,
    }
    identity, files = digest([chosen, files]), dict(files)
    # Reading its imports misses what a class finds by changing sys.path. Running it does not.
    while edited := _edited_since(_read(system_folder(cache_dir, identity) / _IMPORTED) or {}):
        identity, files = digest([identity, edited]), files | edited
    note = system_folder(cache_dir, digest(chosen)).with_suffix(".json")
    if (before := _read(note)) != files:
        if before is not None:
            changed = changed_files(before, files)
            notice(
                f"{format_list(changed)} changed since the last run, so {maker.title} is a new system."
            )
        write_atomically(note, json.dumps(files).encode())
    return identity


def note_imports(cache_dir: Path, identity: str, imported: Mapping[str, str]) -> None:
    note = system_folder(cache_dir, identity) / _IMPORTED
    known = _read(note) or {}
    if imported.keys() - known.keys():
        write_atomically(note, json.dumps({**imported, **known}).encode())


def _edited_since(imported: Mapping[str, str]) -> dict[str, str]:
    """A file that is not here, as on the machine that only judges, is taken to be unchanged."""
    now = {file: sha256_of(Path(file)) for file in imported}
    return {file: sha256 for file, sha256 in now.items() if sha256 not in ("", imported[file])}


def _read(note: Path) -> dict[str, str] | None:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(note.read_bytes()))
    return None
