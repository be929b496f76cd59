"""Records what a system used while it made clips, and finds out whether any of it has changed.

The system's worker reports events. Each is a kind and a name:

    source, read, library read, missing, written    a file, by who opened it and how
    listed                                          a folder
    command                                         a working folder and a command's words
    import                                          an installed package that its own code imports

From these come the inputs. An input's name is a path, `$VARIABLE`, `package NAME`, or `files` and
a pattern. Its value is a hash or a version, taken on this machine. No event reports that a variable
is read, so those count that the system's code, commands and configs name.

An anchor is a folder that a project's files move with: `cwd`, the class's own folder (`home`), or
the folder of a path in its arguments.
"""

import glob
import json
import os
import re
import secrets
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from importlib.util import source_from_cache
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.secrets import redact, slow_hash
from stepeval_ext.engine.cache.clips import append_line, system_folder
from stepeval_ext.engine.generation import mentions
from stepeval_ext.io.files import PACKAGE
from stepeval_ext.io.hashes import file_sha256
from stepeval_ext.io.migrations import released_inputs
from stepeval_ext.systems.worker.sources import in_standard_library, is_installed, package_folder

_PACKAGE, _PATTERN, _VARIABLE = "package ", "files ", "$"
_ABSENT = ""
_LARGE_WEIGHTS = 10_000_000
_OUTPUT = "written"
"""Logged as the value of an input that the system later writes, to take it off the list."""
_MACHINE_FILES = re.compile(
    r"/(proc|sys|etc|dev(?!/shm/)|run(?!/media/))/|.*\.(lock|pyc)$|.*[/\\]__pycache__[/\\]"
)
# Libraries keep their own state in these, which differs from machine to machine.
_LIBRARY_STATE = re.compile(
    r"/usr/share/|/(usr/)?(s?bin|lib(32|64|exec)?)/|.*/torchinductor_|.*\.cache$|"
    + re.escape(os.path.expanduser("~/."))  # noqa: PTH111 (Path.home may raise)
)
_HUB_FILES = re.compile(r".*/models--[^/]+/(refs|snapshots)/")
# These say where a job runs, or are secrets. Neither changes a clip.
_MACHINE_VARIABLES = re.compile(
    r"(PATH|HOME|USER|PWD|SHELL|HOSTNAME|TE?MP|TMPDIR|(LOCAL_)?RANK|CUDA_VISIBLE_DEVICES|"
    r"(SLURM|RAY|STEPEVAL|XDG|MASTER|GITHUB|PYTEST)_.*|.*(KEY|TOKEN|SECRET|PASSWORD|_PROXY))$",
    re.IGNORECASE,
)
_set_by_systems: dict[str, tuple[str | None, str | None]] = {}
"""For each variable that a system has set in this process: that value, and the user's."""


