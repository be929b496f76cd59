"""Whether an `lm_eval` command line names our tasks, found without indexing lm-eval's own."""

import fnmatch
import glob
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stepeval_ext.core.errors import InputError
from stepeval_ext.harness.context import MODEL
from stepeval_ext.io.files import shipped_config
from stepeval_ext.io.task_folders import task_folders
from stepeval_ext.io.yaml_limits import require_yaml_within_limits


@dataclass(frozen=True)
class Selection:
    config_path: Path | None
    config: Mapping[str, Any]
    only_ours: bool
    task_files: Mapping[str, Path]
    error: InputError | None
    """Why the --config file is refused. A run with none of our tasks is left to lm-eval."""


def select(args: Namespace) -> Selection | None:
    """Return None unless this is a run with at least one of our tasks."""
    if getattr(args, "command", None) != "run":
        return None
    config_path = shipped_config(args.config) if args.config else None
    config, error = _read_config(config_path) if config_path else ({}, None)
    wanted = args.tasks or config.get("tasks") or []
    listed = [wanted] if isinstance(wanted, str) else wanted
    names = [name for entry in listed for name in str(entry).split(",")]

    include = args.include_path or config.get("include_path") or []
    folders = [*task_folders(), *([include] if isinstance(include, str) else include)]
    ours = _OurTasks(file for folder in folders for file in Path(folder).rglob("*.yaml"))
    # No short cut: looking at a name also adds a YAML given by its path to `files`.
    involved = [ours.any_in(name) for name in names]
    if not any(involved) and not (error and MODEL in (args.model, *config["tasks"])):
        return None
    only_ours = all(ours.all_in(name) for name in names)
    return Selection(config_path, config, only_ours, ours.files, error)


def _read_config(path: Path) -> tuple[dict[str, Any], InputError | None]:
    """Load a --config file. One past the limits gives its first words as `tasks`, and an error."""
    try:
        content = path.read_bytes()
        require_yaml_within_limits(path, content)
    except OSError:
        return {}, None
    except InputError as error:
        return {"tasks": set(re.findall(r"\w+", content[:50_000].decode(errors="ignore")))}, error
    return _read(path) or {}, None


class _OurTasks:
    def __init__(self, files: Iterable[Path]) -> None:
        self.files: dict[str, Path] = {}
        self._members: dict[str, list[str]] = {}
        for file in files:
            self._add(file)

    def any_in(self, name: str) -> bool:
        if name.endswith(".yaml") or (Path(name).is_dir() and not self._known(name)):
            pattern = name if name.endswith(".yaml") else f"{glob.escape(name)}/*.yaml"
            found = [self._add(Path(file)) for file in glob.glob(pattern)]  # noqa: PTH207
            return any(self.any_in(task) for task in found if task)
        matches = fnmatch.filter([*self.files, *self._members], name)
        return any(task in self.files for match in matches for task in self._leaves(match))

    def all_in(self, name: str) -> bool:
        return self._known(name) and all(task in self.files for task in self._leaves(name))

    def _known(self, name: str) -> bool:
        return name in self.files or name in self._members

    def _leaves(self, name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        if name not in self._members or name in within:
            yield name
            return
        for member in self._members[name]:
            yield from self._leaves(member, (*within, name))

    def _add(self, file: Path) -> str | None:
        config = _with_includes(file)
        task = config.get("task")
        if "group" in config and isinstance(task, list):
            self._members[config["group"]] = [
                str(m.get("task") or m.get("group")) if isinstance(m, dict) else str(m)
                for m in task
            ]
            return str(config["group"])
        if "stepeval_ext." not in str(config.get("class")) or not isinstance(task, str):
            return None
        self.files[task] = file.absolute()
        tags = config.get("tag") or []
        for tag in [tags] if isinstance(tags, str) else tags:
            # lm-eval's own tasks may carry the same tag, so a tag is never ours alone.
            self._members.setdefault(tag, [tag]).append(task)
        return task


def _with_includes(file: Path, depth: int = 8) -> dict[str, Any]:
    config = _read(file, _TagsAsText) or {}
    includes = config.get("include") or []
    merged: dict[str, Any] = {}
    for name in ([includes] if isinstance(includes, str) else includes) if depth else []:
        merged |= _with_includes(file.parent / name, depth - 1)
    return merged | config


class _TagsAsText(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads `!function a.b` as "a.b", and imports nothing."""


_TagsAsText.add_constructor("!function", lambda loader, node: str(node.value))


def _read(file: Path, loader: Any = yaml.SafeLoader) -> dict[str, Any] | None:
    """Return None for a broken file, which lm-eval will report itself."""
    try:
        config = yaml.load(file.read_bytes(), loader)
    except (OSError, ValueError, yaml.YAMLError):
        return None
    return config if isinstance(config, dict) else None
