"""The run record: every verdict of a run, in one file that needs no store.

These dataclasses, and those inside them, are the file's format. A field may be added with a
default. Any other change needs a new FORMAT and a step in `io.migrations`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import FailFast, computed_field

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item
from stepeval_ext.core.judging import Usage
from stepeval_ext.core.outcomes import Metric, Outcome, Score, failure_rate
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.signature import Signature

FORMAT = 1
T = TypeVar("T")
# A file with millions of wrong entries would otherwise give an error for each.
_Many = Annotated[tuple[T, ...], FailFast()]
# These arguments say where a system ran or what it is called. They do not change the system.
_IGNORED_ARGUMENTS = frozenset(
    "name devices editor_devices shard ray export_dir python editor_python allow_missing".split()
)


def defining_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that can change what the system makes."""
    return {name: value for name, value in arguments.items() if name not in _IGNORED_ARGUMENTS}


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The result of testing one headline metric against a baseline, while the run went on."""

    metric: str
    baseline: str
    """The name of the baseline's system."""
    margin: float
    planned_rows: int
    result: Literal["worse", "not_worse", "undecided"] = "undecided"
    rows: int = 0
    """How many rows there were at this metric's last look."""
    level: float = 0
    """The one-sided p-value that a drop needed at that look."""
    values: str = ""
    """A hash of both runs' values, by which `gate` knows that it was given the same two."""

    @property
    def finding(self) -> str:
        return {
            "worse": "worse",
            "not_worse": f"not worse by {self.margin:g} or more",
            "undecided": f"not shown to be worse, and not shown to be within {self.margin:g}",
        }[self.result]

    def __str__(self) -> str:
        return (
            f"against {self.baseline}, {self.metric} is {self.finding}, after {self.rows:,} of "
            f"{self.planned_rows:,} rows"
        )


@dataclass(frozen=True, kw_only=True)
class TaskRecord:
    name: str
    signature: Signature
    setup: TaskSetup = field(default_factory=TaskSetup, compare=False)
    judged: bool
    """False if nothing was scored, as under `--predict_only`."""
    coverage: float
    """Over all iterations. `min_coverage` applies to each iteration on its own."""
    min_coverage: float
    metrics: _Many[Metric]
    headline: tuple[str, ...]
    scores: Mapping[str, Score]
    total_items: int
    """The rows of the whole task. `items` has fewer under `--limit` or a row filter."""
    filtered_items: int | None = None
    """The rows that pass the row filter, if there is one. `items` has fewer under `--limit`."""
    judged_metrics: tuple[str, ...] = ()
    """The metrics that depend on the judge."""
    decisions: _Many[Decision] = ()
    """One for each headline metric that was tested under the setting `baseline`."""
    rows_not_in_baseline: int = 0
    """The rows that were asked for and not run, because the setting `baseline` lacks them."""
    items: _Many[Item]
    outcomes: _Many[Outcome]

    @property
    def only_present(self) -> bool:
        """Whether it lacks rows, and took those that had clips. These may be the easy ones."""
        return bool(self.setup.settings.get("only_present")) and len(self.items) < self.total_items

    @property
    def shown_metrics(self) -> list[Metric]:
        """The headline metrics, then those that they are shown with, and then the added ones."""
        return list(dict.fromkeys([*self._with_partners(self.headline), *self.added_metrics]))

    @property
    def added_metrics(self) -> list[Metric]:
        """Those that `add_metrics` asked for."""
        return self._with_partners(self.setup.settings.get("add_metrics", ()))

    def _with_partners(self, names: Collection[str]) -> list[Metric]:
        named = [metric for metric in self.metrics if metric.name in names]
        others = {name for metric in named for name in metric.shown_with} - {*names}
        return [*named, *(metric for metric in self.metrics if metric.name in others)]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failure_rate(self) -> float:
        """It is written to the file for other programs, and never read from it."""
        return failure_rate(self.outcomes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict_dates(self) -> tuple[date, date] | None:
        """The days of the first and the last verdict. A stored one may be older than the run."""
        days = {v.given for outcome in self.outcomes for v in outcome.verdicts.values() if v.given}
        return (min(days), max(days)) if days else None


@dataclass(frozen=True)
class Spending:
    """What one run paid for. Stored answers and clips cost nothing."""

    answers: int = 0
    reused: int = 0
    imported: int = 0
    """How many of the reused verdicts came from `cache import`."""
    usage: Usage = Usage()  # noqa: RUF009 (frozen, so safe to share)
    usd: float | None = 0
    """From the price table. None if a model is not in it."""
    clips_made: int = 0
    unpriced_characters: int = 0
    """Sent to a speech service that has no price in the table, and so left out of `usd`."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    format: int = FORMAT
    created: datetime
    rejudged: datetime | None = None
    """When `stepeval rejudge` made this record. `created` stays the run's, to keep runs' order."""
    system: str
    system_arguments: Mapping[str, Any]
    trial: bool
    stopped: str | None
    """Why the run ended before its last question, if it did."""
    spending: Spending
    reused_clips: Literal["checked", "not checked"] | None = None
    """Whether the system was seen to give its stored clips again. None if the run used none."""
    tasks: _Many[TaskRecord]

    @property
    def cut_short(self) -> list[Decision]:
        """The tests that lack rows and a result, though no other test has failed the run."""
        decisions = [each for task in self.tasks for each in task.decisions]
        if any(each.result == "worse" for each in decisions):
            return []
        return [d for d in decisions if d.result == "undecided" and d.rows < d.planned_rows]

    @property
    def defining_arguments(self) -> dict[str, Any]:
        return defining_arguments(self.system_arguments)

    @property
    def system_key(self) -> str:
        """The same for records that hold different tasks of one system."""
        arguments = self.defining_arguments
        # Each task's clips may have a folder of their own, and then only a given name joins them.
        if arguments.get("system") == "files" and "name" in self.system_arguments:
            arguments.pop("path", None)
        return digest([self.system, arguments])

    @property
    def written(self) -> datetime:
        """The time that identifies this record, as in the cache's log of runs."""
        return self.rejudged or self.created
