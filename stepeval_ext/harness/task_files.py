"""Finds and reads our tasks' YAML files without lm-eval's task index, which is slow to import."""

import fnmatch
import glob
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.task_folders import task_folders
from stepeval_ext.io.yaml_limits import require_yaml_within_limits

_GROUP_KEYS = {"group", "group_alias", "task", "aggregate_metric_list", "metadata", "include"}
_MAX_INCLUDE_DEPTH = 8


@dataclass(frozen=True)
class FunctionName:
    """The text of a `!function` tag, and the folder of the file that has it."""

    name: str
    folder: Path

    def load(self) -> Callable[..., Any]:
        """Import the function. As in lm-eval, a file beside the YAML comes before a package."""
        module, _, attribute = self.name.rpartition(".")
        file = self.folder / f"{module.replace('.', '/')}.py"
        try:
            if file.is_file():
                loaded = _load_file(file, file.stat().st_mtime_ns)
            else:
                loaded = import_module(module)
            function: Callable[..., Any] = getattr(loaded, attribute)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            raise InputError(
                f"!function {self.name}, in {self.folder}, cannot be imported: {error!r}. "
                "Check its name."
            ) from error
        return function


@cache
def _load_file(file: Path, modified: int) -> ModuleType:
    """Run a Python file, once for each time that it was modified."""
    module = sys.modules[str(file)] = ModuleType(str(file))
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


class TaskIndex:
    """The installed tasks and ours in `folders`, with the groups and tags that hold them."""

    def __init__(self, folders: Iterable[str | Path] = ()) -> None:
        self.files: dict[str, Path] = {}
        self._members: dict[str, list[str]] = {}
        self._tags: set[str] = set()
        self._overriding_groups: set[str] = set()
        for folder in (*task_folders(), *folders):
            for file in Path(folder).rglob("*.yaml"):
                self._add(file)

    @property
    def groups(self) -> dict[str, set[str]]:
        """The tasks of each group and tag."""
        return {name: set(self._leaves(name)) for name in self._members}

    def any_in(self, name: str) -> bool:
        """Return whether a name, pattern or path has a task of ours. Adds a path's files."""
        matches = self._matches(name)
        return any(task in self.files for match in matches for task in self._leaves(match))

    def all_in(self, name: str) -> bool:
        return self._known(name) and all(task in self.files for task in self._leaves(name))

    def find(self, names: Sequence[str]) -> dict[str, Path]:
        """Return the file of each task that the names, patterns or paths stand for, by its name."""
        matches = {name: self._matches(name) for name in names}
        found = {}
        for name, its_matches in matches.items():
            if not its_matches and name.endswith(".yaml"):
                require_yaml_within_limits(Path(name), read_bytes(Path(name)))
                raise InputError(f"{name} is not valid YAML, or not a task of stepeval's.")
            tasks = [task for match in its_matches for task in self._leaves(match)] or [name]
            for task in (task for task in tasks if task not in self._tags):
                if task not in self.files:
                    raise InputError(
                        f"'{task}' is not a task of stepeval's. "
                        f"{suggest(task, [*self.files, *self._members])} For a task of your own, "
                        "give the path of its YAML file. Run other tasks with lm_eval."
                    )
                found[task] = self.files[task]
            for group in self._overriding_groups:
                if any(group in self._tree(match) for match in its_matches):
                    raise InputError(
                        f"The group {group} overrides keys of its tasks, which only lm_eval "
                        "applies. Put those keys in the tasks' own files, and name the tasks."
                    )
        return found

    def _matches(self, name: str) -> list[str]:
        if name.endswith(".yaml") or (Path(name).is_dir() and not self._known(name)):
            pattern = name if name.endswith(".yaml") else f"{glob.escape(name)}/*.yaml"
            files = sorted(glob.glob(pattern))  # noqa: PTH207
            return [added for file in files if (added := self._add(Path(file)))]
        return sorted(fnmatch.filter([*self.files, *self._members], name))

    def _known(self, name: str) -> bool:
        return name in self.files or name in self._members

    def _leaves(self, name: str) -> Iterator[str]:
        return (n for n in self._tree(name) if n not in self._members or n in self._tags)

    def _tree(self, name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        yield name
        for member in () if name in within else self._members.get(name, ()):
            yield from self._tree(member, (*within, name))

    def _add(self, file: Path) -> str | None:
        config = read_task_file(file)
        task = config.get("task")
        if "group" in config and isinstance(task, list):
            group = str(config["group"])
            self._members[group] = [
                str(m.get("task") or m.get("group")) if isinstance(m, dict) else str(m)
                for m in task
            ]
            if config.keys() - _GROUP_KEYS or any(isinstance(m, dict) and len(m) > 1 for m in task):
                self._overriding_groups.add(group)
            return group
        if "stepeval_ext." not in getattr(config.get("class"), "name", str(config.get("class"))):
            return None
        if not isinstance(task, str):
            return None
        self.files[task] = file.absolute()
        tags = config.get("tag") or []
        for tag in [tags] if isinstance(tags, str) else tags:
            # lm-eval's own tasks may carry the same tag, so a tag is never ours alone.
            self._tags.add(tag)
            self._members.setdefault(tag, []).append(task)
        return task


def read_task_file(file: Path) -> dict[str, Any]:
    """Return a YAML's keys over those of the files that it includes. Imports no function."""
    configs = (config for _, config in _with_includes(file))
    return {key: value for config in configs for key, value in config.items() if key != "include"}


def check_task_file(file: Path) -> None:
    """Raise if a task's file, or one that it includes, is missing, broken or past the limits."""
    for path, config in _with_includes(file):
        require_yaml_within_limits(path, read_bytes(path))
        if not config and read_yaml(path) is None:
            raise InputError(f"{path} is not a YAML mapping. Check its syntax.")


def read_yaml(file: Path, loader: Any = yaml.SafeLoader) -> dict[str, Any] | None:
    """Return None for a broken file, which lm-eval will report itself."""
    try:
        config = yaml.load(file.read_bytes(), loader)
    except (OSError, ValueError, yaml.YAMLError):
        return None
    return config if isinstance(config, dict) else None


def _with_includes(
    file: Path, depth: int = _MAX_INCLUDE_DEPTH
) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    folder = file.resolve().parent
    Loader.add_constructor("!function", lambda _, node: FunctionName(str(node.value), folder))
    config = read_yaml(file, Loader) or {}
    includes = config.get("include") or []
    for name in ([includes] if isinstance(includes, str) else includes) if depth else []:
        yield from _with_includes(folder / name, depth - 1)
    yield file, config
