"""What a suite asks, what a judge answers, and how a call can fail."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.core.secrets import public_judge


@dataclass(frozen=True, slots=True)
class Question:
    parts: tuple[str | Clip, ...]
    """Text and audio, in the order that the judge gets them."""
    wants_json: bool = False
    schema: Mapping[str, Any] | None = None
    choices: tuple[str, ...] = ()
    """The allowed replies, for a judge that cannot read the text."""
    repeat: int = 0
    """Part of the stored key, so a new number gets a new answer to the same question."""
    target: str | None = None
    """The right choice. Never sent or keyed: a judge with fixed labels checks that it has it."""
    continuation: bytes | None = None
    """From an unfinished answer to this question, to ask for the rest. Never keyed."""
    system_prompt: str = ""
    sample_rate: int | None = None
    """If set, a service gets each clip in mono at this rate, so that clips' formats are equal."""

    @property
    def text(self) -> str:
        return self.system_prompt + "".join(part for part in self.parts if isinstance(part, str))

    def as_parts_only(self) -> "Question":
        """Return it for a judge that takes only `parts`. The system prompt is then the first."""
        parts = (f"{self.system_prompt}\n\n", *self.parts) if self.system_prompt else self.parts
        return replace(
            self, parts=parts, wants_json=False, schema=None, system_prompt="", sample_rate=None
        )

    @property
    def clips(self) -> list[Clip]:
        return [part for part in self.parts if isinstance(part, Clip)]


Words = str | Mapping[str, str]
"""A text for listeners, or one for each language, by its code. The first is the default."""


@dataclass(frozen=True, slots=True)
class ListenerQuestion:
    """A judge's question, or one part of it, in a few words for people.

    They hear the clip, after the question's other recording if it has one.
    """

    question: Words
    choices: Mapping[str, Words]
    """In the order shown. Each key is scored as if the judge had given it."""
    text: str = ""
    """Words of the row that the question needs, such as its instruction."""
    json_key: str | None = None
    """If the verdict is a JSON object, the key whose value the choice is."""
    metric: str | None = None
    """The metric that this answer alone decides. None if it decides all that use the request."""
    averaged_in: str | None = None
    """A metric that is the mean of a row's `metric`s. Asking one of them at random estimates it."""

    def __post_init__(self) -> None:
        if not self.choices:
            raise InputError("A ListenerQuestion has no choices. Give it some.")


@dataclass(frozen=True, slots=True)
class JudgeRequest:
    """One question that a criterion needs answered."""

    name: str
    """Unique among one clip's requests. The verdict is recorded under this name."""
    question: Question
    parse: Callable[[str], str | None]
    """Turns a reply into a verdict, or into None if the reply is not clear."""
    placeholder: str | None = None
    """A typical verdict. A dry run uses it to reach the requests that follow this one."""
    controls_may_share: tuple[str, ...] | None = None
    """The verdicts that a good judge may give to all the control clips. None if any may be.

    Those clips are English speech: plain, happy, sad, angry, whispered, and with laughter.
    """
    for_listeners: tuple[ListenerQuestion, ...] = ()
    """Never sent or keyed. Without any, listeners get the question's own text and `choices`."""
    in_other_order: "Callable[[], JudgeRequest] | None" = None
    """Builds the same question with its two clips heard the other way round, for `audit`."""


@dataclass(frozen=True, slots=True)
class Usage:
    text_tokens: int = 0
    audio_tokens: int = 0
    output_tokens: int = 0
    """Thinking included, since it is billed as output."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.text_tokens + other.text_tokens,
            self.audio_tokens + other.audio_tokens,
            self.output_tokens + other.output_tokens,
        )

    @property
    def total(self) -> int:
        return self.text_tokens + self.audio_tokens + self.output_tokens


@dataclass(frozen=True, slots=True)
class Answer:
    reply: str
    model: str
    usage: Usage = Usage()
    cut_short: str | None = None
    """The service's reason, where it blocked the reply or did not finish it."""
    full_price: bool = False
    """Whether the service is known not to have given the flex tier's discount. Not stored."""
    zero_audio: bool = False
    """Whether the service counted the audio as 0 tokens. Most give no such count. Not stored."""
    continuation: bytes | None = None
    """The service's token for the rest of the reply, which takes another call. Not stored."""
    given: date | None = field(default=None, compare=False)
    """The day on which it was stored, in UTC. None until then."""
    imported: bool = field(default=False, compare=False)


class Action(Enum):
    """What to do about a failed call."""

    WAIT = auto()  # a rate limit: slow down and ask again
    RETRY = auto()  # a temporary fault: ask again, a bounded number of times
    FAIL_CLIP = auto()  # this question will not be answered
    STOP = auto()  # no question will be answered until later
    STOP_BAD_INPUT = auto()  # no question will be answered with this key, model or address


class CallError(Exception):
    """A failed call to a judge or a speech service."""

    def __init__(
        self,
        action: Action,
        cause: str,
        detail: str,
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(f"{cause}: {detail}")
        self.action = action
        self.cause = cause
        self.detail = detail
        self.retry_after = retry_after
        self.maybe_billed = maybe_billed

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker sends it as a pickle."""
        return CallError, (self.action, self.cause, self.detail, self.retry_after)


@dataclass(frozen=True)
class JudgeIdentity:
    """All about a judge that can change an answer. No credentials, tier or time-out."""

    name: str
    model: str
    endpoint: str = ""
    options: tuple[tuple[str, str], ...] = field(default=())
    deterministic: bool = False
    """Whether a question always gets the same reply, so that asking again is no use."""
    answers_as: str | None = None
    """The model that `model` stands for, if the user or the server has said so."""
    also_stored_as: "tuple[JudgeIdentity, str] | None" = field(default=None, compare=False)
    """Another identity that has answers of this judge, and the model that those name."""

    def __str__(self) -> str:
        options = (f"{key}={value}" for key, value in self.options)
        return public_judge(":".join([self.name, self.model, *options]))


class Judge(Protocol):
    """Answers questions about audio. It knows nothing of benchmarks."""

    identity: JudgeIdentity
    remote: bool
    """Whether calls go to a service, and so are paced and paid for."""

    def view(self, question: Question) -> Question:
        """Return the question without what this judge ignores. Only that is sent and keyed."""

    def check(self) -> None:
        """Raise an InputError if no call could succeed, as without a key. Makes no call."""

    async def answer(self, question: Question) -> Answer:
        """Make one attempt, or raise `CallError`. The engine does the retries."""

    async def close(self) -> None:
        """Release connections. The judge may be used again afterwards."""


@runtime_checkable
class LocalJudge(Judge, Protocol):
    """A judge that runs models here, which `stepeval fetch` can download in advance."""

    models: tuple[LocalModel, ...]


def runs_model_here(judge: Judge) -> bool:
    return isinstance(judge, LocalJudge) and not judge.remote


@runtime_checkable
class ServiceJudge(Judge, Protocol):
    """A judge whose service can be tried for free."""

    async def ping(self) -> None:
        """Raise `CallError` if the service cannot be reached, or refuses the key or the model."""
