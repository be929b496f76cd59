"""`system=files`: clips that exist already, in a folder or listed in a manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tasks import FoundClips, Provenance, Task
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.exported import manifest_of, provenance_in
from stepeval_ext.systems.files_folder import clips_in_folder
from stepeval_ext.systems.files_manifest import clips_in_manifest


def build(arguments: Arguments) -> "Files":
    path = arguments.take_path("path")
    allow_missing = arguments.values.pop("allow_missing", False)
    arguments.require_no_more("system=files", ("system", "path", "name", "allow_missing"))
    if path is None:
        raise InputError("system=files needs path=, a folder of clips or a JSONL file of them.")
    if not isinstance(allow_missing, bool):
        raise InputError(f"allow_missing is {allow_missing!r}. Give true or false.")
    if not path.exists():
        raise InputError(
            f"system=files: {path} does not exist. Set path= in --model_args to a folder of "
            "clips or a JSONL file of them."
        )
    return Files(path, allow_missing)


@dataclass(frozen=True)
class Files:
    path: Path
    allow_missing: bool

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    def provenance(self, task: Task) -> Provenance:
        manifest = manifest_of(task, self.path) if self.path.is_dir() else self.path
        return provenance_in(manifest) or Provenance(task.protocol, "unknown")

    def find(self, task: Task, items: Sequence[Item]) -> FoundClips:
        read = clips_in_folder if self.path.is_dir() else clips_in_manifest
        found = read(self.path, task)
        if not task.numbered:
            found = {None: self._only_set(task, found)}
        if not any(found.values()):
            raise InputError(
                f"{task.name}: all {pluralize(len(items), 'row')} are missing from {self.path}. "
                f"Expected files such as {'iter_0/' * task.numbered}{items[0].id}.wav in a folder, "
                "or rows with an audio_path in a JSONL file. Check path=."
            )
        clips = {iteration: found.get(iteration, {}) for iteration in self._wanted(task, found)}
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

    def _only_set(self, task: Task, found: FoundClips) -> Mapping[str, Path]:
        sets = [paths for paths in found.values() if paths] or [{}]
        if len(sets) > 1:
            raise InputError(
                f"{task.name} takes one clip for each row, and {self.path} has several iterations "
                "of them. Set path= to one."
            )
        return sets[0]

    def _wanted(self, task: Task, found: FoundClips) -> list[Iteration]:
        present = sorted(found, key=lambda iteration: iteration or 0)
        asked = task.settings.iters if task.numbered else None
        if asked is None:
            return present
        if present == [None]:
            raise InputError(
                f"{task.name}: iters is set, but the clips in {self.path} are unnumbered. "
                "Leave iters unset, or put the clips in iter_N folders."
            )
        if absent := [iteration for iteration in asked if iteration not in found]:
            have = ":".join(map(str, present))
            raise InputError(
                f"{task.name}: iters asks for iteration {absent[0]}, but its clips are missing "
                f"from {self.path}, which has {have}. Set iterations for this task alone, as in "
                f"--metadata {task.name}.iters={have}"
            )
        return [*sorted(asked)]
