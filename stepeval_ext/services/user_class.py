"""Importing a user's class: `file.py:Class`, `package.module:Class`, or an entry point's."""

import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.metadata import EntryPoint, distributions
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import InputError, StepevalError, suggest
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.core.settings import RunsCode, suite_fields
from stepeval_ext.io.files import PACKAGE, user_path
from stepeval_ext.systems.worker.sources import is_file_target, is_installed, source_files

USER_CLASS = re.compile(r".+:[A-Za-z_][\w.]*|.+\.py")
"""Matches every value of a setting that leads to an import."""
_loaded: dict[str, tuple[object, ModuleType]] = {}
"""Each module, with the hash and the version that it had when it was imported."""
_hashes: dict[Path, str] = {}
"""The hash that each source file had when it was last imported."""


@dataclass(frozen=True)
class UserClass:
    value: Any
    module_name: str
    """Without the folder, which differs between machines."""
    source_digest: str
    """Covers the class's name, its file, and each of the user's own files that this imports."""
    files: Mapping[Path, str]
    """Those files, with their hashes."""
    version: str | None
    """That of its package, if it is installed."""


def import_class(setting: str, choice: str, plugin: EntryPoint | None = None) -> UserClass:
    """Import the class from its files as they are now, whatever this process imported before."""
    module, _, class_name = choice.rpartition(":")
    name, roots = module, [str(Path.cwd())]
    if plugin:
        module, class_name, name, roots = plugin.module, plugin.attr, plugin.name, []
    elif is_file_target(module):
        if not (file := user_path(module).absolute()).is_file():
            raise InputError(f"{setting}={choice}: {file} does not exist. Check the path.")
        module, name, roots = str(file), file.name, [str(file.parent)]
    sys.path[:] = [*roots, *(folder for folder in sys.path if folder not in roots)]
    invalidate_caches()
    files = source_files(module, roots)
    hashes = {path: digest_bytes(path.read_bytes()) for path in files.values()}
    source = digest({relative: hashes[path] for relative, path in files.items()})
    version = plugin.dist.version if plugin and plugin.dist else _version(module, files)
    changed = module in _loaded and _loaded[module][0] != (hashes, version)
    if changed or any(_is_stale(*each, hashes) for each in files.items()):
        _unload(files)
        _loaded.pop(module, None)
    if module not in _loaded:
        _remove_compiled(files)
        run = _run_file if is_file_target(module) else import_module
        _loaded[module] = (hashes, version), run(module)
    _hashes.update(hashes)
    members = vars(_loaded[module][1])
    try:
        value = reduce(getattr, class_name.split("."), _loaded[module][1])
    except AttributeError:
        classes = [key for key, value in members.items() if isinstance(value, type)]
        remedy = suggest(class_name, classes) if classes else "It defines none."
        raise InputError(
            f"{setting}={choice}: {name} has no class '{class_name}'. {remedy}"
        ) from None
    return UserClass(value, name, digest([class_name, source]), hashes, version)


def may_run_code(setting: str, value: object) -> bool:
    """Return whether this value of a setting may run code. A record is not trusted with one."""
    text, fields = str(value or "").strip(), suite_fields(setting)
    is_suites_model = bool(fields) and setting.endswith("_model")
    if (is_suites_model or setting == "judge") and USER_CLASS.fullmatch(text):
        return True
    if (is_suites_model or setting == "judge_model") and _is_folder_with_code(text):
        return True
    return any(RunsCode in each.metadata for each in fields)


def _is_folder_with_code(model: str) -> bool:
    # Loading a folder of FunASR or pyannote runs what its files name. One of transformers does not.
    folder = user_path(model)
    if not (model and os.path.isdir(folder)):  # noqa: PTH112 (this accepts text of any length)
        return False
    return (folder / "config.yaml").exists() or not (folder / "config.json").exists()


@contextmanager
def explain_errors(problem: str) -> Iterator[None]:
    """Turn what a user's code raises into an InputError that starts with `problem`."""
    try:
        yield
    except StepevalError:
        raise
    except Exception as error:
        raise InputError(f"{problem}: {describe_error(error)}.") from error


def describe_error(error: Exception) -> str:
    """Return the error, with the last line of the user's code that led to it."""
    places = [
        f" ({frame.filename}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.endswith(".py")
        and "stepeval_ext" not in frame.filename
        and not is_installed(user_path(frame.filename))
    ]
    return redact_exception(f"{type(error).__name__}: {error}{''.join(places[-1:])}")


def _version(module: str, files: Mapping[str, Path]) -> str | None:
    """Return the version of the distribution that installed the module, if one did."""
    top = module.partition(".")[0]
    own = (each for each in files.items() if re.match(rf"{re.escape(top)}[/.]", each[0]))
    if is_file_target(module) or not (found := next(own, None)):
        return None
    relative, path = found
    for each in distributions(path=[str(path.parents[relative.count("/")])]):
        named = re.sub(r"[-.]", "_", each.metadata["Name"] or "").lower() == top.lower()
        if named or f"\n{relative}," in f"\n{each.read_text('RECORD')}":
            return each.version
    return None


def _imported(relative: str, path: Path) -> tuple[str, Path | None]:
    """Return the name of a source file's module, and the file that it was imported from, if so."""
    name = relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not file or name == "__main__" or path.resolve().is_relative_to(PACKAGE):
        return name, None
    # A file called openai.py must not unload the library.
    other_library = is_installed(Path(file)) and not is_installed(path)
    return name, None if other_library else Path(file)


def _is_stale(relative: str, path: Path, hashes: Mapping[Path, str]) -> bool:
    """Whether the module in memory may hold other code than its file, as in a notebook."""
    if (file := _imported(relative, path)[1]) is None:
        return False
    if file.resolve() != path.resolve():
        return True
    if path in _hashes:
        return _hashes[path] != hashes[path]
    status = path.stat()
    return max(status.st_mtime, status.st_ctime) >= psutil.Process().create_time()


def _unload(files: Mapping[str, Path]) -> None:
    for name, file in [_imported(*each) for each in files.items()]:
        if file:
            del sys.modules[name]
            # Otherwise `from package import module` would still find it.
            parent, _, child = name.rpartition(".")
            getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)


def _remove_compiled(files: Mapping[str, Path]) -> None:
    """Python misses an edit that keeps the size within the same second."""
    for path in files.values():
        compiled = Path(cache_from_source(str(path)))
        with suppress(OSError):
            if compiled.stat().st_mtime_ns <= path.stat().st_ctime_ns:
                compiled.unlink()


def _run_file(path: str) -> ModuleType:
    # Under its own name, a file called openai.py would replace a module that is in use.
    name = f"_user_{digest(path)[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
