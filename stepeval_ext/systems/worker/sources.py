"""The source of a system: its file, and every file of the user's own that it imports.

Imports are parsed, not run, so the answer does not depend on what a process happens to have loaded.
"""

from __future__ import annotations

import ast
import importlib.util
import sysconfig
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_file_target(module: str) -> bool:
    return module.endswith(".py")


def source_files(module: str, roots: list[str]) -> dict[str, Path]:
    """Return the system's source files, by their paths under their import roots.

    `module` is a dotted name or a file.
    """
    if is_file_target(module):
        first = {Path(module).name: Path(module)}
        package = ""
    else:
        package = module.partition(".")[0]
        first = dict(_files_of(module, roots, package))
        if not first and not _find_spec(package, roots):
            raise ModuleNotFoundError(f"No module named {package!r}")
    found: dict[str, Path] = {}
    seen: set[str] = set()
    waiting = list(first.items())
    while waiting:
        relative_path, file = waiting.pop()
        if relative_path not in found:
            found[relative_path] = file
            names = set(_imported_names(file, relative_path)) - seen
            seen |= names
            waiting += [each for name in names for each in _files_of(name, roots, package)]
    return dict(sorted(found.items()))


def _find_spec(name: str, roots: list[str]) -> ModuleSpec | None:
    try:
        return PathFinder.find_spec(name, roots) or importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def _files_of(name: str, roots: list[str], package: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of a module and its parent packages, unless they are another library's."""
    top, *rest = name.split(".")
    spec = _find_spec(top, roots) if top else None
    if spec is None:
        return
    folders = [Path(folder) for folder in spec.submodule_search_locations or []]
    if not folders and spec.origin and spec.origin.endswith(".py"):
        candidates = [(f"{top}.py", Path(spec.origin))]
    else:
        prefixes = ["/".join(rest[:depth]) for depth in range(len(rest) + 1)]
        suffixes = [f"{prefix}/__init__.py".lstrip("/") for prefix in prefixes] + [
            f"{prefix}.py" for prefix in prefixes[1:]
        ]
        candidates = [
            (f"{top}/{suffix}", folder / suffix) for folder in folders for suffix in suffixes
        ]
    for relative_path, file in candidates:
        if file.is_file() and (top == package or not is_installed(file)):
            yield relative_path, file


def imported_packages(module: str, files: dict[str, Path], roots: list[str]) -> set[Path]:
    """Return the folder or file of each installed package that the source `files` import."""
    names = {module.partition(".")[0]} if not is_file_target(module) else set()
    for relative_path, file in files.items():
        names |= {name.partition(".")[0] for name in _imported_names(file, relative_path)}
    specs = filter(None, (_find_spec(name, roots) for name in names if name))
    paths = (p for spec in specs for p in spec.submodule_search_locations or [spec.origin or ""])
    return set(filter(None, map(package_folder, map(Path, paths))))


def package_folder(file: Path) -> Path | None:
    """Return the folder or file in site-packages that holds `file`, if it is there."""
    inside = (path for path in (file, *file.parents) if path.parent.name in _LIBRARY_FOLDERS)
    return next(inside, None)


def in_standard_library(file: Path) -> bool:
    return _STANDARD_LIBRARY in file.parents and not package_folder(file)


def is_installed(file: Path) -> bool:
    return _STANDARD_LIBRARY in file.parents or not _LIBRARY_FOLDERS.isdisjoint(file.parts)


def _imported_names(file: Path, relative_path: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # importing it will say what is wrong
    parents = relative_path.split("/")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = parents[: len(parents) + 1 - node.level] if node.level else []
            base = ".".join([*start, *filter(None, [node.module])])
            yield from (f"{base}.{alias.name}" for alias in node.names)
