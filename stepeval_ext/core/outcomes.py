"""The result of each clip, and the metrics that are computed from the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from stepeval_ext.core.items import Clip, Item, Iteration


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a clip has no verdict. Whose fault it is decides how it counts.

    `system`: the clip gets each metric's failure value, and is covered.
    `service`: it is left out, lowers the coverage, and is tried again by the next run.
    """

    fault: Literal["system", "service"]
    cause: str
    """A few words, the same for all failures of one kind."""
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's reply, and the value parsed from it."""

    value: str
    reply: str
    model: str
    """The model that answered, as the service names it."""
    given: date | None = field(default=None, compare=False)
    """The day of the reply, in UTC. Older records and judged JSONL files do not have it."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """One item at one iteration."""

    item_id: str
    iteration: Iteration
    clip: Clip | None = None
    failure: Failure | None = None
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """By the name of the question."""
    values: Mapping[str, float] = field(default_factory=dict)
    """By the name of the metric. A metric that is absent here leaves this clip out."""
    measurements: Mapping[str, str | float] = field(default_factory=dict)
    """What measures found in the clip, such as its `transcript`, by name."""

    @property
    def system_failed(self) -> bool:
        return self.failure is not None and self.failure.fault == "system"

    @property
    def covered(self) -> bool:
        return self.failure is None or self.system_failed


def failure_rate(outcomes: Sequence[Outcome]) -> float:
    """Return the percentage of clips that the system failed on."""
    return 100 * sum(outcome.system_failed for outcome in outcomes) / (len(outcomes) or 1)


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool
    low: float
    high: float | None
    failure_value: float
    """The value of a clip that the system failed to make."""
    averaged_over: tuple[str, ...] = ()
    """Fields of the item, outermost first. The groups at each level have equal weights."""
    options: tuple[str, ...] = ()
    """Its own models and thresholds, as keys of the signature's `metric_options`."""
    informational: bool = False
    """Whether it is only reported, and never tested between runs, ranked or gated."""
    margin: float = field(default=0, compare=False)
    """The drop that a run may have and still stop early as not worse. It changes no score."""
    chance: float | None = None
    """The score of a judge that guesses. Reports give it beside the score."""
    shown_with: tuple[str, ...] = field(default=(), compare=False)
    """The metrics that reports give with this one, if it is a headline."""
    note: str = field(default="", compare=False)
    """A few sentences on how to read the score, which reports give with it."""
    weighted_by: str = ""
    """A key of the items' `details`, such as a count of words. Within its group a row counts in
    proportion to that number, so a rate becomes the group's total errors over its total words.

    The criterion of an informational metric may also return this key, for a clip's own count.
    """
    distrust_above: float | None = None
    """For a metric of the judge, and not the system: above this, the judge cannot be trusted.
    A clip that the system failed to make has no value of such a metric."""

    @property
    def is_of_judge(self) -> bool:
        return self.distrust_above is not None

    def row_size(self, item: Item, outcome: Outcome | None = None) -> float:
        """Return how much the row counts within its group. Raises ValueError if not a number."""
        if not self.weighted_by:
            return 1
        own = outcome.measurements.get(self.weighted_by) if outcome else None
        return float(own or item.details.get(self.weighted_by, 1))


@dataclass(frozen=True)
class Score:
    value: float
    stderr: float | None
    """None if there are too few texts to estimate it. The 95% interval is then None too."""
    low: float | None
    high: float | None
    clips: int
