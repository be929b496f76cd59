"""The clips in `cache_dir`, each named by its content, and the index of which request gave which.

Each run appends to an index file of its own. So the index needs no locks, on any disk, and the
folders of two machines can be copied into one.
"""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.hashes import ClipReader

FORMAT = 1
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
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
    """Whether the system was seen to be up when it failed. Earlier releases did not check."""
    system: str = ""
    usd: float | None = None
    """What a speech service charged for it. None if that is not known."""


class ClipIndex:
    """The stored clips and failures of one generator or editor."""

    def __init__(self, cache_dir: Path, identity: str) -> None:
        self.cache_dir, self.reader = cache_dir, ClipReader(cache_dir)
        self.made_at: dict[str, float] = {}
        """When each clip that `get` has returned was made, by its key."""
        self.used: dict[str, str | None] = {}
        """The hash of each clip that was returned or added, or None for a failure, by its key."""
        self._folder = system_folder(cache_dir, identity)
        self._own_file = self._folder / f"{secrets.token_hex(8)}.jsonl"
        self._entries: defaultdict[str, list[IndexEntry]] = defaultdict(list)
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
                    entry = IndexEntry.model_validate_json(line)
                    self._entries[entry.key].append(entry)

    def __contains__(self, key: str) -> bool:
        """Return whether a clip was ever made for the key. Reads no audio."""
        return any(entry.sha256 for entry in self._entries.get(key, ()))

    def get(self, key: str) -> Clip | Failure | None:
        """Return the oldest intact clip, so that a score never changes, or else the failure."""
        entries = sorted(self._entries.get(key, ()), key=lambda entry: entry.time)
        for entry in entries:
            if entry.sha256 and (path := clip_path(self.cache_dir, entry.sha256)).is_file():
                clip = self.reader.read(path)
                if isinstance(clip, Clip) and clip.sha256 == entry.sha256:
                    self.made_at[key], self.used[key] = entry.time, clip.sha256
                    return clip
        if entries and entries[-1].confirmed:
            self.used[key] = None
            return entries[-1].failure
        return None

    def entries(self) -> list[IndexEntry]:
        return [entry for entries in self._entries.values() for entry in entries]

    def add(self, key: str, made: Clip | Failure, system: str = "", usd: float | None = 0) -> None:
        entry: dict[str, object] = {"key": key, "time": time.time(), "system": system, "usd": usd}
        self.used[key] = made.sha256 if isinstance(made, Clip) else None
        if isinstance(made, Clip):
            entry["sha256"] = made.sha256
        else:
            entry |= {"failure": asdict(made), "confirmed": True}
        append_line(self._own_file, entry)
