"""How a run gets its clips: a plan for all its rows, which is run for one wave at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stepeval_ext.core.tasks import ClipFinder, Provenance, Task
from stepeval_ext.engine.cache.runs import SystemKeys
from stepeval_ext.engine.clip_reading import find_row_clips
from stepeval_ext.engine.clip_state import RowClips, Rows, TaskRows
from stepeval_ext.engine.cost import GenerationEstimate
from stepeval_ext.engine.scheduling.control import StopReason

OnReady = Callable[[RowClips], None]


@dataclass(frozen=True)
class Wave:
    """The clips of some rows."""

    row_clips: RowClips
    stop_reason: StopReason | None = None
    """Why some were not made, if so."""


class CacheUse(Protocol):
    """What a run has used of the stored clips of one generator or editor."""

    @property
    def reused(self) -> Sequence[object]: ...

    @property
    def checked(self) -> bool:
        """Whether the system was seen to give the reused clips again."""

    def used_keys(self) -> SystemKeys: ...

    def finish(self, scored: bool) -> None:
        """Note that the command has succeeded, and whether it has scored all its rows."""


class ClipPlan(Protocol):
    """The clips of all the rows of a run. Those that exist are found and checked already."""

    @property
    def row_clips(self) -> RowClips:
        """All of them, with a placeholder for each that is left to make."""

    @property
    def estimate(self) -> GenerationEstimate:
        """What is left to make, and its cost."""

    @property
    def stored(self) -> Sequence[CacheUse]: ...

    @property
    def needs_devices(self) -> bool:
        """Whether the next wave may load a model to make clips."""

    def provenance(self, task: Task) -> Provenance:
        """Return how the task's clips are made. The weights are known after the first clip."""

    def run(self, rows: Rows, on_ready: OnReady | None, keep_loaded: bool) -> Wave:
        """Make what some of the rows lack, and return all their clips.

        Args:
            rows: They may include those of an earlier wave.
            on_ready: While clips are being made, gets each as soon as it is there.
            keep_loaded: Whether a model may stay on its GPU for the next wave.
        """

    def close(self) -> None:
        """Free the models."""


class FilesPlan:
    """The `ClipPlan` of a system whose clips exist already."""

    estimate = GenerationEstimate()
    stored = ()
    needs_devices = False

    def __init__(self, finder: ClipFinder, work: TaskRows, cache_dir: Path) -> None:
        self.row_clips = find_row_clips(finder, work, cache_dir)
        self._provenance = {task.name: finder.provenance(task) for task, _ in work}

    def provenance(self, task: Task) -> Provenance:
        return self._provenance[task.name]

    def run(self, rows: Rows, on_ready: OnReady | None, keep_loaded: bool) -> Wave:
        chosen = row_ids(rows)
        return Wave(
            {
                name: [each for each in clips if (name, each.item.id) in chosen]
                for name, clips in self.row_clips.items()
            }
        )

    def close(self) -> None:
        """Do nothing: no model was loaded."""


def row_ids(rows: Rows) -> set[tuple[str, str]]:
    """Return the task's name and the id of each row."""
    return {(name, item.id) for name, items in rows.items() for item in items}
