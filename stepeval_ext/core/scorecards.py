"""How a clip is scored. A task has one `Scorecard`, which is a list of `Criterion` objects."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Metric, Verdict

MetricValues = Mapping[str, float | None]
"""One clip's value of each metric, by name. None if the metric is not defined for the clip."""


class ScoringContext(Protocol):
    """Gives a criterion the verdicts and measurements of one clip.

    If a result is not ready, the call raises an exception that ends the criterion. The engine
    fetches the result, together with those for other clips, and calls the criterion again. So a
    criterion must have no side effects.
    """

    def verdict(self, request: JudgeRequest) -> Verdict:
        """Return the judge's verdict. The criterion must have `uses_judge=True`."""

    def measure(self, request: MeasureRequest) -> MeasureValue:
        """Return the measured value. The criterion must list `request.spec` in `measures`."""


@dataclass(frozen=True)
class Criterion:
    """A function that scores one clip, with the metrics that it gives and what it needs."""

    metrics: tuple[Metric, ...]
    score: Callable[[Item, Clip, ScoringContext], MetricValues]
    """Must return an entry for each of `metrics`."""
    uses_judge: bool = False
    """Whether `score` asks for verdicts. Such a criterion is dropped under `judge=skip`."""
    measures: tuple[MeasureSpec, ...] = ()
    """Every measure that `score` may ask for. They are checked and downloaded before the run."""
    missing_input: Callable[[Item], str | None] = lambda item: None
    """Names what a row lacks for these metrics, such as "a recording". Such a row is skipped."""


@dataclass(frozen=True)
class Scorecard:
    """All that a task is scored by."""

    criteria: tuple[Criterion, ...]
    headline: tuple[str, ...]
    """The names of the metrics that are compared, ranked and gated."""
    prompt_digest: str
    options: Mapping[str, str] = field(default_factory=dict)
    """Models and thresholds, for the signature. Each is among some metric's `options`."""
    judge_options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """The benchmark's own sampling fields, by the judge's name. The user's override them."""
    verdicts_vary: bool = True
    """Whether one verdict for many clips is a reason to check that the judge hears them."""
    scores_speech: bool = True
    """Whether the clips are speech, so that `add_metrics` applies."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return tuple(metric for criterion in self.criteria for metric in criterion.metrics)

    @property
    def measures(self) -> list[MeasureSpec]:
        return list(dict.fromkeys(spec for each in self.criteria for spec in each.measures))

    @property
    def uses_judge(self) -> bool:
        return any(criterion.uses_judge for criterion in self.criteria)

    @property
    def judged_metrics(self) -> tuple[str, ...]:
        return tuple(m.name for each in self.criteria if each.uses_judge for m in each.metrics)


def judged_criterion(
    metric: Metric,
    request: Callable[[Item, Clip], JudgeRequest],
    value: Callable[[Item, str], float],
) -> Criterion:
    """Build a criterion that asks the judge one question about each clip.

    Args:
        metric: The metric that it gives.
        request: Builds the question for a row and its clip.
        value: Turns the row and the parsed verdict into the metric's value.
    """

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        return {metric.name: value(item, scoring.verdict(request(item, clip)).value)}

    return Criterion((metric,), score, uses_judge=True)


def repeated(criterion: Criterion, repeat: int) -> Criterion:
    """Return a criterion whose questions get new answers, stored under the number `repeat`."""

    def change(request: JudgeRequest) -> JudgeRequest:
        question = replace(request.question, repeat=request.question.repeat + repeat)
        return replace(request, question=question)

    return with_changed_requests(criterion, change)


def with_changed_requests(
    criterion: Criterion, change: Callable[[JudgeRequest], JudgeRequest]
) -> Criterion:
    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        return criterion.score(item, clip, _ChangingContext(scoring, change))

    return replace(criterion, score=score)


@dataclass(frozen=True, slots=True)
class _ChangingContext:
    scoring: ScoringContext
    change: Callable[[JudgeRequest], JudgeRequest]

    def verdict(self, request: JudgeRequest) -> Verdict:
        return self.scoring.verdict(self.change(request))

    def measure(self, request: MeasureRequest) -> MeasureValue:
        return self.scoring.measure(request)


def failure_values(metrics: Iterable[Metric]) -> dict[str, float]:
    """Return the values of a clip that the system failed to make."""
    return {m.name: m.failure_value for m in metrics if not (m.is_of_judge or m.timed)}