class InputLog:
    """The inputs of one class, under each identity that it has had.

    Args:
        cache_dir: Holds the logs, beside the index of the clips.
        anchors: Folders by their role, such as `cwd`. An input may have moved with any of them.
        sys_path: Where the system's interpreter looks for packages.
        own_folders: Those that the run itself writes in.
    """

    def __init__(
        self,
        cache_dir: Path,
        anchors: Mapping[str, str],
        sys_path: Sequence[str],
        own_folders: Collection[Path],
    ) -> None:
        self._cache_dir, self._anchors, self._sys_path = cache_dir, dict(anchors), list(sys_path)
        project = [Path(anchors["cwd"]), Path(anchors["home"])]
        # With export_dir=. the project's own files must still count.
        self._ignored = [f for f in own_folders if not any(p.is_relative_to(f) for p in project)]
        self._ignored.append(PACKAGE)
        self._environment = {name: _users_value(name) for name in {*os.environ, *_set_by_systems}}
        self._events: dict[str, set[str]] = {}
        self._logged: set[str] = set()
        self._file_name = f"{secrets.token_hex(8)}.inputs"
        self._lock = threading.Lock()

    def changes(self, identity: str) -> dict[str, str]:
        """Return the present value of each input that has changed since it was recorded."""
        found = {}
        for anchors, inputs in read_inputs(self._cache_dir, identity):
            for name, before in inputs.items():
                if (now := self._changed_value(identity, name, before, anchors)) is not None:
                    found[name] = now
        return found

    def record(
        self, identity: str, events: Iterable[Sequence[str]], started: float, given: Collection[str]
    ) -> None:
        """Log the inputs that new events show. Thread-safe.

        Args:
            identity: The system's.
            events: From one worker.
            started: When the system began to load. A newer file is its own output.
            given: The files of the request, which are in the clip's key already.
        """
        with self._lock:
            new: dict[str, set[str]] = {}
            for kind, name in events:
                if name not in given and name not in self._events.setdefault(kind, set()):
                    self._events[kind].add(name)
                    new.setdefault(kind, set()).add(name)
            names = set(self._input_names(new, started, given)) - self._logged
            inputs = {name: _salted(identity, name, self._value(name)) for name in sorted(names)}
            if written := new.get("written"):
                inputs |= dict.fromkeys(_among_outputs(self._logged, written), _OUTPUT)
            self._logged |= names
            if inputs:
                log = system_folder(self._cache_dir, identity) / self._file_name
                append_line(log, {"anchors": self._anchors, "inputs": inputs})

    def note_variables_set(self) -> None:
        """Remember what a system in this process has set, so that the next run can ignore it."""
        for name, value in os.environ.items():
            if value != self._environment.get(name):
                _set_by_systems[name] = value, self._environment.get(name)

    def _input_names(
        self, new: Mapping[str, set[str]], started: float, given: Collection[str]
    ) -> Iterator[str]:
        written, direct = self._events.get("written", set()), self._events.get("import", set())
        opened = {_source_of(path) for path in new.get("library read", ())}
        own = {_source_of(path) for kind in ("source", "read") for path in new.get(kind, ())}
        for path in {*opened, *own, *new.get("import", ())}:
            if package := _distribution_of(package_folder(Path(path))):
                yield _PACKAGE + package
        files = {path for path in opened if not _is_library_state(path)} | own
        files = {path for path in files if self._may_count(path, direct)}
        mentioned, variables = mentions.find(files, new.get("command", ()), self._anchors["cwd"])
        code = {*new.get("source", ()), *(p for p in files if not is_installed(Path(p)))}
        variables |= mentions.variables_in_code(code, self._environment)
        files |= {p for p in mentioned if self._may_count(p, direct) and not _is_library_state(p)}
        # It may have downloaded large weights just now. Those are no cache of its own.
        weights = set(filter(_is_large_weights, files))
        files = {path for path in files - written - {*given} if _existed_before(path, started)}
        files |= weights
        yield from files
        for path in new.get("missing", ()):
            if self._may_count(path, direct) and not Path(path).exists() and redact(path) == path:
                yield path
        for folder in self._events.get("listed", ()):
            patterns = {_PATTERN + pattern for pattern in _numbered_patterns(Path(folder), files)}
            yield from patterns - _among_outputs(patterns, written)
        for name in variables:
            value = self._environment.get(name)
            if not (_MACHINE_VARIABLES.match(name) or str(Path(value or "").absolute()) in written):
                yield _VARIABLE + name

    def _may_count(self, file: str, direct_imports: Collection[str]) -> bool:
        path = Path(file)
        # Of other packages than those that it imports itself, only the version counts.
        if folder := package_folder(path):
            return str(folder) in direct_imports and not _MACHINE_FILES.match(file)
        ours = any(path.is_relative_to(folder) for folder in self._ignored)
        return not (ours or in_standard_library(path) or _MACHINE_FILES.match(file))

    def _value(self, name: str) -> str:
        if name.startswith(_PACKAGE):
            found = distributions(name=name.removeprefix(_PACKAGE), path=self._sys_path)
            return next((each.version for each in found), _ABSENT)
        if name.startswith(_PATTERN):
            paths = glob.glob(name.removeprefix(_PATTERN))  # noqa: PTH207 (the pattern is absolute)
            return digest(sorted(Path(path).name for path in paths)) if paths else _ABSENT
        if name.startswith(_VARIABLE):
            value = self._environment.get(name.removeprefix(_VARIABLE))
            # As it is, and as it would be if the project had moved.
            return f"{digest(value)} {digest(value and without_anchors(value, self._anchors))}"
        return file_sha256(Path(name), self._cache_dir)

    def _changed_value(
        self, identity: str, name: str, before: str, anchors: Mapping[str, str]
    ) -> str | None:
        if name.startswith(_VARIABLE):
            now = self._value(name)
            same = {*_salted(identity, name, now).split()} & {*before.split()}
            return None if same else now.split()[-1]
        places = [name] if name.startswith(_PACKAGE) else self._places(name, anchors)
        values = [value for value in map(self._value, places) if value != _ABSENT]
        if values or before == _ABSENT:
            return next((value for value in values if value != before), None)
        # Any other absent input counts as unchanged: this may be the machine that only judges.
        deleted = mentions.is_config(name) and Path(name).parent.is_dir()
        return "deleted" if deleted and anchors == self._anchors else None

    def _places(self, name: str, anchors: Mapping[str, str]) -> list[str]:
        """Return where an input is if it has moved with an anchor, and last where it was."""
        prefix = _PATTERN * name.startswith(_PATTERN)
        places = []
        for role, before in anchors.items():
            if (now := self._anchors.get(role, before)) != before:
                with suppress(ValueError):  # on another drive
                    relative = os.path.relpath(name.removeprefix(prefix), before)
                    places.append(prefix + os.path.normpath(Path(now, relative)))
        return [*places, name]


