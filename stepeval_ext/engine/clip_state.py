"""One row's clip at one iteration, and its state while it is being scored."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.judging import Judge, JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Failure, Metric, Outcome, Verdict
from stepeval_ext.core.scorecards import Criterion, MetricValues, Scorecard, failure_values
from stepeval_ext.core.tasks import Task

NOT_ASKED = Failure("service", "not asked before the run stopped")
_RANGE_TOLERANCE = 1e-4  # a cosine in 32-bit floats can be a little over 1

_Request = JudgeRequest | MeasureRequest


@dataclass(frozen=True, slots=True)
class RowClip:
    item: Item
    iteration: Iteration
    clip: Clip | Failure
    saved: Mapping[str, Verdict] | None = field(default=None, compare=False)
    """Verdicts that the caller has from an earlier run. They are checked as stored ones are."""


@dataclass(frozen=True)
class TaskClips:
    """Clips that exist, and the task that scores them. Each has its own row and iteration."""

    task: Task
    clips: Sequence[RowClip]
    judge: Judge | None = None
    """In place of the one that the task's settings name."""


Rows = Mapping[str, Sequence[Item]]
"""By the name of their task."""
RowClips = Mapping[str, Sequence[RowClip]]
"""By the name of their task."""
TaskRows = Sequence[tuple[Task, Sequence[Item]]]
"""Tasks, each with some of its rows."""


class _NeedsInput(BaseException):
    """Ends a criterion whose input is not ready. `except Exception` does not catch it."""


