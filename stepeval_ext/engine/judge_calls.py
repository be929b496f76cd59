"""Sends questions to one judge, and stores each answer as it arrives."""

import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from stepeval_ext.core.errors import StepevalError
from stepeval_ext.core.judging import Answer, CallError, Judge, Question, ServiceJudge, Usage
from stepeval_ext.core.model_names import is_named, may_stand_for, same_model
from stepeval_ext.core.outcomes import Failure, Verdict
from stepeval_ext.core.record import Spending
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store, answer_key
from stepeval_ext.engine.cost import CostModel, CostTracker
from stepeval_ext.engine.hearing import AskedClip, Control, Hearing
from stepeval_ext.engine.scheduling.control import RunControl, StopReason
from stepeval_ext.engine.scheduling.retry import Job
from stepeval_ext.engine.scheduling.scheduler import RequestScheduler
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.services.calls import MAX_REPLY_PARTS
from stepeval_ext.services.prices import Prices

_MAX_UNPARSEABLE = 3
_LOCKED_RETRY_SECONDS = 1.0
_WAV_BYTES_A_SECOND = 48_000

Parse = Callable[[str], str | None]


@dataclass(slots=True)
class JudgeJob(Job):
    """One distinct question. Clips with identical questions share it."""

    key: str
    question: Question
    purpose: AskedClip | Control
    expected_usage: Usage = Usage()  # noqa: RUF009 (frozen, so safe to share)
    unparseable: int = 0
    reserved_usd: float = 0
    parts: tuple[Answer, ...] = ()
    """What has come of a reply that takes several calls."""

    def add_part(self, answer: Answer) -> Answer | None:
        """Return the whole answer, or None if the next call must ask for more of it."""
        parts = (*self.parts, answer)
        continuation = answer.continuation if len(parts) < MAX_REPLY_PARTS else None
        self.question = replace(self.question, continuation=continuation)
        self.parts = parts if continuation else ()
        if continuation:
            return None
        # The input is that of one call, since the check of a judge's hearing compares such counts.
        usage = replace(parts[0].usage, output_tokens=sum(p.usage.output_tokens for p in parts))
        reply = "".join(part.reply for part in parts)
        return replace(answer, reply=reply, usage=usage, zero_audio=parts[0].zero_audio)


def first_verdict(answers: Iterable[Answer], parse: Parse) -> Verdict | None:
    """Return the oldest answer that can be parsed, so that a score never changes later."""
    for answer in answers:
        if not answer.cut_short and (value := parse(answer.reply)) is not None:
            return Verdict(value, answer.reply, answer.model, answer.given)
    return None


def unusable_answer(answer: Answer) -> Failure:
    if answer.cut_short:
        return Failure("service", f"blocked or cut-off reply ({answer.cut_short})", answer.reply)
    return Failure("service", "unreadable reply" if answer.reply else "empty reply", answer.reply)