def read_inputs(cache_dir: Path, identity: str) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Yield the anchors and the inputs of each line of an identity's logs."""
    folder = system_folder(cache_dir, identity)
    yield from released_inputs(folder)
    for log in sorted(folder.glob("*.inputs")):
        entries = []
        for line in log.read_bytes().splitlines():
            with suppress(ValueError):  # cut short by a crash, before its clip was stored
                entries.append(json.loads(line))
        outputs = {n for entry in entries for n, v in entry["inputs"].items() if v == _OUTPUT}
        for entry in entries:
            inputs = {n: v for n, v in entry["inputs"].items() if n not in outputs}
            yield entry["anchors"], {n: _salted(identity, n, v) for n, v in inputs.items()}


def _salted(identity: str, name: str, value: str) -> str:
    """Return an input's value with no plain hash in it. A variable may hold a password."""
    if not name.startswith(_VARIABLE):
        return value
    return re.sub("[0-9a-f]{64}", lambda plain: slow_hash(plain[0], identity + name), value)


def without_anchors(text: str, anchors: Mapping[str, str]) -> str:
    """Make a path relative to the project, if it is inside it."""
    inside = (role for role in ("home", "cwd") if text.startswith(anchors[role] + os.sep))
    return next((role + text.removeprefix(anchors[role]) for role in inside), text)


def is_named(name: str, words: Collection[str]) -> bool:
    """Return whether one of the lower-case words is the input's name, or a part of its path."""
    bare = name.removeprefix(_PACKAGE).removeprefix(_PATTERN).removeprefix(_VARIABLE).lower()
    return any(f"/{word.strip('/$')}/" in f"/{Path(bare).as_posix()}/" for word in words)


def _users_value(name: str) -> str | None:
    value = os.environ.get(name)
    set_by_system, before = _set_by_systems.get(name, (value, value))
    return before if value == set_by_system else value


def _source_of(path: str) -> str:
    with suppress(ValueError):
        return source_from_cache(path)
    return path


def _is_library_state(path: str) -> bool:
    if package_folder(Path(path)) or mentions.is_weights(path) or _HUB_FILES.match(path):
        return False
    return (
        bool(_LIBRARY_STATE.match(path)) or Path(path).resolve() == Path(sys.executable).resolve()
    )


def _is_large_weights(file: str) -> bool:
    path = Path(file)
    return mentions.is_weights(file) and path.is_file() and path.stat().st_size >= _LARGE_WEIGHTS


def _existed_before(path: str, started: float) -> bool:
    # A time in the future comes from another machine's clock.
    return Path(path).is_file() and not started <= Path(path).stat().st_mtime <= time.time() + 1


def _among_outputs(names: set[str], written: set[str]) -> set[str]:
    """Return the inputs that are written files, or patterns that match one."""
    patterns = {name for name in names if name.startswith(_PATTERN)}
    matching = {
        name
        for name in patterns
        if any(Path(file).match(name.removeprefix(_PATTERN)) for file in written)
    }
    return names & written | matching


def _numbered_patterns(folder: Path, files: Iterable[str]) -> Iterator[str]:
    """Yield `step*.pt` if it read `step100.pt`: it may take the newest that it finds."""
    for path in map(Path, files):
        # A package has a version, and transformers alone would give hundreds of patterns.
        if folder in path.parents and not package_folder(path):
            entry = glob.escape(path.relative_to(folder).parts[0])
            if (pattern := re.sub(r"\d+", "*", entry)) != entry:
                yield str(Path(glob.escape(str(folder)), pattern))


def _distribution_of(package: Path | None) -> str | None:
    return _distributions_in(package.parent).get(package.name) if package else None


@cache
def _distributions_in(site_packages: Path) -> dict[str, str]:
    """Return the distribution that installed each file or folder of `site_packages`."""
    owners: dict[str, str] = {}
    for each in distributions(path=[str(site_packages)]):
        name = each.metadata["Name"] or ""
        listed = re.findall(r"^([^/,]+)[^,]*\.(?:py|so|pyd),", each.read_text("RECORD") or "", re.M)
        entries = {
            *listed,
            name.replace("-", "_"),
            *(each.read_text("top_level.txt") or "").split(),
        }
        owners |= dict.fromkeys([*entries, *(f"{entry}.py" for entry in entries)], name)
    return owners
