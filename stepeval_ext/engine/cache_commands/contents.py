"""What a cache holds: its clips, the systems that made them, and the runs that used them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.engine.cache.clips import ClipIndex, IndexEntry, clip_folder, system_folders
from stepeval_ext.engine.cache.runs import LoggedRun, RunKeys, read_runs

_ID_LENGTH = 8
_PARTS = {"clips": "clips", "store": "verdicts", "data": "downloads", "records": "records"}


@dataclass(frozen=True)
class StoredSystem:
    """A generator or an editor that has clips in the cache."""

    folder: str
    entries: list[IndexEntry]
    """Those whose clip is on disk."""

    @property
    def id(self) -> str:
        return self.folder[:_ID_LENGTH]

    @property
    def title(self) -> str:
        return next((entry.system for entry in self.entries if entry.system), "unknown")


class CacheContents:
    def __init__(self, cache_dir: Path) -> None:
        self.cache_dir = cache_dir
        self.files: dict[str, dict[Path, os.stat_result]] = {}
        """The files of each clip, by its hash."""
        for path, status in _files_under(clip_folder(cache_dir)):
            self.files.setdefault(path.stem, {})[path] = status
        self.runs: list[tuple[LoggedRun, RunKeys]] = read_runs(cache_dir)
        self.systems: list[StoredSystem] = []
        for folder in system_folders(cache_dir):
            entries = ClipIndex(cache_dir, folder.name).entries()
            # Several sets can list one clip.
            if on_disk := {(e.key, e.sha256): e for e in entries if e.sha256 in self.files}:
                self.systems.append(StoredSystem(folder.name, list(on_disk.values())))

    def size(self, clips: Iterable[str | None]) -> int:
        """Return the bytes of those clips that are on disk."""
        files = (self.files.get(sha256 or "", {}) for sha256 in set(clips))
        return sum(status.st_size for each in files for status in each.values())

    def runs_of(self, system: StoredSystem) -> list[LoggedRun]:
        return [
            run
            for run, keys in self.runs
            if any(each.identity.startswith(system.folder) and each.clips for each in keys.systems)
        ]

    def last_used(self, system: StoredSystem) -> float:
        return max([*(e.time for e in system.entries), *(r.logged for r in self.runs_of(system))])

    def sizes_by_part(self) -> dict[str, int]:
        sizes = dict.fromkeys([*_PARTS.values(), "other"], 0)
        for path, status in _files_under(self.cache_dir):
            top = path.relative_to(self.cache_dir).parts[0].partition(".")[0]
            sizes[_PARTS.get(top, "other")] += status.st_size
        return sizes


def speech_cost(entries: Iterable[IndexEntry]) -> float | None:
    """Return what speech services charged for the clips, or None if that is not known of all."""
    prices = [entry.usd for entry in entries]
    return None if None in prices else sum(filter(None, prices))


def _files_under(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # a run's temporary file
                yield path, path.stat()
