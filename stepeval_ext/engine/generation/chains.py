"""The clips of one row, iteration by iteration."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item, Timing
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_state import RowClip, RowClips, TaskRows
from stepeval_ext.engine.cost import ASSUMED_SECONDS
from stepeval_ext.engine.generation.runner import requested_iterations


@dataclass(slots=True, eq=False)
class EditChain:
    """One item's clips. Each after the first is an edit of the one before."""

    task: Task
    item: Item
    scored: tuple[int, ...]
    """The iterations to score. Those before them are made too."""
    clips: list[Clip | Failure] = field(default_factory=list)

    @property
    def remaining(self) -> int:
        return max(self.scored) + 1 - len(self.clips)

    def add(self, result: Clip | Failure, timing: Timing | None) -> None:
        """Add the next iteration's result. A failure is the result of all later ones too."""
        if timing and self.task.is_timed and isinstance(result, Clip):
            result = replace(result, timing=timing)
        self.clips += [result] * (self.remaining if isinstance(result, Failure) else 1)

    def row_clips(self, placeholders: bool) -> Iterator[RowClip]:
        """Yield the scored iterations. With `placeholders`, also those that are not made yet."""
        for n in sorted(self.scored):
            iteration = n if self.task.numbered else None
            if n < len(self.clips):
                yield RowClip(self.item, iteration, self.clips[n])
            elif placeholders:
                unique = digest([self.task.name, self.item.id, n])
                yield RowClip(self.item, iteration, Clip(Path(), unique, ASSUMED_SECONDS, size=0))


def placeholder_row_clips(work: TaskRows) -> RowClips:
    """Return a placeholder for every clip that the tasks ask of a system that can do them all."""
    chains = (
        EditChain(task, item, task.judged_iterations(requested_iterations(task)))
        for task, items in work
        for item in items
    )
    return row_clips_by_task(chains, placeholders=True)


def row_clips_by_task(chains: Iterable[EditChain], placeholders: bool) -> RowClips:
    row_clips: dict[str, list[RowClip]] = {}
    for chain in chains:
        row_clips.setdefault(chain.task.name, []).extend(chain.row_clips(placeholders))
    return row_clips