class JudgeScheduler(RequestScheduler[JudgeJob]):
    """A run has one for each judge, so that all its tasks share that judge's quota."""

    def __init__(
        self,
        judge: Judge,
        settings: Settings,
        prices: Prices,
        store: Store,
        costs: CostTracker,
        control: RunControl,
    ) -> None:
        flex = settings.tier == "flex"
        name, budget, max_calls = "the judge's service", costs.budget, settings.num_workers
        super().__init__(name, budget, control, max_calls, judge.remote, flex, settings.memory_gb)
        self.judge = judge
        self.cost_model = CostModel(judge, prices, flex, store.output_tokens(judge.identity))
        self._store, self._costs = store, costs
        self.hearing = Hearing(judge, store, control)
        self._alias_of: str | None = None
        self._may_time_out = isinstance(judge, ServiceJudge)

    def start(self) -> Future[None]:
        if not self.judge.remote:
            # It takes several questions at once if it works in batches, or on several devices.
            self._max_calls = getattr(self.judge, "max_calls", 1)
        return super().start()

    def expected_cost(self, job: JudgeJob) -> float:
        return self.cost_model.expected_cost(job.expected_usage) or 0

    def is_its_model(self, model: str) -> bool:
        """Whether this model's answers count. An alias stands for the first model that is seen."""
        identity = self.judge.identity
        if is_named(identity.model, model):
            return True
        if identity.answers_as:
            return is_named(identity.answers_as, model)
        if not may_stand_for(identity.model, model):
            return False
        self._alias_of = self._alias_of or model
        return same_model(self._alias_of, model)

    def stored_answers(self, asked: AskedClip) -> list[Answer]:
        answers = self._store.answers(asked.key)
        if other := self.judge.identity.also_stored_as:
            identity, model = other
            stored = self._store.answers(answer_key(identity, asked.question))
            answers += [answer for answer in stored if is_named(model, answer.model)]
        return [answer for answer in answers if self.is_its_model(answer.model)]

    def discard_answers(self, questions: Iterable[AskedClip]) -> None:
        identity = self.judge.identity
        identities = [identity, other[0]] if (other := identity.also_stored_as) else [identity]
        if keys := {answer_key(i, each.question) for each in questions for i in identities}:
            self._store.discard_answers(keys)

    def ask_first(self, controls: Iterable[Control]) -> None:
        """Put these ahead of the queue. While calls are made, only their thread may call this."""
        for each in controls:
            usage = self.cost_model.expected_usage(each.question)
            self.submitted += 1
            self._queue.add_retry(JudgeJob(secrets.token_hex(32), each.question, each, usage), 0)

    def _reserve(self, job: JudgeJob) -> bool:
        long_answer = self.cost_model.long_answer_cost(job.expected_usage)
        reserved = self._budget.try_start(self.expected_cost(job), long_answer)
        job.reserved_usd = reserved or 0
        return reserved is not None

    def _size(self, job: JudgeJob) -> int:
        # A compressed clip may have to be sent as WAV.
        clips = job.question.clips
        return sum(max(clip.size, round(clip.seconds * _WAV_BYTES_A_SECOND)) for clip in clips)

    def _claim(self, job: JudgeJob) -> bool:
        # Another run that shares the store may be asking this question, or may have just done so.
        try:
            if not self._store.try_lock(job.key):
                self._finish(job, retry_after=_LOCKED_RETRY_SECONDS)
            elif isinstance(asked := job.purpose, AskedClip) and first_verdict(
                self.stored_answers(asked), asked.request.parse
            ):
                self._store.unlock(job.key)
                self._finish(job, retry_after=None)
            else:
                return True
        except StepevalError as error:
            self._store_failed(error)
        self._budget.finish(job.reserved_usd, cost=0)
        return False

    async def _attempt(self, job: JudgeJob, started: float) -> float | None:
        cost = 0.0
        try:
            reply = self.judge.answer(job.question)
            answer = await (self._with_timeout(reply, started) if self._may_time_out else reply)
            usd = self.cost_model.actual_cost(answer, job.expected_usage)
            cost = usd or 0
            self._costs.add(Spending(answers=1, usage=answer.usage, usd=usd))
            if not self.is_its_model(answer.model):
                self._stop_for_other_model(answer.model)
                return 0
            if answer.continuation or job.parts:
                if not (whole := job.add_part(answer)):
                    return 0
                answer = whole
            if isinstance(job.purpose, Control):
                self._breaker.answered(parsed=True)
                self.ask_first(job.purpose.on_answer(answer))
                return None
            self._store.add_answer(job.key, self.judge.identity, answer)
            return self._after_answer(job, job.purpose, answer)
        except CallError as error:
            if isinstance(job.purpose, Control):
                self.hearing.last_error = str(error)
            if error.maybe_billed:
                cost = self._budget.cost_of_lost_reply(self.expected_cost(job))
            return self._after_error(job, error, started)
        except ClipChangedError as error:
            job.failure = Failure("service", "the clip changed during the run", str(error))
            return None
        except StepevalError as error:
            self._store_failed(error)
            return 0
        finally:
            self._budget.finish(job.reserved_usd, cost)
            if not job.parts:  # or another run would pay for the first parts again
                self._store.unlock(job.key)

    def _finish(self, job: JudgeJob, retry_after: float | None) -> None:
        if job.parts and retry_after is None:
            self._store.unlock(job.key)
        super()._finish(job, retry_after)

    async def _disconnect(self) -> None:
        await self.judge.close()

    def _after_answer(self, job: JudgeJob, asked: AskedClip, answer: Answer) -> float | None:
        verdict = first_verdict([answer], asked.request.parse)
        self._breaker.answered(verdict is not None)
        self.ask_first(self.hearing.add_new(asked, verdict.value if verdict else None, answer))
        if verdict:
            return None
        job.failure = unusable_answer(answer)
        job.unparseable += 1
        if self._breaker.all_unparseable:
            remedy = f"the last was {answer.reply[:200]!r}. Check judge_model and the prompt"
            self._control.stop(StopReason("none of the judge's replies can be read", remedy))
        ask_again = job.unparseable < _MAX_UNPARSEABLE and not self.judge.identity.deterministic
        return 0.0 if ask_again and not answer.continuation else None

    def _stop_for_other_model(self, model: str) -> None:
        identity = self.judge.identity
        expected = identity.answers_as or self._alias_of
        asked = f"{identity.model}, which stands for {expected}," if expected else identity.model
        detail = (
            f"{asked} was asked, but {model} answered, and those answers do not count. To judge "
            f"with {model}, set judge_model={model}. If the service knows it only as "
            f"{identity.model}, set judge_alias_of={model} instead. Otherwise run the command "
            "again when the right model is back"
        )
        self._control.stop(StopReason("another model answered", detail, bad_input=True))

    def _store_failed(self, error: StepevalError) -> None:
        self._control.stop(StopReason("the store failed", str(error), always_fails=True))
