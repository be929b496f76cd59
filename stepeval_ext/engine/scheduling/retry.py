"""Telling a service that is down, or talking nonsense, from a few bad clips."""

import random
from dataclasses import dataclass

from stepeval_ext.core.judging import Action, Answer, CallError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.jobs import Errand, Job, first_verdict, unusable
from stepeval_ext.engine.ledger import Ledger, Stop

DOWN_AFTER_FAULTS = 20
SENSELESS_AFTER_REPLIES = 50
_LONGEST_PROBE_GAP = 10.0
# A service that has never answered is more likely a wrong address than an outage.
_PATIENCE_AT_FIRST = 15.0
_PATIENCE = 300.0
_PATIENCE_FLEX = 3600.0  # it is refused whenever capacity is short, and its replies take minutes


@dataclass
class CircuitBreaker:
    """A pure policy: every method that needs the time is given it."""

    flex: bool = False
    _faults: int = 0
    _down_since: float = 0.0
    _probed_at: float = 0.0
    _refused_since: float | None = None
    _answers: int = 0
    _rejections: int = 0
    _understood: bool = False

    @property
    def down(self) -> bool:
        return self._faults >= DOWN_AFTER_FAULTS

    @property
    def patience(self) -> float:
        return _PATIENCE_FLEX if self.flex else _PATIENCE

    @property
    def senseless(self) -> bool:
        """Every reply so far was paid for and could not be read."""
        return not self._understood and self._answers >= SENSELESS_AFTER_REPLIES

    def wait(self, now: float) -> float:
        """While the service is down, calls go out as probes, ever further apart."""
        gap = min(0.2 + (self._probed_at - self._down_since) / 4, _LONGEST_PROBE_GAP)
        return self._probed_at + gap - now if self.down else 0.0

    def started(self, now: float) -> None:
        self._probed_at = now

    def answered(self, understood: bool) -> None:
        self._faults, self._refused_since = 0, None
        self._answers += 1
        self._understood |= understood

    def hopeless_after_fault(self, now: float, first_of_its_job: bool = True) -> bool:
        """Only a question's first fault counts toward an outage: later ones may be its own."""
        self._faults += first_of_its_job
        if first_of_its_job and self._faults == DOWN_AFTER_FAULTS:
            self._down_since = self._probed_at = now
        limit = self.patience if self._answers or self.flex else _PATIENCE_AT_FIRST
        return self.down and now - self._down_since > limit

    def hopeless_after_rejection(self) -> bool:
        """Note a request refused as invalid. If all have been, the fault is not the clips'."""
        self._rejections += 1
        return not self._answers and self._rejections >= SENSELESS_AFTER_REPLIES

    def hopeless_after_refusal(self, now: float, retry_after: float | None) -> bool:
        if self._refused_since is None:
            self._refused_since = now
        return now + (retry_after or 0) - self._refused_since > self.patience


MOST_FAULTS = 6
MOST_UNREADABLE = 3
_FIRST_BACKOFF = 0.5


class RetryPolicy:
    """Each method gives the seconds after which to ask again, or None if the job is finished."""

    def __init__(self, health: CircuitBreaker, ledger: Ledger, whose: str) -> None:
        self._whose = whose
        self._health = health
        self._ledger = ledger
        self._jitter = random.Random()

    def after_answer(self, job: Job, answer: Answer) -> float | None:
        understood = first_verdict([answer], job.read) is not None
        self._health.answered(understood)
        if understood:
            return None
        job.failure = unusable(answer)
        job.unreadable += 1
        if self._health.senseless:
            remedy = f"the last was {answer.reply[:200]!r}. Check judge_model and the prompt"
            self._ledger.halt(Stop("none of the judge's replies can be read", remedy))
        return 0.0 if job.unreadable < MOST_UNREADABLE and not job.once else None

    def after_error(self, job: Errand, error: CallError, now: float) -> float | None:
        job.failure = Failure("service", error.cause, error.detail)
        if error.action is Action.FAIL_CLIP:
            if self._health.hopeless_after_rejection():
                remedy = f"{error.detail}. Mend that first"
                self._ledger.halt(Stop("the service refuses every request", remedy))
            return None
        if error.action is Action.WAIT:
            if self._health.hopeless_after_refusal(now, error.retry_after):
                remedy = f"{error.detail}. Check the project's quota, or wait"
                self._ledger.halt(Stop("the rate limit does not lift", remedy))
            return error.retry_after or 0.0
        if error.action is Action.RETRY:
            job.faults += 1
            if self._health.hopeless_after_fault(now, first_of_its_job=job.faults == 1):
                remedy = f"{error.cause}, {error.detail}. Check the network and the address"
                self._ledger.halt(Stop(f"{self._whose} service is not answering", remedy))
            backoff = _FIRST_BACKOFF * 2.0 ** (job.faults - 1) * self._jitter.uniform(0.5, 1)
            delay = max(backoff, error.retry_after or 0)
            return delay if job.faults < MOST_FAULTS and delay <= self._health.patience else None
        bad_input = error.action is Action.STOP_BAD_INPUT
        self._ledger.halt(Stop(error.cause, error.detail, bad_input=bad_input))
        return 0.0
