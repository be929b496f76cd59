"""`system=files`: clips that exist already, in a folder or listed in a manifest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tasks import FoundClips, Provenance, Task
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.manifests import (
    ITERATION_FOLDER,
    is_audio_name,
    is_edit_of_edit,
    normalize_file_name,
    split_iteration,
    without_audio_extension,
)
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.files_manifest import (
    clips_in_manifest,
    ids_by_name,
    manifest_path_for,
    read_provenance,
)


def build(arguments: Arguments) -> "ExistingClips":
    path = arguments.pop_path("path")
    allow_missing = arguments.values.pop("allow_missing", False)
    arguments.refuse_unknown(
        "system=files", ("system", "path", "name", "allow_missing", "devices", "ray")
    )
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
        return read_provenance(manifest, task) or Provenance(task.protocol, "unknown")

    def rows_to_run(self, task: Task, items: Sequence[Item]) -> Sequence[Item]:
        if not task.settings.only_present:
            return items
        if self.allow_missing or task.settings.allow_missing:
            raise InputError(
                "only_present leaves out the rows with no clip, and allow_missing counts them as "
                "wrong. Give one of the two."
            )
        if task.settings.baseline:
            raise InputError(
                "A test against baseline= needs a fair sample of the rows, and only_present does "
                "not give one. Remove one of the two."
            )
        clips = self._clips(task, items)
        present = [item for item in items if all(item.id in paths for paths in clips.values())]
        if not present:
            raise InputError(
                f"{task.name}: none of the {pluralize(len(items), 'chosen row')} has all its clips "
                f"in {self.path}. Add the clips, or choose other rows{' or iters' * task.numbered}."
            )
        if len(present) < len(items):
            warn(
                f"{task.name}: only {len(present):,} of {len(items):,} rows have their clips in "
                f"{self.path}. This is a partial run, and its scores are not those of the task."
            )
        return present

    def find(self, task: Task, items: Sequence[Item]) -> FoundClips:
        clips = self._clips(task, items)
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
                    "or score the rows that have clips (--metadata only_present=true), "
                    "or add allow_missing=true to --model_args to count them as wrong."
                )
            warn(f"{problem} They count as wrong.")
        return clips

    def _clips(self, task: Task, items: Sequence[Item]) -> FoundClips:
        """Return the clips that exist, at each iteration to score."""
        read = _clips_in_folder if self.path.is_dir() else clips_in_manifest
        found = read(self.path, task)
        if not task.numbered:
            found = {None: self._single_iteration(task, found)}
        if not any(found.values()):
            example = f"{'iter_0/' * task.numbered}{without_audio_extension(items[0].id)}.wav"
            raise InputError(
                f"{task.name}: all {pluralize(len(items), 'row')} are missing from {self.path}. "
                f"Expected files such as {example} in a folder, or rows with an audio_path in a "
                "manifest. Check path=."
            )
        return {n: found.get(n, {}) for n in self._iterations_to_score(task, found)}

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
    ids = ids_by_name(task.item_set.items, normalize_file_name)
    found: dict[Iteration, dict[str, Path]] = {}
    for root in _task_folders(folder, task):
        folders = list(_iteration_folders(root))
        clips = [
            (iteration if iteration is not None else in_name, item_id, path)
            for iteration, subfolder in folders
            for item_id, in_name, path in _clips_by_id(subfolder, ids)
            if task.numbered or in_name is None
        ]
        clips += [(None, *each) for each in _clips_in_splits(root, task.item_set.splits, ids)]
        clips += [(None, *each) for each in task.item_set.result_clips(root)]
        # An empty iter_3 means missing clips only if this task has an iteration 3.
        if any(iteration is not None for iteration, _, _ in clips):
            found = {n: {} for n, _ in folders if n in task.generation.iterations} | found
        for iteration, item_id, path in clips:
            first = found.setdefault(iteration, {}).setdefault(item_id, path)
            if first != path and not first.samefile(path):
                raise InputError(
                    f"{task.name}: there are two clips for {item_id}: {first} and {path}. "
                    "Move one of them away."
                )
    if None in found and len(found) > 1:
        raise InputError(
            f"{task.name}: {folder} has clips with iter_N in their folders or names and also "
            f"without it, such as {next(iter(found[None].values()))}. Move those into an iter_N "
            "folder, such as iter_0 for the clips before any edit, or away."
        )
    return found


def _task_folders(folder: Path, task: Task) -> list[Path]:
    names = {name.lower() for name in (task.name, *task.item_set.subset_names)}
    return [
        folder,
        *(Path(e) for e in _list_folder(folder) if e.name.lower() in names and e.is_dir()),
    ]


def _clips_in_splits(
    root: Path, splits: Sequence[str], ids: Mapping[str, str]
) -> Iterator[tuple[str, Path]]:
    """Yield the id and path of each clip in `SPLIT` or `SPLIT/wavs`. `root` may be one of those."""
    whole = Path(os.path.abspath(root))  # noqa: PTH100 (a link's own name counts)
    own_name = whole.parent.name if whole.name == "wavs" else whole.name
    for split in splits:
        top, prefix = root if own_name == split else root / split, f"{split}-"
        names = {n.removeprefix(prefix): each for n, each in ids.items() if n.startswith(prefix)}
        for subfolder in filter(Path.is_dir, (top, top / "wavs")):
            found = _clips_by_id(subfolder, names)
            yield from ((item_id, path) for item_id, number, path in found if number is None)


def _iteration_folders(root: Path) -> Iterator[tuple[Iteration, Path]]:
    yield None, root
    for child in _list_folder(root):
        if (match := ITERATION_FOLDER.fullmatch(child.name)) and child.is_dir():
            yield int(match[1]), Path(child)


def _clips_by_id(subfolder: Path, ids: dict[str, str]) -> Iterator[tuple[str, Iteration, Path]]:
    """Yield each clip's id, the iteration in its name, and its path."""

    def id_for(name: str) -> str | None:
        return ids.get(name) or ids.get(normalize_file_name(name))

    # Names are listed and looked up, never globbed: ids hold brackets.
    for child in _list_folder(subfolder):
        if not (is_audio_name(child.name) and child.is_file()):
            continue
        stem = without_audio_extension(child.name)
        name, iteration = (stem, None) if id_for(stem) else split_iteration(stem)
        if not (item_id := id_for(name)) or (iteration is None and name != stem):
            continue
        if is_edit_of_edit(stem) and not ITERATION_FOLDER.fullmatch(subfolder.name):
            raise InputError(f"{child.path} names several iterations. Move it to an iter_N folder.")
        yield item_id, iteration, Path(child)


def _list_folder(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda child: child.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable.") from error
