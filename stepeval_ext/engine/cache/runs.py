"""The log of runs: which stored clips, answers and measurements each run used.

A run never reads it. It lets `stepeval cache` export a run, and tell what pruning would cost.
"""

import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, FailFast, Field, ValidationError

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.record import Spending
from stepeval_ext.engine.cache.clips import Hash
from stepeval_ext.io.console import warn
from stepeval_ext.io.files import TIME_IN_NAME, write_atomically

FORMAT = 1
_Hashes = Annotated[list[Hash], FailFast()]


class SystemKeys(BaseModel):
    """What a run used of one generator or editor."""

    identity: Hash
    earlier: _Hashes
    """The identities whose aliases and logs of inputs lead to `identity`."""
    clips: dict[Hash, Hash | None]
    """The hash of each key's clip, or None for a stored failure."""


class RunKeys(BaseModel):
    """In a file of its own, named by its content, since repeated runs use the same keys."""

    systems: Annotated[list[SystemKeys], FailFast()] = []
    answers: _Hashes = []
    measurements: _Hashes = []
    imported_clips: _Hashes = []
    """Clips that it took from another run, by `cache import` or `rejudge`."""

    @property
    def made_clips(self) -> set[str]:
        return {sha256 for each in self.systems for sha256 in each.clips.values() if sha256}


class LoggedRun(BaseModel):
    created: datetime
    """The record's `written`."""
    logged: float = Field(default_factory=time.time)
    """When it ended or was imported."""
    system: str
    arguments: Mapping[str, Any] = {}
    """As in its record. They tell the checkpoints of one system apart."""
    tasks: list[str]
    spending: Spending
    imported: bool = False
    keys: Hash = "0" * 64
    """Names the file of its `RunKeys`. `log_run` sets it."""


def run_path(cache_dir: Path, created: datetime) -> Path:
    return cache_dir / f"runs-{FORMAT}" / f"{created:{TIME_IN_NAME}}.json"


def keys_path(cache_dir: Path, name: str) -> Path:
    return cache_dir / f"runs-{FORMAT}" / "keys" / f"{name}.json"


def log_run(cache_dir: Path, run: LoggedRun, keys: RunKeys) -> None:
    data = keys.model_dump_json().encode()
    run = run.model_copy(update={"keys": digest_bytes(data)})
    if not keys_path(cache_dir, run.keys).is_file():
        write_atomically(keys_path(cache_dir, run.keys), data)
    write_atomically(run_path(cache_dir, run.created), run.model_dump_json().encode())


def read_runs(cache_dir: Path, created: datetime | None = None) -> list[tuple[LoggedRun, RunKeys]]:
    """Return the logged runs, oldest first, or only the one with that time."""
    runs, keys = [], dict[str, RunKeys]()
    pattern = run_path(cache_dir, created).name if created else "*.json"
    for path in sorted((cache_dir / f"runs-{FORMAT}").glob(pattern)):
        try:
            run = LoggedRun.model_validate_json(path.read_bytes())
            if run.keys not in keys:
                data = keys_path(cache_dir, run.keys).read_bytes()
                keys[run.keys] = RunKeys.model_validate_json(data)
        except (OSError, ValidationError):
            warn(f"{path} cannot be read, so its run is left out. Delete it if it is damaged.")
        else:
            runs.append((run, keys[run.keys]))
    return runs
