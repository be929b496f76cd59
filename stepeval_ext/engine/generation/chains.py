"""An item's clips, each made from the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.estimates import ASSUMED_SECONDS
from stepeval_ext.engine.samples import Sample


@dataclass(slots=True, eq=False)
class Chain:
    task: Task
    item: Item
    wanted: tuple[int, ...]
    """The iterations to judge. Those before them are made all the same."""
    made: list[Clip | Failure] = field(default_factory=list)

    @property
    def left(self) -> int:
        return max(self.wanted) + 1 - len(self.made)

    def add(self, result: Clip | Failure) -> None:
        """A failure stands for every later iteration too."""
        self.made += [result] * (self.left if isinstance(result, Failure) else 1)

    def takes(self) -> Iterator[Sample]:
        """A clip that is not made yet has a stand-in, unlike any other, for estimates."""
        for n in sorted(self.wanted):
            iteration = n if self.task.numbered else None
            if n < len(self.made):
                yield Sample(self.item, iteration, self.made[n])
            else:
                name = digest([self.task.name, self.item.id, n])
                yield Sample(self.item, iteration, Clip(Path(), name, ASSUMED_SECONDS, size=0))
