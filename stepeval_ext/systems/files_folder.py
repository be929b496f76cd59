"""Finding a task's clips in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.core.tasks import FoundClips, Task
from stepeval_ext.io.manifests import ITERATION_FOLDER, plain_file_name

# The last few cannot be decoded. They are found so that the error can say so.
_EXTENSIONS = frozenset(
    "wav wave flac mp3 ogg oga opus aif aiff aifc au snd caf w64 rf64 sph nist voc "
    "m4a mp4 aac webm amr wma".split()
)


def clips_in_folder(folder: Path, task: Task) -> FoundClips:
    ids = {item.id: item.id for item in task.item_set.items}
    ids = {plain_file_name(item_id): item_id for item_id in ids} | ids
    found: dict[Iteration, dict[str, Path]] = {}
    for root in _roots(folder, task):
        here = {(iteration, place): list(_clips(place, ids)) for iteration, place in _places(root)}
        numbered = any(clips for (iteration, _), clips in here.items() if iteration is not None)
        for (iteration, _), clips in here.items():
            # An empty iter_3 is unfinished work for emotion, and other tasks' for paralinguistic.
            if clips or (numbered and iteration in task.generation.iterations):
                found.setdefault(iteration, {})
            for item_id, path in clips:
                first = found[iteration].setdefault(item_id, path)
                if first != path and not first.samefile(path):
                    raise InputError(
                        f"{task.name}: two clips stand for {item_id}: {first} and {path}. "
                        "Move one of them away."
                    )
    if None in found and len(found) > 1:
        raise InputError(
            f"{task.name}: {folder} has clips in iter_N folders and also outside them, such as "
            f"{next(iter(found[None].values()))}. Move those into an iter_N folder, or away."
        )
    return found


def _roots(folder: Path, task: Task) -> list[Path]:
    names = {name.lower() for name in (task.name, *task.item_set.subset_names)}
    return [folder, *(Path(e) for e in _entries(folder) if e.name.lower() in names and e.is_dir())]


def _places(root: Path) -> Iterator[tuple[Iteration, Path]]:
    yield None, root
    for entry in _entries(root):
        if (match := ITERATION_FOLDER.fullmatch(entry.name)) and entry.is_dir():
            yield int(match[1]), Path(entry)


def _clips(place: Path, ids: dict[str, str]) -> Iterator[tuple[str, Path]]:
    # Names are listed and looked up, never globbed: ids hold brackets.
    for entry in _entries(place):
        stem, _, extension = entry.name.rpartition(".")
        item_id = ids.get(stem) or ids.get(plain_file_name(stem))
        if item_id and extension.lower() in _EXTENSIONS and entry.is_file():
            yield item_id, Path(entry)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from error
