"""A task, and the interfaces through which the engine uses its suite and a system's clips."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from stepeval_ext.core.items import (
    Clip,
    EditRequest,
    GenerateRequest,
    Item,
    ItemSet,
    Iteration,
    plain_request,
)
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import ROW_FILTERS, Settings
from stepeval_ext.core.setup import TaskSetup

N = TypeVar("N", int, Iteration)


@dataclass(frozen=True)
class TaskContext:
    """The argument of the three functions that a task's YAML names."""

    name: str
    yaml_path: Path | None
    options: Mapping[str, Any]
    """The YAML's `dataset_kwargs`."""
    settings: Settings
    trial: bool = False


class GenerationProtocol(Protocol):
    """How a system is asked for an item's clips."""

    @property
    def iterations(self) -> tuple[int, ...]:
        """Empty if an item has one clip. That clip is unnumbered, and requested as iteration 0."""

    def request(
        self, item: Item, iteration: int, previous: Clip | None
    ) -> GenerateRequest | EditRequest:
        """Build the request for `iteration` of `item`, given the clip of the one before."""


@dataclass(frozen=True)
class OneClip:
    """The `GenerationProtocol` of a suite that has one clip for each item."""

    make_request: Callable[[Item], GenerateRequest | EditRequest]
    iterations: tuple[int, ...] = ()
    protocol: str = "none"
    """For the signature: the value of the setting `protocol`, if the requests follow it."""

    def request(
        self, item: Item, iteration: int, previous: Clip | None
    ) -> GenerateRequest | EditRequest:
        return self.make_request(item)


LoadItems = Callable[[TaskContext], ItemSet]
MakeProtocol = Callable[[TaskContext], GenerationProtocol]
MakeScorecard = Callable[[TaskContext, ItemSet], Scorecard]


def filter_key(value: str) -> str:
    """Return what a row filter compares, so that `sigh` chooses the label `[Sigh]`."""
    return unicodedata.normalize("NFKC", value).casefold().strip("[]")


@dataclass(frozen=True)
class Task:
    name: str
    version: str
    settings: Settings
    item_set: ItemSet
    generation: GenerationProtocol
    scorecard: Scorecard
    setup: TaskSetup = field(default_factory=TaskSetup)
    """What its record is to say of its definition."""

    @classmethod
    def of_scorecard(cls, name: str, settings: Settings, scorecard: Scorecard) -> "Task":
        """Build a task that has no file and no rows, for scoring clips that exist."""
        return cls(name, "0", settings, ItemSet((), ()), OneClip(plain_request), scorecard)

    @property
    def row_filter(self) -> Mapping[str, tuple[str, ...]]:
        """The settings that choose rows and were given, by name."""
        return {name: values for name in ROW_FILTERS if (values := getattr(self.settings, name))}

    @cached_property
    def rows(self) -> Sequence[Item]:
        """The rows that pass `row_filter`, in the order that `--limit` takes them."""
        rows = self.item_set.items
        for name, values in self.row_filter.items():
            keys = set(map(filter_key, values))
            rows = [row for row in rows if filter_key(getattr(row, name)) in keys]
        return rows

    @cached_property
    def is_timed(self) -> bool:
        """Whether a metric needs the times that the system took."""
        return any(each.timed for each in self.scorecard.metrics)

    @property
    def numbered(self) -> bool:
        """Whether its clips have iterations. If not, it ignores `iters`."""
        return bool(self.generation.iterations)

    def judged_iterations(self, available: Collection[N]) -> tuple[N, ...]:
        """Return those of a system's iterations to judge. A baseline needs only the headline's."""
        in_order = sorted(available, key=lambda n: n or 0)
        return tuple(in_order[-1:] if self.settings.baseline else available)

    @property
    def judge_settings(self) -> Settings:
        """The settings, with the benchmark's own `judge_options` where the user gives none."""
        defaults = self.scorecard.judge_options.get(self.settings.judge, {})
        options = {**defaults, **self.settings.judge_options}
        return self.settings.model_copy(update={"judge_options": options})

    @property
    def protocol(self) -> str:
        if self.numbered:
            return self.settings.protocol
        return self.generation.protocol if isinstance(self.generation, OneClip) else "none"


FoundClips = Mapping[Iteration, Mapping[str, Path]]
"""Paths by iteration, then by item id. An item is absent only if the user allows missing clips."""


@dataclass(frozen=True)
class Provenance:
    """How a task's clips were made, as the signature shows it."""

    protocol: str
    voices: str
    """`cloned`, `preset`, or `unknown` for clips made elsewhere."""
    profile: str = ""
    weights: str = ""
    seed: str = ""


class ClipFinder(Protocol):
    """A system whose clips exist already."""

    def rows_to_run(self, task: Task, items: Sequence[Item]) -> Sequence[Item]:
        """Return all of `items`, or under `only_present` those that have their clips."""

    def find(self, task: Task, items: Sequence[Item]) -> FoundClips:
        """Return the paths of the clips of `items`."""

    def provenance(self, task: Task) -> Provenance:
        """Return what is known of how the clips were made."""
