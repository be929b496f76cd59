"""Importing a system's class, in a process that may have run other systems or older code."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from .observer import Observer
from .sources import is_file_target, is_installed, source_files

_STEPEVAL_PACKAGES = ("stepeval_ext", "_stepeval_worker")
_imported: dict[str, dict[str, tuple[Path, str]]] = {}
"""For each system, the user's modules that it imported, with their files' hashes at the time."""
_observers: dict[str, tuple[str, Observer]] = {}
"""For each system, its identity when it was imported, and what it has read since."""
_roots: list[str] = []


def sha256_of(file: Path) -> str:
    """Return a file's hash, or an empty string if there is no such file."""
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def outdated_modules(files: dict[str, Path], root: Path, since: float) -> list[str]:
    """Name the modules that the caller has imported, and that may not be the system's source.

    Args:
        files: The system's source files.
        root: Its folder. It may import other files from there as it runs.
        since: When this process began. Python does not say when it imported a module.
    """
    wanted = {_module_name(relative_path): file for relative_path, file in files.items()}
    ours = {name for modules in _imported.values() for name in modules} | {"__main__"}
    found = []
    for name, module in sys.modules.copy().items():
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        if name in ours or name.startswith(_STEPEVAL_PACKAGES) or not file.endswith(".py"):
            continue
        path = Path(file).absolute() if name in wanted or file.startswith(str(root)) else None
        if path and (name in wanted or not is_installed(path)):
            with suppress(OSError):
                if path.stat().st_ctime < since and path.samefile(wanted.get(name, path)):
                    continue
            found.append(name)
    return found


class SystemImporter:
    """Imports one system.

    Args:
        module: A dotted name or a file.
        roots: The folders that are searched first.
        identity: Changes with what the system reads. Its modules are then imported again.
    """

    def __init__(self, module: str, roots: list[str], identity: str) -> None:
        self._module, key = module, repr([module, roots])
        self._user_modules = _imported.setdefault(key, {})
        self._outdated = key not in _observers or _observers[key][0] != identity
        if self._outdated:
            package = "" if is_file_target(module) else _top_package(module)
            _observers[key] = identity, Observer(roots, package)
        self.observer = _observers[key][1]
        sys.path[:] = [*roots, *(folder for folder in sys.path if folder not in _roots)]
        _roots[:] = [root for root in roots if sys.path.count(root) == 1]
        importlib.invalidate_caches()
        if roots:
            self._unload_stale_modules(source_files(module, roots))
        self._before = set(sys.modules)

    def find(self, name: str) -> Any:
        """Import the module and return its class `name`."""
        with self.observer.watching():
            if is_file_target(self._module):
                loaded = _run_file(Path(self._module), again=self._outdated)
            else:
                loaded = importlib.import_module(self._module)
        self.note_imports()
        return reduce(getattr, name.split("."), loaded)

    def note_imports(self) -> None:
        """Note each of the user's files that has been imported."""
        for name in set(sys.modules) - self._before:
            self._before.add(name)
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if str(file).endswith(".py") and not name.startswith(_STEPEVAL_PACKAGES):
                path = Path(str(file)).absolute()
                if not is_installed(path) and path.is_file():
                    self._user_modules[name] = path, sha256_of(path)
        for path, _ in self._user_modules.values():
            self.observer.add("source", str(path))

    def _unload_stale_modules(self, files: dict[str, Path]) -> None:
        """Unload modules that were edited, or that belong to another system.

        Otherwise their code would make clips that are stored under this system's key.
        """
        wanted = {_module_name(relative_path): file for relative_path, file in files.items()}
        kept = {}
        for modules in _imported.values():
            edited = any(sha256_of(path) != sha256 for path, sha256 in modules.values())
            edited |= self._outdated and modules is self._user_modules
            shared = {
                _top_package(name)
                for name, (path, _) in modules.items()
                if wanted.get(name) == path
            }
            for name in list(modules):
                known = modules.pop(name)
                if not edited and (modules is self._user_modules or _top_package(name) in shared):
                    kept[name] = known
                else:
                    sys.modules.pop(name, None)
        self._user_modules.update(kept)
        for file in files.values():
            # Python misses an edit that keeps the size within the same second.
            compiled = Path(importlib.util.cache_from_source(str(file)))
            with suppress(OSError):
                if compiled.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                    compiled.unlink()


def _top_package(name: str) -> str:
    return name.partition(".")[0]


def _module_name(relative_path: str) -> str:
    return relative_path[: -len(".py")].replace("/__init__", "").replace("/", ".")


def _run_file(file: Path, again: bool) -> ModuleType:
    name = file.stem
    # A file called model.py or openai.py must not replace a module that is in use.
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(file):
        name = f"_system_{name}"
    source = file.read_bytes()
    if not again and getattr(sys.modules.get(name), "__source__", None) == (file, source):
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    vars(module)["__source__"] = file, source
    return module
