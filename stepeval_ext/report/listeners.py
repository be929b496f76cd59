"""The scores of a listening test, as tables and reports show them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric, Score

SOURCES: tuple[str, ...] = ("judge", "listeners", "corrected")


@dataclass(frozen=True)
class ListeningScore:
    """One system's score, or a difference of two. What cannot be estimated is None."""

    judge: Score | None
    listeners: Score | None
    corrected: Score | None
    judge_weight: float | None = None
    over_listeners: bool = False
    """Whether the intervals include the variation between listeners, as well as between texts."""


@dataclass(frozen=True, kw_only=True)
class ListenedTask:
    """One task of a listening test, matched to the runs that are shown."""

    task: str
    metric: Metric
    is_judged: bool
    """Whether the runs have a judge's score of it, which the answers correct."""
    iteration: Iteration
    rows: Mapping[str | None, int]
    """How many rows its scores stand for, by language. None is all of them."""
    scores: Mapping[int, Mapping[str | None, ListeningScore]]
    """By the run's position among those that are shown, then by language."""
    difference: ListeningScore | None
    """The second of `scores` minus the first, if there are two that were rated separately."""
    note: str
    """Sentences on who rated what."""
    problems: Sequence[str]
    """Sentences on what is unanswered, if too much is."""


def too_much_unanswered(problems: Sequence[str]) -> str | None:
    if not problems:
        return None
    return f"Too much of the sample is unanswered to trust. {' '.join(problems)} Collect more."


def with_interval(score: Score | None, decimals: int, signed: bool = False) -> str:
    if score is None:
        return "–"
    form = f"{'+' * signed}.{decimals}f"
    if score.low is None or score.high is None:
        return f"{score.value:{form}}"
    return f"{score.value:{form}} [{score.low:{form}}, {score.high:{form}}]"
