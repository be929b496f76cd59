"""`system=files`: clips that exist already, in a folder or listed in a manifest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tasks import FoundClips, Provenance, Task
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.manifests import ITERATION_FOLDER, normalize_file_name
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.files_manifest import (
    clips_in_manifest,
    manifest_path_for,
    read_provenance,
)

# The last few cannot be decoded. They are found so that the error can say so.
_EXTENSIONS = frozenset(
    "wav wave flac mp3 ogg oga opus aif aiff aifc au snd caf w64 rf64 sph nist voc "
    "m4a mp4 aac webm amr wma".split()
)


def build(arguments: Arguments) -> "ExistingClips":
    path = arguments.pop_path("path")
    allow_missing = arguments.values.pop("allow_missing", False)
    arguments.refuse_unknown("system=files", ("system", "path", "name", "allow_missing"))
    if path is None:
        raise InputError("system=files needs path=, a folder of clips or a manifest of them.")
    if not isinstance(allow_missing, bool):
        raise InputError(f"allow_missing is {allow_missing!r}. Give true or false.")
    if not path.exists():
        raise InputError(
            f"system=files: {path} does not exist. Set path= in --model_args to a folder of "
            "clips or a manifest of them."
        )
    return ExistingClips(path, allow_missing)


@dataclass(frozen=True)
class ExistingClips:
    path: Path
    allow_missing: bool

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    def provenance(self, task: Task) -> Provenance:
        manifest = manifest_path_for(task, self.path) if self.path.is_dir() else self.path
        return read_provenance(manifest) or Provenance(task.protocol, "unknown")

    def find(self, task: Task, items: Sequence[Item]) -> FoundClips:
        read = _clips_in_folder if self.path.is_dir() else clips_in_manifest
        found = read(self.path, task)
        if not task.numbered:
            found = {None: self._single_iteration(task, found)}
        if not any(found.values()):
            raise InputError(
                f"{task.name}: all {pluralize(len(items), 'row')} are missing from {self.path}. "
                f"Expected files such as {'iter_0/' * task.numbered}{items[0].id}.wav in a folder, "
                "or rows with an audio_path in a manifest. Check path=."
            )
        clips = {
            iteration: found.get(iteration, {})
            for iteration in self._iterations_to_score(task, found)
        }
        missing = [
            item.id if iteration is None else f"iter_{iteration}/{item.id}"
            for iteration, paths in clips.items()
            for item in items
            if item.id not in paths
        ]
        if missing:
            problem = (
                f"{task.name}: {len(missing):,} of {len(items) * len(clips):,} clips are missing "
                f"from {self.path}: {format_list(missing)}."
            )
            if not (self.allow_missing or task.settings.allow_missing):
                fewer = "or judge only some iterations (--metadata iters=0:1), " * task.numbered
                raise InputError(
                    f"{problem} Add them, {fewer}"
                    "or add allow_missing=true to --model_args to count them as wrong."
                )
            warn(f"{problem} They count as wrong.")
        return clips

    def _single_iteration(self, task: Task, found: FoundClips) -> Mapping[str, Path]:
        sets = [paths for paths in found.values() if paths] or [{}]
        if len(sets) > 1:
            raise InputError(
                f"{task.name} takes one clip for each row, and {self.path} has several iterations "
                "of them. Set path= to one."
            )
        return sets[0]

    def _iterations_to_score(self, task: Task, found: FoundClips) -> list[Iteration]:
        present = sorted(found, key=lambda iteration: iteration or 0)
        requested = task.settings.iters if task.numbered else None
        if requested is None:
            return present
        if present == [None]:
            raise InputError(
                f"{task.name}: iters is set, but the clips in {self.path} are unnumbered. "
                "Leave iters unset, or put the clips in iter_N folders."
            )
        if absent := [iteration for iteration in requested if iteration not in found]:
            have = ":".join(map(str, present))
            raise InputError(
                f"{task.name}: iters asks for iteration {absent[0]}, but its clips are missing "
                f"from {self.path}, which has {have}. Set iterations for this task only, as in "
                f"--metadata {task.name}.iters={have}"
            )
        return [*sorted(requested)]


def _clips_in_folder(folder: Path, task: Task) -> FoundClips:
    ids = {item.id: item.id for item in task.item_set.items}
    ids = {normalize_file_name(item_id): item_id for item_id in ids} | ids
    found: dict[Iteration, dict[str, Path]] = {}
    for root in _task_folders(folder, task):
        by_folder = {
            (iteration, subfolder): list(_clips_by_id(subfolder, ids))
            for iteration, subfolder in _iteration_folders(root)
        }
        numbered = any(
            clips for (iteration, _), clips in by_folder.items() if iteration is not None
        )
        for (iteration, _), clips in by_folder.items():
            # An empty iter_3 means missing clips only if this task has an iteration 3.
            if clips or (numbered and iteration in task.generation.iterations):
                found.setdefault(iteration, {})
            for item_id, path in clips:
                first = found[iteration].setdefault(item_id, path)
                if first != path and not first.samefile(path):
                    raise InputError(
                        f"{task.name}: there are two clips for {item_id}: {first} and {path}. "
                        "Move one of them away."
                    )
    if None in found and len(found) > 1:
        raise InputError(
            f"{task.name}: {folder} has clips in iter_N folders and also outside them, such as "
            f"{next(iter(found[None].values()))}. Move those into an iter_N folder, or away."
        )
    return found


def _task_folders(folder: Path, task: Task) -> list[Path]:
    names = {name.lower() for name in (task.name, *task.item_set.subset_names)}
    return [
        folder,
        *(Path(e) for e in _list_folder(folder) if e.name.lower() in names and e.is_dir()),
    ]


def _iteration_folders(root: Path) -> Iterator[tuple[Iteration, Path]]:
    yield None, root
    for child in _list_folder(root):
        if (match := ITERATION_FOLDER.fullmatch(child.name)) and child.is_dir():
            yield int(match[1]), Path(child)


def _clips_by_id(subfolder: Path, ids: dict[str, str]) -> Iterator[tuple[str, Path]]:
    # Names are listed and looked up, never globbed: ids hold brackets.
    for child in _list_folder(subfolder):
        stem, _, extension = child.name.rpartition(".")
        item_id = ids.get(stem) or ids.get(normalize_file_name(stem))
        if item_id and extension.lower() in _EXTENSIONS and child.is_file():
            yield item_id, Path(child)


def _list_folder(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda child: child.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from error
