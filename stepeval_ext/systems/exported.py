"""The manifests of an `export_dir`: the benchmark's rows, with how their clips were made."""

from pathlib import Path

from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.io.rows import Row, read_json_rows, read_text

MADE_BY = "stepeval_made_by"
"""A field of every exported row: a hash of the system and the protocol."""


def manifest_of(task: Task, folder: Path) -> Path:
    return folder / f"{task.name}.jsonl"


def exported_rows(manifest: Path) -> list[Row]:
    """No rows for a manifest that is absent, or is not an export's."""
    if not manifest.is_file() or MADE_BY not in read_text(manifest).lower():
        return []
    return [row for row in read_json_rows(manifest) if row.text(MADE_BY)]


def provenance_in(manifest: Path) -> Provenance | None:
    found = {
        Provenance(row.require("protocol"), row.require("voices"))
        for row in exported_rows(manifest)
    }
    return found.pop() if len(found) == 1 else None
