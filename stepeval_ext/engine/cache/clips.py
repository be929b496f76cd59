"""The clips in `cache_dir`, each named by its content, and the index of which request gave which.

Each run appends to an index file of its own. So the index needs no locks, on any disk, and the
folders of two machines can be copied into one.
"""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.items import Clip, Timing
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.hashes import ClipReader

FORMAT = 1
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
_MARK = "mark-"
_LAST_TIME = 1e11  # in the year 5138, which a datetime can still hold


def clip_folder(cache_dir: Path) -> Path:
    return cache_dir / "clips"


def clip_path(cache_dir: Path, sha256: str, suffix: str = ".wav") -> Path:
    return clip_folder(cache_dir) / sha256[:2] / f"{sha256}{suffix}"


def add_clip(cache_dir: Path, data: bytes, suffix: str = ".wav") -> Path:
    path = clip_path(cache_dir, digest_bytes(data), suffix)
    if not path.is_file() or path.read_bytes() != data:
        write_atomically(path, data)
    return path


def system_folder(cache_dir: Path, identity: str) -> Path:
    return cache_dir / f"made-{FORMAT}" / identity[:32]


def system_folders(cache_dir: Path) -> list[Path]:
    return sorted(path for path in (cache_dir / f"made-{FORMAT}").glob("*") if path.is_dir())


