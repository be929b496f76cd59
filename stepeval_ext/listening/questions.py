"""What a test asks about one task's clips, and what each answer is worth."""

import json
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Metric, Outcome, Verdict
from stepeval_ext.core.scorecards import Criterion, Scorecard
from stepeval_ext.listening import prompts
from stepeval_ext.listening.key import Kind, Prompt
from stepeval_ext.suites.critique.dataset import ORIGINAL
from stepeval_ext.suites.instruct_audio.attributes import Attribute
from stepeval_ext.suites.instruct_audio.prompts import AttributePrompt

# InstructAudio's names for the three mean opinion scores.
_MOS_NAMES = {"quality": "qmos", "naturalness": "nmos", "musicality": "mmos"}


class Asked(NamedTuple):
    """The fields of a `Trial` that its question decides."""

    prompt: Prompt
    values: Mapping[str, float]
    verdict: str | None = None


class CannotAskError(InputError):
    """The task has no such question. A test leaves it out, if it has other tasks."""


class ListenerQuestion(Protocol):
    @property
    def metric(self) -> Metric:
        """What the answers measure."""

    def applies_to(self, item: Item) -> bool:
        """Return whether the metric is defined for the row."""

    def ask(self, item: Item, outcome: Outcome) -> Asked:
        """Return the question about one clip. For `ab`, the values are those with it as `a`."""


def mos_name(aspect: str) -> str:
    return _MOS_NAMES.get(aspect, aspect)


@dataclass(frozen=True)
class AspectQuestion:
    """A five-point rating, or a preference. Any task can have it."""

    kind: Kind
    aspect: str

    @property
    def metric(self) -> Metric:
        if self.kind == "mos":
            return Metric(mos_name(self.aspect), True, low=1, high=5, failure_value=1)
        name = "preference" if self.aspect == "overall" else f"{self.aspect}_preference"
        return Metric(name, True, low=0, high=100, failure_value=0)

    def applies_to(self, item: Item) -> bool:
        is_edit = ORIGINAL in item.inputs and "instruction" in item.details
        if self.aspect in prompts.EDIT_ASPECTS and not is_edit:
            raise CannotAskError(
                f"{self.aspect} is asked about the edits of audio_edit_critique. Choose another "
                "--aspect."
            )
        return True

    def ask(self, item: Item, outcome: Outcome) -> Asked:
        prompt = prompts.aspect_prompt(self.kind, self.aspect, item)
        if self.kind == "ab":
            return Asked(prompt, {"a": 0.0, "b": 100.0, "same": 50.0})
        return Asked(prompt, {choice: float(choice) for choice in prompt.choices})


class _NotAChoiceError(BaseException):
    """Ends a criterion that needs more than one choice. `except Exception` does not catch it."""


@dataclass
class _Listener:
    """A `ScoringContext` that gives one choice in place of the judge's verdict."""

    outcome: Outcome
    choice: str | None
    """None gives any verdict, to find out what the question is."""
    requests: dict[str, JudgeRequest] = field(default_factory=dict)

    def verdict(self, request: JudgeRequest) -> Verdict:
        self.requests[request.name] = request
        attributes = _attribute_prompt(request)
        if len(self.requests) > 1 or len(request.question.clips) > 2:
            raise _NotAChoiceError
        if not (attributes or request.question.choices):
            raise _NotAChoiceError
        if attributes:
            reply = json.dumps({each.name: self.choice for each in attributes.attributes})
            return Verdict(reply, reply, "listener")
        reply = self.choice or request.question.choices[0]
        return Verdict(request.parse(reply) or reply, reply, "listener")

    def measure(self, request: MeasureRequest) -> MeasureValue:
        # A record keeps transcripts and no numbers. A number would change the value, and the
        # rest only decide whether the judge is asked.
        value = self.outcome.measurements.get(request.name, request.placeholder)
        if not isinstance(value, str | bool):
            raise _NotAChoiceError
        return value


def _attribute_prompt(request: JudgeRequest) -> AttributePrompt | None:
    owner = getattr(request.parse, "__self__", None)
    return owner if isinstance(owner, AttributePrompt) else None


@dataclass(frozen=True)
class JudgeQuestion:
    """The judge's own question. Each choice is scored by the criterion that scores a verdict."""

    scorecard: Scorecard
    metric: Metric
    seed: int

    def applies_to(self, item: Item) -> bool:
        return not self._criterion(self.metric.name).missing_input(item)

    def ask(self, item: Item, outcome: Outcome) -> Asked:
        assert outcome.clip
        name, request = self.metric.name, self.request(item, outcome)
        if request is None:
            # The criterion scores this clip without the judge, as when it has no words.
            request = self.request(item, Outcome(item.id, outcome.iteration, outcome.clip))
        if request is None:
            raise CannotAskError(f"{name} has no question for the row {item.id}.")
        verdict = outcome.verdicts[request.name].value if request.name in outcome.verdicts else None
        if attributes := _attribute_prompt(request):
            name, attribute = self._one_attribute(item, attributes)
            options = attributes.options(attribute)
            prompt = prompts.attribute_prompt(attributes.subset, attribute, options)
            verdict = verdict and json.loads(verdict).get(attribute.name)
        else:
            prompt = prompts.judge_prompt(request, item, outcome.clip)
            verdict = verdict and (request.parse(verdict) or verdict)  # as the choices spell it
        # A clip that a measure found silent has no verdict, and fails whatever is answered.
        silent = (
            bool(self._criterion(name).measures)
            and verdict is None
            and outcome.values.get(name) == self.metric.failure_value
        )
        values = {
            choice: self.metric.failure_value
            if silent
            else self._value(name, item, outcome, choice)
            for choice in prompt.choices
        }
        if verdict is not None and verdict in values and name in outcome.values:
            self._require_same(item, verdict, values[verdict], outcome.values[name])
        return Asked(prompt, values, verdict)

    def request(self, item: Item, outcome: Outcome) -> JudgeRequest | None:
        """Return the criterion's only request, or None unless a choice answers it."""
        listener = _Listener(outcome, None)
        try:
            self._criterion(self.metric.name).score(item, _clip(outcome), listener)
        except _NotAChoiceError:
            return None
        return next(iter(listener.requests.values()), None)

    def _one_attribute(self, item: Item, prompt: AttributePrompt) -> tuple[str, Attribute]:
        """Choose the attribute to ask about, and return it after its metric's name.

        `control_accuracy` is a mean over a row's attributes, so a random one estimates it.
        """
        names = {f"{a.name}_accuracy": a for a in prompt.attributes if a.name in item.details}
        name = self.metric.name
        if name not in names:
            name = random.Random(f"{self.seed} {item.id}").choice(list(names))
        return name, names[name]

    def _criterion(self, name: str) -> Criterion:
        return next(c for c in self.scorecard.criteria if name in (m.name for m in c.metrics))

    def _value(self, name: str, item: Item, outcome: Outcome, choice: str) -> float:
        try:
            value = self._criterion(name).score(item, _clip(outcome), _Listener(outcome, choice))
        except _NotAChoiceError:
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
