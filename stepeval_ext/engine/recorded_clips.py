"""The clips of a record, checked to be still there, byte for byte."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_reading import read_clips
from stepeval_ext.engine.clip_state import RowClip
from stepeval_ext.io.console import format_list, pluralize
from stepeval_ext.io.hashes import file_sha256


def recorded_clips(task: Task, outcomes: Sequence[Outcome], cache_dir: Path) -> list[RowClip]:
    """Return the clip of each outcome. One that had no clip has the same failure as before."""
    items = {item.id: item for item in task.item_set.items}
    files = ((o.clip.path, o.clip.sha256) for o in outcomes if o.clip)
    read, clips = _read_unchanged(files, cache_dir, task.name), []
    for each in outcomes:
        clip = read[each.clip.path] if each.clip and not each.system_failed else each.failure
        if not clip:
            raise InputError(f"{task.name} lacks the clip of {each.item_id}. Put it back.")
        if isinstance(clip, Clip) and each.clip and each.clip.timing:
            clip = replace(clip, timing=each.clip.timing)
        clips.append(RowClip(items[each.item_id], each.iteration, clip))
    return clips


def _read_unchanged(
    expected: Iterable[tuple[Path, str]], cache_dir: Path, name: str
) -> Mapping[Path, Clip | Failure]:
    """Read the files as a run would, or raise an InputError if any is absent or has changed.

    Args:
        expected: Each file, with the hash that the run gives it, or "" if it gives none.
        cache_dir: Where the results of earlier readings are kept.
        name: What the files belong to, for messages.
    """
    files = list(dict.fromkeys(expected))
    if absent := [path for path, _ in files if not os.path.isfile(path)]:  # noqa: PTH113
        raise InputError(
            f"{name} lacks {_listed(absent, len(files))}. If they were moved, put them back, or "
            "give the --cache_dir that has them. If they were pruned, run lm_eval again."
        )
    clips = read_clips([path for path, _ in files], cache_dir, f"Reading {name}")

    def actual(path: Path) -> str:
        clip = clips[path]
        return clip.sha256 if isinstance(clip, Clip) else file_sha256(path, cache_dir)

    if changed := [path for path, sha256 in files if sha256 and sha256 != actual(path)]:
        raise InputError(
            f"Since the run, {name} has other audio in {_listed(changed, len(files))}. Put the "
            "old files back, or run lm_eval on the new ones."
        )
    return clips


def _listed(paths: list[Path], total: int) -> str:
    names = format_list([str(path) for path in paths], 1)
    return f"{len(paths):,} of its {pluralize(total, 'clip')}: {names}"
