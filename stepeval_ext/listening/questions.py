"""What a test asks about one task's clips, and what each answer is worth."""

import json
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stepeval_ext.core.edits import INSTRUCTION, ORIGINAL
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest, ListenerQuestion
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Metric, Outcome, Verdict
from stepeval_ext.core.scorecards import Criterion, Scorecard
from stepeval_ext.listening import prompts
from stepeval_ext.listening.key import Kind, Prompt
from stepeval_ext.listening.loudness import loudness_counts

# InstructAudio's names for the three mean opinion scores.
_MOS_NAMES = {"quality": "qmos", "naturalness": "nmos", "musicality": "mmos"}


class Asked(NamedTuple):
    """The fields of a `Trial` that its question decides."""

    prompt: Prompt
    values: Mapping[str, float]
    verdict: str | None = None


class CannotAskError(InputError):
    """The task has no such question. A test leaves it out, if it has other tasks."""


@dataclass(frozen=True)
class AspectQuestion:
    """A five-point rating, or a preference. Any task can have it."""

    kind: Kind
    aspect: str

    @property
    def metric(self) -> Metric:
        if self.kind == "mos":
            name = _MOS_NAMES.get(self.aspect, self.aspect)
            return Metric(name, True, low=1, high=5, failure_value=1)
        name = "preference" if self.aspect == "overall" else f"{self.aspect}_preference"
        return Metric(name, True, low=0, high=100, failure_value=0)

    def applies_to(self, item: Item) -> bool:
        is_edit = ORIGINAL in item.inputs and INSTRUCTION in item.details
        if self.aspect in prompts.EDIT_ASPECTS and not is_edit:
            raise CannotAskError(
                f"{self.aspect} is asked about rows with an original recording and an instruction "
                "to edit it. Choose another --aspect."
            )
        return True

    def ask(self, item: Item, outcome: Outcome) -> Asked:
        """Return the question about one clip. For `ab`, the values are those with it as `a`."""
        prompt = prompts.aspect_prompt(self.kind, self.aspect, item)
        prompt = replace(prompt, same_loudness=not loudness_counts(item, self.aspect))
        if self.kind == "ab":
            return Asked(prompt, {"a": 0.0, "b": 100.0, "same": 50.0})
        return Asked(prompt, {choice: float(choice) for choice in prompt.choices})


class _NotAChoiceError(BaseException):
    """Ends a criterion that needs more than one choice. `except Exception` does not catch it."""


def listener_questions(request: JudgeRequest) -> tuple[ListenerQuestion, ...]:
    """Return a request's wording for listeners, or else its choices as the judge gets them."""
    question = request.question
    if request.for_listeners or not question.choices:
        return request.for_listeners
    text = "\n".join(part.strip() for part in question.parts if isinstance(part, str))
    return (ListenerQuestion(text, {choice: choice for choice in question.choices}),)


def _reply(*answers: tuple[ListenerQuestion, str]) -> str:
    """Return the reply of a judge that made these choices."""
    fields = {asked.json_key: choice for asked, choice in answers if asked.json_key}
    return json.dumps(fields, ensure_ascii=False) if fields else answers[0][1]


def _judges_choice(request: JudgeRequest, asked: ListenerQuestion, outcome: Outcome) -> str | None:
    """Return the run's verdict as the choices spell it, if it has one."""
    if not (verdict := outcome.verdicts.get(request.name)):
        return None
    if asked.json_key is None:
        return request.parse(verdict.value) or verdict.value
    value = json.loads(verdict.value).get(asked.json_key)
    return None if value is None else str(value)


@dataclass
class _Listener:
    """A `ScoringContext` that gives one reply in place of the judge's."""

    outcome: Outcome
    reply: str | None
    """None makes the first choice of each question, to find out what the request is."""
    requests: dict[str, JudgeRequest] = field(default_factory=dict)

    def verdict(self, request: JudgeRequest) -> Verdict:
        self.requests[request.name] = request
        questions = listener_questions(request)
        if len(self.requests) > 1 or len(request.question.clips) > 2 or not questions:
            raise _NotAChoiceError
        reply = self.reply or _reply(*((each, next(iter(each.choices))) for each in questions))
        return Verdict(request.parse(reply) or reply, reply, "listener")

    def measure(self, request: MeasureRequest) -> MeasureValue:
        # A record keeps transcripts and no numbers. A number would change the value, and the
        # rest only decide whether the judge is asked.
        value = self.outcome.measurements.get(request.name, request.placeholder)
        if not isinstance(value, str | bool):
            raise _NotAChoiceError
        return value


