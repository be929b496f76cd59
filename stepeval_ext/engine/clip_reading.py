"""Reading clips that exist already, which a `ClipFinder` or a manifest has located."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import ClipFinder, FoundClips, Task
from stepeval_ext.engine.clip_state import RowClip, RowClips, TaskRows
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import format_list, pluralize, progress
from stepeval_ext.io.hashes import ClipReader
from stepeval_ext.io.manifests import audio_path, written_path
from stepeval_ext.io.rows import Row

MISSING = Failure("system", "missing clip")
_THREADS = 4
_BATCH_SIZE = 256


def find_row_clips(finder: ClipFinder, work: TaskRows, cache_dir: Path) -> RowClips:
    """Return each task's clips. Every task is checked before the first clip is read."""
    found = {task.name: finder.find(task, items) for task, items in work}
    _refuse_shared_files(work, found)
    row_clips = {}
    for task, items in work:
        judged = task.judged_iterations(paths := found[task.name])
        wanted = [(i, n, paths[n].get(i.id)) for i in items for n in judged]
        files = [path for _, _, path in wanted if path]
        read = read_clips(files, cache_dir, f"Reading {task.name}")
        row_clips[task.name] = [
            RowClip(i, n, read[path] if path else MISSING) for i, n, path in wanted
        ]
    return row_clips


def read_clips(files: Sequence[Path], cache_dir: Path, title: str) -> dict[Path, Clip | Failure]:
    """Return each file's clip. One that has not changed since an earlier run is not read again."""
    reader = ClipReader(cache_dir)
    known = {path: clip for path in files if (clip := reader.known(path))}
    read = _inspect_all((path for path in files if path not in known), title, reader.read)
    reader.save()
    return read | known


def read_manifest_clips(
    rows: Sequence[Row], allow_missing: bool, effect: str
) -> list[Clip | Failure]:
    """Return the clip that each row names.

    Args:
        rows: Rows with an `audio_path`.
        allow_missing: Whether an absent file gives `MISSING`, and not an error.
        effect: What `--allow-missing` does in this command, for the error.
    """
    paths = [audio_path(row) for row in rows]
    missing = [row for row, path in zip(rows, paths, strict=True) if not path.is_file()]
    if missing and not allow_missing:
        raise missing[0].error(
            f"{len(missing):,} of {pluralize(len(rows), 'clip')} are missing: "
            f"{format_list([written_path(row) for row in missing])}. Give paths relative to the "
            f"working directory or to this file, or add --allow-missing to {effect}."
        )
    clips = _inspect_all((path for path in paths if path.is_file()), "Reading")
    return [clips.get(path, MISSING) for path in paths]


def _inspect_all(
    paths: Iterable[Path], title: str, read: Callable[[Path], Clip | Failure] = inspect_clip
) -> dict[Path, Clip | Failure]:
    distinct = list(dict.fromkeys(paths))
    clips = {}
    with ThreadPoolExecutor(_THREADS) as pool, progress(title, len(distinct)) as advance:
        # In batches, so that an error or Ctrl-C need not wait for every file.
        for start in range(0, len(distinct), _BATCH_SIZE):
            batch = distinct[start : start + _BATCH_SIZE]
            for path, clip in zip(batch, pool.map(read, batch), strict=True):
                clips[path] = clip
                advance("clips")
    return clips


def _refuse_shared_files(work: TaskRows, found: Mapping[str, FoundClips]) -> None:
    """Raise if rows of two tasks got one file, as rows with the same id do in a flat folder."""
    owners: dict[Path, tuple[Task, Item]] = {}
    for task, items in work:
        for item in items:
            for path in filter(None, (paths.get(item.id) for paths in found[task.name].values())):
                other, theirs = owners.setdefault(path, (task, item))
                if other is not task and (theirs.text, theirs.details) != (item.text, item.details):
                    raise InputError(
                        f"{path} would be the clip of different rows of {other.name} and "
                        f"{task.name}. Put each task's clips in a folder named for it."
                    )