class ClipState:
    """Collects a clip's verdicts and measurements until all its criteria have their values."""

    __slots__ = (
        "_criteria",
        "_inputs",
        "_values",
        "judge",
        "judge_failure",
        "measurements",
        "row_clip",
        "saved",
        "scorecard",
        "verdicts",
    )

    def __init__(self, row_clip: RowClip, scorecard: Scorecard, judge: Judge | None) -> None:
        self.row_clip, self.scorecard, self.judge = row_clip, scorecard, judge
        self.verdicts: dict[str, Verdict] = {}
        self.measurements: dict[str, MeasureValue | Failure] = {}
        self.judge_failure: Failure | None = None
        """Why the judge gave no verdict. It is asked nothing more about this clip."""
        self.saved = row_clip.saved or {}
        self._criteria = [c for c in scorecard.criteria if not c.missing_input(row_clip.item)]
        """Those that have not finished."""
        self._values: dict[str, float | None] = {}
        self._inputs: dict[tuple[type, str], object] = {}
        """What each request's name stands for."""

    def forget_verdicts(self, failure: Failure | None) -> None:
        """Take back the verdicts and what came of them. With no failure, they are asked again."""
        self.verdicts, self.saved, self._values, self.judge_failure = {}, {}, {}, failure
        self._inputs.clear()
        item = self.row_clip.item
        self._criteria = [c for c in self.scorecard.criteria if not c.missing_input(item)]

    def judge_requests(self) -> list[JudgeRequest]:
        """Return the questions that the criteria are waiting for."""
        needed = {each.name: each for each in self._advance() if isinstance(each, JudgeRequest)}
        return [] if self.judge_failure else list(needed.values())

    def measure_requests(self) -> list[MeasureRequest]:
        """Return the measurements that the criteria are waiting for, except those that failed."""
        requests = self._advance() if any(each.measures for each in self._criteria) else []
        needed = {each.name: each for each in requests if isinstance(each, MeasureRequest)}
        return [request for name, request in needed.items() if name not in self.measurements]

    def outcome(self) -> Outcome:
        """Return what is known of the clip. If a metric has no valid value, it has a failure."""
        item, iteration, clip = self.row_clip.item, self.row_clip.iteration, self.row_clip.clip
        if isinstance(clip, Failure):
            metrics = [metric for criterion in self._criteria for metric in criterion.metrics]
            values = failure_values(metrics) if clip.fault == "system" else {}
            return Outcome(item.id, iteration, failure=clip, values=values)
        failures = [self.judge_failure, *self.measurements.values()]
        failures += [NOT_ASKED] if self._advance() else []
        values = {}
        for metric in self.scorecard.metrics:
            if (value := self._values.get(metric.name)) is None:
                continue
            if _in_range(value, metric):
                values[metric.name] = value
            else:
                failures.append(Failure("service", "invalid value", f"{metric.name} is {value}"))
        failure = next((each for each in failures if isinstance(each, Failure)), None)
        texts = {name: each for name, each in self.measurements.items() if isinstance(each, str)}
        keys = (metric.weighted_by for metric in self.scorecard.metrics)
        sizes = {key: size for key in keys if (size := self._values.get(key))}
        return Outcome(item.id, iteration, clip, failure, self.verdicts, values, texts | sizes)

    def is_ready(self, request: _Request) -> bool:
        if isinstance(request, JudgeRequest):
            return request.name in self.verdicts
        return not isinstance(self.measurements.get(request.name, NOT_ASKED), Failure)

    def _advance(self) -> list[_Request]:
        """Run each unfinished criterion. Return the request at which each one stopped."""
        clip = self.row_clip.clip
        if isinstance(clip, Failure):
            return []
        stopped = [(each, need) for each in self._criteria if (need := self._run(each, clip))]
        self._criteria = [criterion for criterion, _ in stopped]
        if not stopped:
            self._inputs.clear()
        return [need for _, need in stopped]

    def _run(self, criterion: Criterion, clip: Clip) -> _Request | None:
        """Keep the criterion's values, or return the first request that was not ready.

        The logged requests decide this, so it is right even if the criterion catches everything.
        """
        context = _LoggingContext(self)
        values: MetricValues = {}
        try:
            values = criterion.score(self.row_clip.item, clip, context)
        except (_NeedsInput, Exception):
            if all(map(self.is_ready, context.requests)):
                raise
        for request in context.requests:
            for mistake in self._mistakes(criterion, request):
                raise _faulty(criterion, mistake)
            if not self.is_ready(request):
                return request
        for metric in criterion.metrics:
            if metric.name not in values:
                raise _faulty(criterion, f"returns no '{metric.name}'. Return a number, or None")
            self._values[metric.name] = values[metric.name]
            if metric.weighted_by in values:
                self._values[metric.weighted_by] = values[metric.weighted_by]
        return None

    def _mistakes(self, criterion: Criterion, request: _Request) -> Iterator[str]:
        inputs: object
        if isinstance(request, JudgeRequest):
            inputs = request.question
            if not criterion.uses_judge:
                yield "asks the judge, but does not declare that. Set uses_judge=True"
        else:
            inputs = request.spec, request.inputs
            if request.spec not in criterion.measures:
                yield f"uses the measure '{request.spec.kind}'. List that in its `measures`"
        if self._inputs.setdefault((type(request), request.name), inputs) != inputs:
            yield f"reuses the name '{request.name}' for another request. Give each its own name"


@dataclass(slots=True)
class _LoggingContext:
    """The `ScoringContext` for one run of one criterion."""

    state: ClipState
    requests: list[_Request] = field(default_factory=list)

    def verdict(self, request: JudgeRequest) -> Verdict:
        self._require(request)
        return self.state.verdicts[request.name]

    def measure(self, request: MeasureRequest) -> MeasureValue:
        self._require(request)
        return self.state.measurements[request.name]

    def _require(self, request: _Request) -> None:
        self.requests.append(request)
        if not self.state.is_ready(request):
            raise _NeedsInput


def _in_range(value: float, metric: Metric) -> bool:
    high = math.inf if metric.high is None else metric.high
    return (
        math.isfinite(value) and metric.low - _RANGE_TOLERANCE <= value <= high + _RANGE_TOLERANCE
    )


def _faulty(criterion: Criterion, mistake: str) -> InputError:
    return InputError(f"The criterion for {criterion.metrics[0].name} {mistake}.")
