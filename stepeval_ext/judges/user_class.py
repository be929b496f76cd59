"""Importing the class in `judge=file.py:Class` or `judge=package.module:Class`."""

import sys
import traceback
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.secrets import redact
from stepeval_ext.io.files import user_path
from stepeval_ext.systems.worker.sources import is_file_target, is_installed, source_files

_loaded: dict[str, tuple[str, ModuleType]] = {}
"""Each judge's module, with the hash that its source had when it was imported."""


@dataclass(frozen=True)
class UserClass:
    value: Any
    module_name: str
    """Without the folder, which differs between machines."""
    source_digest: str
    """Covers the class's name, its file, and each of the user's own files that this imports."""


def import_class(choice: str) -> UserClass:
    module, _, class_name = choice.rpartition(":")
    name, folder = module, Path.cwd()
    if is_file_target(module):
        if not (file := user_path(module).absolute()).is_file():
            raise InputError(f"judge={choice}: {file} does not exist. Check the path.")
        module, name, folder = str(file), file.name, file.parent
    files = source_files(module, [str(folder)])
    source = digest({relative: digest_bytes(path.read_bytes()) for relative, path in files.items()})
    if module in _loaded and _loaded[module][0] != source:
        # Otherwise the old code would give answers that are stored under the new hash.
        for key, imported in list(sys.modules.items()):
            if Path(str(getattr(imported, "__dict__", {}).get("__file__"))) in files.values():
                del sys.modules[key]
        del _loaded[module]
    if module not in _loaded:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        invalidate_caches()
        run = _run_file if is_file_target(module) else import_module
        _loaded[module] = source, run(module)
    members = vars(_loaded[module][1])
    if class_name not in members:
        classes = [key for key, value in members.items() if isinstance(value, type)]
        remedy = suggest(class_name, classes) if classes else "It defines none."
        raise InputError(f"judge={choice}: {name} has no class '{class_name}'. {remedy}")
    return UserClass(members[class_name], name, digest([class_name, source]))


def describe_error(error: Exception) -> str:
    """Return the error, with the last line of the user's code that led to it."""
    places = [
        f" ({frame.filename}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.endswith(".py")
        and "stepeval_ext" not in frame.filename
        and not is_installed(user_path(frame.filename))
    ]
    return redact(f"{type(error).__name__}: {error}{''.join(places[-1:])}")


def _run_file(path: str) -> ModuleType:
    # Under its own name, a file called openai.py would replace a module that is in use.
    name = f"_judge_{digest(path)[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
