"""Finding out what a system's class is and can do, without constructing it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import which
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.generation.orders import Abilities
from stepeval_ext.engine.generation.pool import LOAD_SECONDS
from stepeval_ext.engine.generation.replies import trouble_in
from stepeval_ext.engine.generation.workers import InProcess, Worker, start_process
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.arguments import unknown_argument
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.worker.sources import is_file_target
from stepeval_ext.systems.worker.wire import Message

_ABILITIES = TypeAdapter(Abilities)


@dataclass(frozen=True)
class Source:
    sha256: Mapping[str, str]
    home: str
    """Where it lies, unless it is installed."""
    to_send: Mapping[str, Path]
    """What a machine without it needs. A library that is installed must be installed there too."""


def about(maker: LocalSystemSpec, action: str, sha256: Mapping[str, str] | None = None) -> Message:
    folder = Path(maker.module).parent if is_file_target(maker.module) else Path.cwd()
    return {
        "do": action,
        "module": maker.module,
        "name": maker.class_name,
        # Our own folder has files named like the libraries that they use.
        "roots": [] if maker.shipped else [str(folder)],
        "arguments": maker.arguments,
        "sha256": sha256,
    }, []


def locate(maker: LocalSystemSpec) -> Source:
    if maker.shipped:
        file = Path(maker.module)
        return Source({}, "", {file.name: file} if is_file_target(maker.module) else {})
    # Under Ray, python= may be on the nodes alone.
    python = maker.python and which(maker.python)
    found = _ask(maker, "locate", start_process(python) if python else InProcess())
    files = {} if found["installed"] else found["files"]
    paths = {place: Path(file) for place, file in files.items()}
    home = next((str(path.resolve()) for path in paths.values()), "")
    return Source(found["sha256"], home, paths)


def describe(maker: LocalSystemSpec, start: Callable[[], Worker], folder: Path) -> Abilities:
    """Kept in `folder`, so that a run whose clips are all stored need not import the class."""
    note = folder / "abilities.json"
    if not maker.shipped:
        with suppress(OSError, ValidationError):
            return _ABILITIES.validate_json(note.read_bytes())
    found = _ask(maker, "describe", InProcess() if maker.shipped else start())
    if "misfit" in found:
        prefix = "editor_" if maker.title.startswith("editor") else ""
        for name in maker.arguments.keys() - found["parameters"] if found["closed"] else ():
            raise unknown_argument(maker.title, name, [*found["parameters"], "revision"], prefix)
        raise InputError(
            f"{maker.title} cannot be constructed: {found['misfit']}. Its arguments go in "
            f"--model_args, as {prefix}NAME=VALUE."
        )
    for name in ("generate_protocols", "edit_protocols"):
        if isinstance(found.get(name), str):
            found[name] = [found[name]]
    found["voices"] = "preset" if found.get("voices") == "preset" else "cloned"
    abilities = _ABILITIES.validate_python(found)
    if not maker.shipped:
        write_atomically(note, _ABILITIES.dump_json(abilities))
    return abilities


def _ask(maker: LocalSystemSpec, action: str, worker: Worker) -> dict[str, Any]:
    try:
        fields, _ = worker.ask(about(maker, action), LOAD_SECONDS)
    finally:
        worker.stop()
    if trouble := trouble_in(fields):
        remedy = "Install it there" if maker.python else "Install it, or give python= that has it"
        raise InputError(
            f"{maker.title} could not be imported: {trouble.rstrip('.')}."
            + (f" {remedy}." if "ModuleNotFoundError" in trouble else "")
        )
    return fields
