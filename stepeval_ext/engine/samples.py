"""A system's clips for each item, and reading those that are on disk already."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import FoundClips, Task
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import progress

MISSING = Failure("system", "missing clip")
_READERS = 4
_BATCH = 256


@dataclass(frozen=True, slots=True)
class Sample:
    """A system's attempt at one item in one iteration."""

    item: Item
    iteration: Iteration
    clip: Clip | Failure


def inspect_all(paths: Iterable[Path], title: str) -> dict[Path, Clip | Failure]:
    distinct = list(dict.fromkeys(paths))
    clips = {}
    with ThreadPoolExecutor(_READERS) as pool, progress(title, len(distinct)) as advance:
        # In batches, so that an error or Ctrl-C need not wait for every file.
        for start in range(0, len(distinct), _BATCH):
            batch = distinct[start : start + _BATCH]
            for path, clip in zip(batch, pool.map(inspect_clip, batch), strict=True):
                clips[path] = clip
                advance("clips")
    return clips


def found_takes(task: Task, items: Sequence[Item], found: FoundClips) -> list[Sample]:
    wanted = [(item, n, paths.get(item.id)) for item in items for n, paths in found.items()]
    clips = inspect_all((path for _, _, path in wanted if path), f"Reading {task.name}")
    return [Sample(item, n, clips[path] if path else MISSING) for item, n, path in wanted]


def refuse_shared_files(found: Iterable[tuple[Task, Sequence[Item], FoundClips]]) -> None:
    """Two tasks' rows may have one id, and in a flat folder would then get one file."""
    takers: dict[Path, tuple[Task, Item]] = {}
    for task, items, clips in found:
        for item in items:
            for path in filter(None, (paths.get(item.id) for paths in clips.values())):
                other, theirs = takers.setdefault(path, (task, item))
                if other is not task and (theirs.text, theirs.details) != (item.text, item.details):
                    raise InputError(
                        f"{path} would be the clip of different rows of {other.name} and "
                        f"{task.name}. Put each task's clips in a folder named for it."
                    )
