"""Finds out what a criterion asks, and what an answer is worth, with no judge."""

from contextlib import suppress
from dataclasses import dataclass

from stepeval_ext.audit.clips import AuditedTask, Judgement
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Metric, Verdict
from stepeval_ext.core.scorecards import Criterion


class _NotAChoiceError(BaseException):
    """Ends a criterion that needs more than one choice. `except Exception` does not catch it."""


@dataclass
class _OneAnswer:
    """A `ScoringContext` that gives one answer, or else the first choice."""

    answer: str | None = None
    request: JudgeRequest | None = None

    def verdict(self, request: JudgeRequest) -> Verdict:
        self.request = self.request or request
        if not choices_of(request) or self.request.name != request.name:
            raise _NotAChoiceError
        answer = self.answer or as_verdict(request, choices_of(request)[0])
        return Verdict(answer, answer, "")

    def measure(self, request: MeasureRequest) -> MeasureValue:
        if request.placeholder is None:
            raise _NotAChoiceError
        return request.placeholder


def choices_of(request: JudgeRequest) -> tuple[str, ...]:
    """Return the answers that the judge may give, which may be listed only for listeners."""
    whole = [each for each in request.for_listeners if each.json_key is None]
    return request.question.choices or (tuple(whole[0].choices) if whole else ())


def choice_request(criterion: Criterion, item: Item, clip: Clip) -> JudgeRequest | None:
    """Return the criterion's request, or None unless it asks one question that has choices."""
    context = _OneAnswer()
    try:
        criterion.score(item, clip, context)
    except _NotAChoiceError:
        return None
    return context.request


def first_request(criterion: Criterion, item: Item, clip: Clip) -> JudgeRequest | None:
    context = _OneAnswer()
    with suppress(_NotAChoiceError):
        criterion.score(item, clip, context)
    return context.request


def in_other_order(request: JudgeRequest) -> JudgeRequest:
    return request.in_other_order() if request.in_other_order else request


def value_of(audited: AuditedTask, item: Item, clip: Clip, verdict: str) -> float | None:
    """Return the metric's value for a verdict, or None if it depends on more than that."""
    if audited.criterion.measures:
        return None
    try:
        return audited.criterion.score(item, clip, _OneAnswer(verdict))[audited.metric.name]
    except _NotAChoiceError:
        return None


def as_verdict(request: JudgeRequest, answer: str) -> str:
    """Spell an answer as the judge's verdict would be, so that `neutral` agrees with `natural`."""
    # A parser need not accept its own results.
    verdicts = (request.parse(choice) or choice for choice in choices_of(request))
    return answer if answer in verdicts else request.parse(answer) or answer


def by_value(value: float, metric: Metric) -> Judgement:
    """Return the judgement of a criterion that has several questions, or free text."""
    return Judgement(f"{value:g}", value, is_category=value in (metric.low, metric.high))


def is_rating(request: JudgeRequest | None) -> bool:
    return bool(request and all(choice.isdecimal() for choice in choices_of(request)))


def asks_for_label(request: JudgeRequest | None) -> bool:
    """Return whether the question has a right answer, which is the row's label."""
    return bool(request and request.question.target is not None)
