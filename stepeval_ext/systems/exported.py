"""The manifests of an `export_dir`: the benchmark's rows, with how their clips were made."""

from pathlib import Path

from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.io.rows import Row, read_rows, read_text
from stepeval_ext.io.workbooks import is_workbook

MADE_BY = "stepeval_made_by"
"""A field of every exported row: a hash of the system and the protocol."""


def manifest_path_for(task: Task, folder: Path) -> Path:
    return folder / f"{task.name}.jsonl"


def exported_rows(manifest: Path) -> list[Row]:
    """Return the exported rows of a manifest. An absent file or any other manifest has none."""
    if not manifest.is_file():
        return []
    if not is_workbook(manifest) and MADE_BY not in read_text(manifest).lower():
        return []
    return [row for row in read_rows(manifest, ("audio_path",)) if row.text(MADE_BY)]


def read_provenance(manifest: Path) -> Provenance | None:
    """Return how the clips were made, if the manifest is an export whose rows agree on it."""
    found = {
        Provenance(row.require("protocol"), row.require("voices"))
        for row in exported_rows(manifest)
    }
    return found.pop() if len(found) == 1 else None