def append_line(path: Path, entry: Mapping[str, object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
    except OSError as error:
        raise IncompleteError(
            f"Could not write {path}: {error.strerror}. Free some space, then run the same "
            "command again. The clips so far are kept."
        ) from error


class IndexEntry(BaseModel):
    key: str
    time: float = Field(ge=0, lt=_LAST_TIME)
    sha256: Hash | None = None
    failure: Failure | None = None
    confirmed: bool = False
    """Whether the system was seen to be up when it failed. If not, the row is tried again."""
    system: str = ""
    usd: float | None = None
    """What a speech service charged for it. None if that is not known."""
    clip_set: str = Field(default="", pattern="^[0-9a-f]{0,16}$")
    """The clips of one set come from one version of the system."""
    batch: str = ""
    """As in `GenerationJob`."""
    timing: Timing | None = None
    state: str = ""
    """A hash of the weights of the object that made it."""
    imported: bool = False
    drops: Hash | None = None
    """A clip of this key and set that was pruned and replaced. It is not used if it comes back."""
    file: str = Field(default="", exclude=True)
    """The index file that it was read from, which stands for the run that made it."""


class ClipIndex:
    """The stored clips and failures of one generator or editor, in sets.

    With a `state`, those made in another state are left out.
    """

    def __init__(self, cache_dir: Path, identity: str, state: str = "") -> None:
        self.cache_dir, self.reader = cache_dir, ClipReader(cache_dir)
        self.used: dict[str, str | None] = {}
        """The hash of each clip that the run has used, or None for a failure, by its key."""
        self._folder, self._state = system_folder(cache_dir, identity), state
        self._own_file = self._folder / f"{secrets.token_hex(8)}.jsonl"
        self._sets: defaultdict[str, dict[str, list[IndexEntry]]] = defaultdict(dict)
        self._last_used: dict[str, tuple[bool, float]] = {}
        self._dropped: set[tuple[str, str, str | None]] = set()
        self._read_up_to: dict[Path, int] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the entries that are new, including those of shards and other runs."""
        for file in self._folder.glob("*.jsonl"):
            start = self._read_up_to.get(file, 0)
            try:
                lines, newline, _ = file.read_bytes()[start:].rpartition(b"\n")
            except OSError as error:
                raise IncompleteError(
                    f"Cannot read {file}: {error.strerror}. It lists clips that are made already: "
                    "make it readable, and run the same command again."
                ) from error
            self._read_up_to[file] = start + len(lines + newline)
            for line in lines.splitlines():
                # If a crash cut a line short, only that clip is lost.
                with suppress(ValidationError):
                    self._read(IndexEntry.model_validate_json(line), file.name)

    def __contains__(self, key: str) -> bool:
        """Return whether a clip was ever made for the key. Reads no audio."""
        return any(entry.sha256 for entry in self._entries(key, self._sets))

    def sets(self) -> list[str]:
        """Return the sets' names, the latest first. Imported ones go last."""
        return sorted(self._last_used, key=self._last_used.__getitem__, reverse=True)

    def clip(self, key: str, sets: Iterable[str]) -> tuple[IndexEntry, Clip] | None:
        """Return the oldest intact clip, so that a score never changes."""
        for entry in self._entries(key, sets):
            if entry.sha256 and (path := clip_path(self.cache_dir, entry.sha256)).is_file():
                clip = self.reader.read(path)
                if isinstance(clip, Clip) and clip.sha256 == entry.sha256:
                    return entry, clip
        return None

    def failure(self, key: str, sets: Iterable[str]) -> IndexEntry | None:
        entries = self._entries(key, sets)
        return entries[-1] if entries and entries[-1].confirmed else None

    def adds_to(self, sets: Sequence[str], other: str, keys: Iterable[str]) -> bool:
        """Return whether the `other` set has a clip for one of the keys, and agrees with `sets`.

        Two sets with different clips for one request may come from two versions of the system.
        """
        if not any(self.clip(key, [other]) for key in keys):
            return False
        for name in sets:
            for key in self._sets[name].keys() & self._sets[other].keys():
                ours, theirs = self.clip(key, [name]), self.clip(key, [other])
                if ours and theirs and ours[1].sha256 != theirs[1].sha256:
                    return False
                if theirs and theirs[0].imported and not ours and self.failure(key, [name]):
                    return False
        return True

    def entries(self) -> list[IndexEntry]:
        return [e for by_key in self._sets.values() for group in by_key.values() for e in group]

    def add(self, key: str, made: Clip | Failure, **fields: object) -> None:
        """Store a result, with other `fields` of `IndexEntry`."""
        self.used[key] = made.sha256 if isinstance(made, Clip) else None
        failure = {"failure": asdict(made), "confirmed": True} if isinstance(made, Failure) else {}
        self._write(key=key, sha256=self.used[key], **failure, **fields)

    def drop_if_pruned(self, clip: IndexEntry) -> None:
        """Keep a clip that is about to be imported from taking the place of a later one."""
        if clip.sha256 and not clip_path(self.cache_dir, clip.sha256).is_file():
            for entry in self._entries(clip.key, self._sets):
                if entry.sha256 == clip.sha256:
                    self._write(key=clip.key, clip_set=entry.clip_set, drops=clip.sha256)

    def mark_used(self, sets: Iterable[str]) -> None:
        """Make these the latest sets."""
        for name in sets:
            self._write(key="", clip_set=name)

    def mark(self, name: str, marks: Iterable[str]) -> None:
        """Note facts about a set. Each is an empty file, since shards write at the same time."""
        for path in (self._folder / f"{_MARK}{name}-{mark}" for mark in marks):
            if not path.exists():
                write_atomically(path, b"")

    def marks(self) -> defaultdict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for path in self._folder.glob(f"{_MARK}*"):
            name, _, mark = path.name.removeprefix(_MARK).partition("-")
            found[name].add(mark)
        return found

    def _entries(self, key: str, sets: Iterable[str]) -> list[IndexEntry]:
        entries = (entry for name in sets for entry in self._sets[name].get(key, ()))
        kept = (e for e in entries if (e.clip_set, key, e.sha256) not in self._dropped)
        return sorted(kept, key=lambda entry: entry.time)

    def _read(self, entry: IndexEntry, file: str) -> None:
        if self._state and entry.state not in ("", self._state):
            return
        if entry.drops:
            self._dropped.add((entry.clip_set, entry.key, entry.drops))
            return
        entry.file, used = file, (not entry.imported, entry.time)
        self._last_used[entry.clip_set] = max(used, self._last_used.get(entry.clip_set, used))
        if entry.key:
            self._sets[entry.clip_set].setdefault(entry.key, []).append(entry)

    def _write(self, **fields: object) -> None:
        append_line(self._own_file, {"time": time.time(), "state": self._state, **fields})
