"""Tells one version of a system's class from another, so that no outdated clip is scored.

A system is its source, its arguments, the content of the files that they name, and the inputs
that it was seen to use. Where these are, and their times, do not count.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.clips import system_folder
from stepeval_ext.engine.generation.inputs import InputLog, is_named, without_anchors
from stepeval_ext.io.console import format_list, notice
from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.hashes import argument_files, file_sha256
from stepeval_ext.io.migrations import adopt_released_clips
from stepeval_ext.systems.definition import LocalSystemSpec


class Fingerprint:
    """Finds the `identity` under which a class's clips are stored, and says if it is a new one.

    Args:
        spec: The class and its arguments.
        source: The hash of each source file.
        home: The first of those files, or an empty text if they are installed.
        sys_path: Where the system's interpreter looks for packages.
        settings: Gives `cache_dir` and `ignore_changes`.
        own_folders: Those that the run itself writes in.
    """

    def __init__(
        self,
        spec: LocalSystemSpec,
        source: Mapping[str, str],
        home: str,
        sys_path: Sequence[str],
        settings: Settings,
        own_folders: Collection[Path],
    ) -> None:
        self._spec, self._cache_dir, self._own_folders = spec, settings.cache_dir, own_folders
        self._files = argument_files(spec.arguments, own_folders)
        self._stamps = _stamps(self._files)
        anchors = {"cwd": str(Path.cwd()), "home": str(Path(home).parent if home else Path.cwd())}
        for number, text in enumerate(self._files):
            path = Path(text).absolute()
            anchors[f"argument {number}"] = str(path if path.is_dir() else path.parent)
        self.inputs = InputLog(self._cache_dir, anchors, sys_path, own_folders)

        hashes = {
            file.as_posix(): file_sha256(file, self._cache_dir)
            for files in self._files.values()
            for file in files
        }
        chosen = self._chosen(self._by_content(spec.arguments, hashes))
        chosen["python"] = spec.python and without_anchors(spec.python, anchors)
        named = [self._content(text, hashes) for text in sorted(self._files) if _is_relative(text)]
        self.earlier = [digest([chosen, source, named])]
        """The identities whose aliases and logs of inputs lead to `identity`."""
        self.identity = adopt_released_clips(
            self.earlier[0],
            {**self._chosen(spec.arguments), "home": home},
            {**source, **self._stamps},
            partial(system_folder, self._cache_dir),
        )
        changes: dict[str, str] = {}
        # Each change leads to an identity of its own, whose runs may have seen other inputs.
        while changed := self._changes(settings.ignore_changes):
            self.earlier.append(self.identity)
            self.identity, changes = digest([self.identity, changed]), changes | changed
        self._report({**source, **hashes}, changes, home)

    def changed_during_run(self) -> list[str]:
        """Return the files, of those that the arguments name, that are no longer as they were."""
        now = _stamps(argument_files(self._spec.arguments, self._own_folders))
        return _differences(self._stamps, now)

    def _chosen(self, arguments: object) -> dict[str, object]:
        spec = self._spec
        name = spec.shipped or f"{Path(spec.module).name}:{spec.class_name}"
        chosen = {"arguments": arguments, "revision": spec.revision, "python": spec.python}
        return {"class": name, **chosen}

    def _by_content(self, value: object, hashes: Mapping[str, str]) -> object:
        """Replace each absolute path in the arguments by what it holds."""
        if isinstance(value, Mapping):
            return {name: self._by_content(each, hashes) for name, each in value.items()}
        if isinstance(value, list):
            return [self._by_content(each, hashes) for each in value]
        movable = isinstance(value, str) and value in self._files and not _is_relative(value)
        return self._content(str(value), hashes) if movable else value

    def _content(self, text: str, hashes: Mapping[str, str]) -> dict[str, str]:
        folder = Path(text) if Path(text).is_dir() else Path(text).parent
        return {f.relative_to(folder).as_posix(): hashes[f.as_posix()] for f in self._files[text]}

    def _changes(self, ignored: Collection[str]) -> dict[str, str]:
        changes = self.inputs.changes(self.identity)
        return {name: value for name, value in changes.items() if not is_named(name, ignored)}

    def _report(self, files: Mapping[str, str], changes: Mapping[str, str], home: str) -> None:
        """Say what differs from the last run of the same command."""
        command = digest([self._chosen(self._spec.arguments), home])
        last_run = system_folder(self._cache_dir, command).with_suffix(".json")
        now, before = {**files, **changes}, {}
        with suppress(OSError, ValueError):
            before = json.loads(last_run.read_bytes())
        if before.get("identity") == self.identity:
            return
        if changed := _differences(before["files"], now) if before else sorted(changes):
            remedy = " If that cannot change a clip, name it in the setting ignore_changes."
            notice(
                f"{format_list(changed)} changed since the last run, so {self._spec.title} is a "
                f"new system.{remedy if changes.keys() >= set(changed) else ''}"
            )
        write_atomically(last_run, json.dumps({"identity": self.identity, "files": now}).encode())


def _stamps(files: Mapping[str, Sequence[Path]]) -> dict[str, str]:
    stamps = {}
    for file in (file for group in files.values() for file in group):
        with suppress(OSError):  # a broken link
            status = file.stat()
            stamps[file.as_posix()] = f"{status.st_size} {status.st_mtime_ns}"
    return stamps


def _is_relative(text: str) -> bool:
    return not Path(text).is_absolute()


def _differences(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
