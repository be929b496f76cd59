"""`export_dir`: a run's clips as `iter_N/ID.wav`, with manifests in the benchmark's form."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_state import RowClip, RowClips
from stepeval_ext.engine.generation.chains import row_clips_by_task
from stepeval_ext.engine.generation.system_parts import SystemParts
from stepeval_ext.io.audio import clip_bytes
from stepeval_ext.io.console import notice, progress
from stepeval_ext.io.files import encode_jsonl, require_writable, write_atomically
from stepeval_ext.io.manifests import normalize_file_name
from stepeval_ext.systems.files_manifest import MADE_BY, exported_rows, manifest_path_for


def prepare_exports(system: SystemParts) -> "list[Export]":
    """Return an `Export` for each task. Raise now, and not after the work, if one would fail."""
    spec = system.spec
    # Shards would overwrite each other's manifests.
    if spec.shard or not spec.export_dir:
        return []
    require_writable(spec.export_dir, "Choose another export_dir.")
    exports = [Export(spec.export_dir, task, system) for task in system.tasks]
    row_clips, used_names = row_clips_by_task(system.chains, placeholders=True), set[str]()
    for export in exports:
        export.check(row_clips, used_names)
    return exports


class Export:
    """One task's export. It adds to an export of the same system, and replaces one of another."""

    def __init__(self, folder: Path, task: Task, system: SystemParts) -> None:
        self._folder, self._task = folder, task
        self._system, self._made_by = system, system.made_by(task)
        self._manifest = manifest_path_for(task, folder)
        self._before = {row.require("audio_path"): row for row in exported_rows(self._manifest)}
        if self._manifest.exists() and not self._before:
            raise _foreign_file_error(self._manifest)

    def check(self, row_clips: RowClips, used_names: set[str]) -> None:
        """Raise if a clip's file name is invalid or in use. Adds the names to `used_names`."""
        for row_clip in row_clips[self._task.name]:
            if re.search(r"[/\\\0]", row_clip.item.id):
                raise InputError(
                    f"{self._task.name}: the id '{row_clip.item.id}' cannot be a file's name, "
                    "which export_dir needs. Take the slash out of it."
                )
            name = _relative_path(row_clip)
            if normalize_file_name(name) in used_names:
                raise InputError(
                    f"Two rows of this run would be exported as {name}. Give each its own id, or "
                    "export each task to a folder of its own."
                )
            used_names.add(normalize_file_name(name))
            if name not in self._before and (self._folder / name).exists():
                raise _foreign_file_error(self._folder / name)

    def write(self, row_clips: RowClips) -> None:
        rows: dict[str, Mapping[str, Any]] = {}
        ours = row_clips[self._task.name]
        same_version = not any(map(self._replaces_a_clip, ours))
        for name, row in self._before.items():
            if same_version and row.text(MADE_BY) == self._made_by:
                rows[name] = row.fields
            elif re.fullmatch(r"iter_\d+/[^/\\]+\.wav", name):
                (self._folder / name).unlink(missing_ok=True)
                self._iteration_manifest(row.fields.get("iter")).unlink(missing_ok=True)
                with suppress(OSError):  # an empty iter_N would look like unfinished work
                    (self._folder / name).parent.rmdir()
        # A clip that was not made stays missing. A failure becomes an empty file, which fails too.
        made = [s for s in ours if isinstance(s.clip, Clip) or s.clip.fault == "system"]
        rows |= {_relative_path(row_clip): self._row(row_clip) for row_clip in made}
        # The manifests go first, so that every file here is known to be ours, even after a crash.
        _write_rows(self._manifest, list(rows.values()))
        for iteration in {row["iter"] for row in rows.values()}:
            # Upstream's paralinguistic scorer pools all the iterations that a file has.
            its_rows = [row for row in rows.values() if row["iter"] == iteration]
            _write_rows(self._iteration_manifest(iteration), its_rows)
        with progress(f"Exporting {self._task.name}", len(made)) as advance:
            for row_clip in made:
                path = self._folder / _relative_path(row_clip)
                data = clip_bytes(row_clip.clip) if isinstance(row_clip.clip, Clip) else b""
                if not path.is_file() or path.read_bytes() != data:
                    write_atomically(path, data)
                advance("clips")
        self._before = {row.require("audio_path"): row for row in exported_rows(self._manifest)}
        notice(f"exported {self._task.name} to {self._folder}")

    def _replaces_a_clip(self, row_clip: RowClip) -> bool:
        path = self._folder / _relative_path(row_clip)
        old = path.read_bytes() if isinstance(row_clip.clip, Clip) and path.is_file() else b""
        return isinstance(row_clip.clip, Clip) and old not in (b"", clip_bytes(row_clip.clip))

    def _iteration_manifest(self, iteration: object) -> Path:
        return self._manifest.with_name(f"{self._task.name}_iter_{iteration}.jsonl")

    def _row(self, row_clip: RowClip) -> dict[str, Any]:
        item, provenance = row_clip.item, self._system.provenance(self._task)
        return {
            "id": item.id,
            "task": self._task.item_set.subset_names[-1],
            "task_sub": item.label,
            "speaker": item.speaker,
            "lang": item.lang,
            "gen_text": item.text,
            "prompt_audio": item.voice_audio and str(item.voice_audio),
            "prompt_text": item.voice_text,
            "iter": row_clip.iteration or 0,
            "audio_path": _relative_path(row_clip),
            **{name: value for name, value in asdict(provenance).items() if value},
            MADE_BY: self._made_by,
        }


def _relative_path(row_clip: RowClip) -> str:
    return f"iter_{row_clip.iteration or 0}/{row_clip.item.id}.wav"


def _write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        write_atomically(path, encode_jsonl(rows))
    else:
        path.unlink(missing_ok=True)


def _foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"export_dir already has {path}, which is not from an export of this task and will not "
        "be overwritten. Choose another folder."
    )
