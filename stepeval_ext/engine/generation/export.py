"""`export_dir`: a run's clips as `iter_N/ID.wav`, with manifests in the benchmark's form."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.samples import Sample
from stepeval_ext.io.audio import clip_bytes
from stepeval_ext.io.console import notice, progress
from stepeval_ext.io.files import require_writable, write_atomically
from stepeval_ext.io.manifests import plain_file_name
from stepeval_ext.systems.exported import MADE_BY, exported_rows, manifest_of


class Export:
    """Of one task. It adds to an export of the same system, and replaces one of another."""

    def __init__(self, folder: Path, task: Task, takes: Sequence[Sample], taken: set[str]) -> None:
        """Refuses now what could not be written. `taken` gathers the files of the run's tasks."""
        require_writable(folder, "Choose another export_dir.")
        self._folder, self._task = folder, task
        self._manifest = manifest_of(task, folder)
        self._before = {row.require("audio_path"): row for row in exported_rows(self._manifest)}
        if self._manifest.exists() and not self._before:
            raise _in_the_way(self._manifest)
        for take in takes:
            if re.search(r"[/\\\0]", take.item.id):
                raise InputError(
                    f"{task.name}: the id '{take.item.id}' cannot be a file's name, which "
                    "export_dir needs. Take the slash out of it."
                )
            place = _place(take)
            if plain_file_name(place) in taken:
                raise InputError(
                    f"Two rows of this run would be exported as {place}. Give each its own id, or "
                    "export each task to a folder of its own."
                )
            taken.add(plain_file_name(place))
            if place not in self._before and (folder / place).exists():
                raise _in_the_way(folder / place)

    def write(self, takes: Sequence[Sample], provenance: Provenance, made_by: str) -> None:
        rows: dict[str, Mapping[str, Any]] = {}
        for place, row in self._before.items():
            if row.text(MADE_BY) == made_by:
                rows[place] = row.fields
            elif re.fullmatch(r"iter_\d+/[^/\\]+\.wav", place):
                (self._folder / place).unlink(missing_ok=True)
                self._part(row.fields.get("iter")).unlink(missing_ok=True)
                with suppress(OSError):  # an empty iter_N would read as unfinished work
                    (self._folder / place).parent.rmdir()
        # What was left unmade stays missing. An empty file scores as the failure that it was.
        made = [t for t in takes if isinstance(t.clip, Clip) or t.clip.fault == "system"]
        rows |= {_place(take): self._row(take, provenance, made_by) for take in made}
        # The manifests go first, so that every file here is known to be ours, even after a crash.
        _write_rows(self._manifest, list(rows.values()))
        for iteration in {row["iter"] for row in rows.values()}:
            # Upstream's paralinguistic scorer pools all the iterations that a file has.
            _write_rows(self._part(iteration), [r for r in rows.values() if r["iter"] == iteration])
        with progress(f"Exporting {self._task.name}", len(made)) as advance:
            for take in made:
                path = self._folder / _place(take)
                data = clip_bytes(take.clip) if isinstance(take.clip, Clip) else b""
                if not path.is_file() or path.read_bytes() != data:
                    write_atomically(path, data)
                advance("clips")
        notice(f"exported {self._task.name} to {self._folder}")

    def _part(self, iteration: object) -> Path:
        return self._manifest.with_name(f"{self._task.name}_iter_{iteration}.jsonl")

    def _row(self, take: Sample, provenance: Provenance, made_by: str) -> dict[str, Any]:
        item = take.item
        return {
            "id": item.id,
            "task": self._task.item_set.subset_names[-1],
            "task_sub": item.label,
            "speaker": item.speaker,
            "lang": item.lang,
            "gen_text": item.text,
            "prompt_audio": item.voice_audio and str(item.voice_audio),
            "prompt_text": item.voice_text,
            "iter": take.iteration or 0,
            "audio_path": _place(take),
            **asdict(provenance),
            MADE_BY: made_by,
        }


def _place(take: Sample) -> str:
    return f"iter_{take.iteration or 0}/{take.item.id}.wav"


def _write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        write_atomically(path, "".join(lines).encode())
    else:
        path.unlink(missing_ok=True)


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"export_dir already has {path}, which is not from an export of this task and will not "
        "be overwritten. Choose another folder."
    )
