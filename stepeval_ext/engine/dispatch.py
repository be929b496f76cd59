"""Sending jobs to one judge, and storing each answer as it arrives."""

from stepeval_ext.core.errors import StepevalError
from stepeval_ext.core.judging import CallError, Judge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.capacity import Capacity
from stepeval_ext.engine.jobs import Job, first_verdict
from stepeval_ext.engine.ledger import Ledger, Stop
from stepeval_ext.engine.scheduling.scheduler import PacedCalls
from stepeval_ext.engine.tariff import Tariff
from stepeval_ext.io.audio import ClipChangedError

_CLAIMED_WAIT = 1.0


class Dispatcher(PacedCalls[Job]):
    """One for each judge of an invocation, so that all its tasks share the pacing."""

    def __init__(
        self, judge: Judge, tariff: Tariff, capacity: Capacity, store: Store, ledger: Ledger
    ) -> None:
        super().__init__("the judge's", capacity, ledger, judge.remote, tariff.flex)
        self.judge = judge
        self.tariff = tariff
        self._store = store

    def _affordable(self, job: Job) -> bool:
        return self._ledger.budget.allows(self._expected(job))

    def _size(self, job: Job) -> int:
        return sum(clip.size for clip in job.question.clips)

    def _claimed(self, job: Job, now: float) -> bool:
        """False if another run that shares the store is asking it, or has asked it meanwhile."""
        try:
            if not self._store.claim(job.key):
                self._queue.put_back(job, now + _CLAIMED_WAIT)
            elif first_verdict(self._store.answers(job.key), job.read):
                self._store.release(job.key)
                self._finished()
            else:
                return True
        except StepevalError as error:
            self._store_failed(error)
        return False

    async def _attempt(self, job: Job, started: float) -> float | None:
        expected, cost, whole_answer = self._expected(job), 0.0, False
        self._ledger.budget.started(expected)
        try:
            answer = await self.judge.answer(job.question)
            priced = self.tariff.cost(job.question, answer)
            cost, whole_answer = priced or 0, bool(answer.reply and not answer.cut_short)
            self._ledger.count(answer, priced)
            self._store.add(job.key, self.judge.identity, answer)
            self._ledger.check_model(self.judge.identity, answer.model)
            return self._retries.after_answer(job, answer)
        except CallError as error:
            if error.maybe_billed:
                cost = self._ledger.budget.unknown_cost(expected)
            return self._after_error(job, error, started)
        except ClipChangedError as error:
            job.failure = Failure("service", "the clip changed during the run", str(error))
            return None
        except StepevalError as error:
            self._store_failed(error)
            return 0
        finally:
            self._ledger.budget.landed(expected, cost, whole_answer)
            self._store.release(job.key)

    async def _close(self) -> None:
        await self.judge.close()

    def _expected(self, job: Job) -> float:
        return self.tariff.expected(job.question) or 0

    def _store_failed(self, error: StepevalError) -> None:
        self._ledger.halt(Stop("the store failed", str(error), always_fails=True))