@dataclass(frozen=True)
class JudgeQuestion:
    """The judge's own question. Each choice is scored by the criterion that scores a verdict."""

    scorecard: Scorecard
    metric: Metric
    seed: int

    def applies_to(self, item: Item) -> bool:
        return not self._criterion(self.metric.name).missing_input(item)

    def ask(self, item: Item, outcome: Outcome) -> Asked:
        request = self.request(item, outcome)
        if request is None:
            # The criterion scores this clip without the judge, as when it has no words.
            request = self.request(item, Outcome(item.id, outcome.iteration, outcome.clip))
        if request is None:
            raise CannotAskError(f"{self.metric.name} has no question for the row {item.id}.")
        # Several questions are the parts of a mean, so a random one estimates it.
        asked = random.Random(f"{self.seed} {item.id}").choice(self._questions(item, request))
        name, verdict = asked.metric or self.metric.name, _judges_choice(request, asked, outcome)
        # A clip that a measure found silent has no verdict, and fails whatever is answered.
        silent = (
            bool(self._criterion(name).measures)
            and verdict is None
            and outcome.values.get(name) == self.metric.failure_value
        )
        values = {
            choice: self.metric.failure_value
            if silent
            else self._value(asked, choice, item, outcome)
            for choice in asked.choices
        }
        if verdict is not None and verdict in values and name in outcome.values:
            self._require_same(item, verdict, values[verdict], outcome.values[name])
        reference = next((c for c in request.question.clips if c is not outcome.clip), None)
        return Asked(prompts.judge_prompt(asked, reference), values, verdict)

    def request(self, item: Item, outcome: Outcome) -> JudgeRequest | None:
        """Return the criterion's only request, or None unless a choice answers it."""
        listener = _Listener(outcome, None)
        try:
            self._criterion(self.metric.name).score(item, _clip(outcome), listener)
        except _NotAChoiceError:
            return None
        return next((r for r in listener.requests.values() if self._questions(item, r)), None)

    def _questions(self, item: Item, request: JudgeRequest) -> list[ListenerQuestion]:
        """Return the questions that measure the metric on this row."""
        return [
            each
            for each in listener_questions(request)
            if self.metric.name in (each.metric or self.metric.name, each.averaged_in)
            and not self._criterion(each.metric or self.metric.name).missing_input(item)
        ]

    def _criterion(self, name: str) -> Criterion:
        for criterion in self.scorecard.criteria:
            if any(metric.name == name for metric in criterion.metrics):
                return criterion
        raise InputError(
            f"A ListenerQuestion has the metric '{name}', which its task lacks. Correct its name."
        )

    def _value(self, asked: ListenerQuestion, choice: str, item: Item, outcome: Outcome) -> float:
        name = asked.metric or self.metric.name
        listener = _Listener(outcome, _reply((asked, choice)))
        try:
            value = self._criterion(name).score(item, _clip(outcome), listener)
        except (_NotAChoiceError, KeyError):  # the criterion needs another part of the verdict
            value = {}
        if (number := value.get(name)) is None:
            raise CannotAskError(
                f"the answer '{choice}' alone gives no {name} for the row {item.id}. Choose "
                "another --metric, or --kind mos or ab."
            )
        return float(number)

    def _require_same(self, item: Item, verdict: str, value: float, recorded: float) -> None:
        if not math.isclose(value, recorded):
            raise InputError(
                f"The run scored the verdict '{verdict}' on the row {item.id} as {recorded:g}, "
                f"and the task now gives it {value:g}. Restore the task as the run had it."
            )


def _clip(outcome: Outcome) -> Clip:
    assert outcome.clip, "only a row with a clip is asked about"
    return outcome.clip


def judge_question(
    scorecard: Scorecard, rows: Mapping[Item, Outcome], name: str | None, seed: int
) -> JudgeQuestion:
    """Return the question behind the metric `name`, or else the first, a headline if possible.

    Args:
        rows: The rows that have a clip.
    """

    def is_choice(question: JudgeQuestion) -> bool:
        item = next(filter(question.applies_to, rows), None)
        return bool(item and question.request(item, Outcome(item.id, None, rows[item].clip)))

    judged = [m for m in scorecard.metrics if m.name in scorecard.judged_metrics]
    judged.sort(key=lambda metric: metric.name not in scorecard.headline)
    candidates = (JudgeQuestion(scorecard, m, seed) for m in judged if not m.informational)
    questions = {each.metric.name: each for each in candidates if is_choice(each)}
    if not questions:
        raise CannotAskError(
            "no metric comes from one question with a list of choices, so there is nothing for "
            "--kind label to ask. Use --kind mos or --kind ab."
        )
    if name and name not in questions:
        raise CannotAskError(
            f"listeners cannot be asked for '{name}'. Give --metric one of {', '.join(questions)}."
        )
    return questions[name or next(iter(questions))]
