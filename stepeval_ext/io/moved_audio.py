"""Finding a record's audio files after the project or the cache has been moved."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import RunRecord


def find_moved_audio(record: RunRecord, record_path: Path, cache_dir: Path) -> RunRecord:
    """Return the record with the new path of each missing audio file that can be found."""
    finder = AudioFinder(record_path, cache_dir)
    tasks = (
        replace(
            task,
            items=tuple(map(finder.item, task.items)),
            outcomes=tuple(map(finder.outcome, task.outcomes)),
        )
        for task in record.tasks
    )
    return replace(record, tasks=tuple(tasks))


class AudioFinder:
    """Looks for the end of an old path under `cache_dir`, above `record_path`, and here."""

    def __init__(self, record_path: Path, cache_dir: Path) -> None:
        self._roots = [cache_dir, *record_path.resolve().parents, Path.cwd()]
        self._folders = cache(self._possible_folders)
        self._find = cache(self._find_file)

    def item(self, item: Item) -> Item:
        inputs = {name: self._clip(clip) for name, clip in item.inputs.items()}
        hashes = {clip.path: clip.sha256 for clip in item.inputs.values()}
        voice = item.voice_audio and self._find(item.voice_audio, hashes.get(item.voice_audio, ""))
        return replace(item, voice_audio=voice, inputs=inputs)

    def outcome(self, outcome: Outcome) -> Outcome:
        return replace(outcome, clip=outcome.clip and self._clip(outcome.clip))

    def _clip(self, clip: Clip) -> Clip:
        return replace(clip, path=self._find(clip.path, clip.sha256))

    def _find_file(self, old: Path, sha256: str) -> Path:
        """Return the first file with this hash. With no hash, its folder's name must match too."""
        if os.path.exists(old):  # noqa: PTH110 (Path.exists raises if a folder cannot be read)
            return old
        written = PureWindowsPath(old)  # it splits at both kinds of slash
        for folder in self._folders(written.parent.parts[bool(written.anchor) :]):
            new = folder / written.name
            with suppress(OSError, ValueError):
                if new.is_file() and (
                    digest_bytes(new.read_bytes()) == sha256
                    if sha256
                    else folder.name == written.parent.name
                ):
                    return new
        return old

    def _possible_folders(self, names: tuple[str, ...]) -> list[Path]:
        """Return the existing folders that end in the last of `names`, the longest match first."""
        endings = (names[start:] for start in range(len(names) + 1))
        folders = (root.joinpath(*ending) for ending in endings for root in self._roots)
        return list(filter(os.path.isdir, dict.fromkeys(folders)))
