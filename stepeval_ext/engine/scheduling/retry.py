"""What follows a failed call: try it again, give up on it, or stop the run."""

import random
from dataclasses import dataclass

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.scheduling.control import RunControl, StopReason
from stepeval_ext.io.console import notice
from stepeval_ext.services.calls import DailyQuotaError, OverloadedError

MAX_FAULTS = 6
DOWN_AFTER_FAULTS = 20
_ABORT_AFTER_USELESS_REPLIES = 50
_FIRST_BACKOFF, _MAX_DOUBLINGS = 0.5, 7
_MAX_PROBE_GAP = 10.0
# If a service has never answered, a wrong address is more likely than an outage.
_FIRST_CONTACT_TIMEOUT = 15.0
_OUTAGE_TIMEOUT = 300.0
_OUTAGE_TIMEOUT_FLEX = 3600.0  # flex calls are refused whenever the service is busy
# Gemini counts spending over ten minutes, and calls in flight add to it after the first refusal.
_RATE_LIMIT_TIMEOUT = 900.0
_LONG_WAIT = 65.0  # longer than a quota for a minute can refuse


@dataclass(slots=True, kw_only=True, eq=False)
class Job:
    """One request to a service, which may take several calls."""

    faults: int = 0
    overloads: int = 0
    """How often the flex tier has had no capacity for it, which is not a fault."""
    overloaded_since: float = 0
    failure: Failure | None = None
    """The latest reason why it is not done."""


@dataclass
class CircuitBreaker:
    """Tells a service that is down, or useless, from a few bad clips. It reads no clock."""

    flex: bool = False
    _faults: int = 0
    _down_since: float = 0.0
    _last_start: float = 0.0
    _rate_limited_since: float | None = None
    _answers: int = 0
    _rejections: int = 0
    _any_parsed: bool = False

    @property
    def down(self) -> bool:
        return self._faults >= DOWN_AFTER_FAULTS

    @property
    def outage_timeout(self) -> float:
        return _OUTAGE_TIMEOUT_FLEX if self.flex else _OUTAGE_TIMEOUT

    @property
    def rate_limit_timeout(self) -> float:
        return max(self.outage_timeout, _RATE_LIMIT_TIMEOUT)

    @property
    def all_unparseable(self) -> bool:
        """Whether many replies have been paid for, and none could be parsed."""
        return not self._any_parsed and self._answers >= _ABORT_AFTER_USELESS_REPLIES

    def delay(self, now: float) -> float:
        """Return the seconds until the next call. In an outage, the gaps keep growing."""
        gap = min(0.2 + (self._last_start - self._down_since) / 4, _MAX_PROBE_GAP)
        return self._last_start + gap - now if self.down else 0.0

    def started(self, now: float) -> None:
        self._last_start = now

    def answered(self, parsed: bool) -> None:
        self._faults, self._rate_limited_since = 0, None
        self._answers += 1
        self._any_parsed |= parsed

    def should_abort_after_fault(self, now: float, first_of_job: bool = True) -> bool:
        """Record a fault. Only a job's first counts toward an outage: the job may be the cause."""
        self._faults += first_of_job
        if first_of_job and self._faults == DOWN_AFTER_FAULTS:
            self._down_since = self._last_start = now
        timeout = self.outage_timeout if self._answers or self.flex else _FIRST_CONTACT_TIMEOUT
        return self.down and now - self._down_since > timeout

    def should_abort_after_rejection(self) -> bool:
        """Record a request rejected as invalid. If all are, the clips are not the cause."""
        self._rejections += 1
        return not self._answers and self._rejections >= _ABORT_AFTER_USELESS_REPLIES

    def rate_limited(self, now: float) -> float:
        """Record a refusal by a rate limit. Return when the first since the last answer came."""
        if self._rate_limited_since is None:
            self._rate_limited_since = now
        return self._rate_limited_since


class RetryPolicy:
    def __init__(self, service: str, breaker: CircuitBreaker, control: RunControl) -> None:
        """`service` is its name in messages."""
        self._service, self._breaker, self._control = service, breaker, control
        self._jitter = random.Random()
        self._announced_wait: float | None = None

    def after_error(self, job: Job, error: CallError, now: float) -> float | None:
        """Return the seconds until the job's next attempt, or None to give up on it."""
        job.failure = Failure("service", error.cause, error.detail)
        if error.action is Action.FAIL_CLIP:
            if self._breaker.should_abort_after_rejection():
                self._stop("the service refuses every request", f"{error.detail}. Fix that first")
            return None
        if error.action is Action.WAIT:
            self._after_rate_limit(error, now)
            return error.retry_after or 0.0
        if error.action is Action.RETRY:
            return self._after_fault(job, error, now)
        quota = error.quota if isinstance(error, DailyQuotaError) else None
        if quota and not self._control.stop_reason:
            notice(f"{self._service} gets no more calls today. {quota.reset_time()}.")
        bad_input = error.action is Action.STOP_BAD_INPUT
        self._control.stop(StopReason(error.cause, error.detail, bad_input, quota=quota))
        return 0.0

    def _after_rate_limit(self, error: CallError, now: float) -> None:
        since, timeout = self._breaker.rate_limited(now), self._breaker.rate_limit_timeout
        wait = now + (error.retry_after or 0) - since
        if wait > timeout:
            remedy = f"{error.detail}. Check the project's quota, or wait"
            self._stop("the rate limit does not lift", remedy)
        elif wait > _LONG_WAIT and since != self._announced_wait:
            self._announced_wait = since
            reason = (
                f"It asks for {error.retry_after:.0f} s"
                if error.retry_after
                else "It names no delay, as with Gemini's cap on spending in any ten minutes"
            )
            notice(
                f"waiting for {self._service} to lift a rate limit ({error.detail}). {reason}. "
                f"The run goes on by itself, or stops after {timeout / 60:g} minutes of this."
            )

    def _after_fault(self, job: Job, error: CallError, now: float) -> float | None:
        time_left = self._breaker.outage_timeout
        if self._breaker.flex and isinstance(error, OverloadedError):
            job.overloaded_since = job.overloaded_since if job.overloads else now
            job.overloads += 1
            time_left -= now - job.overloaded_since
            remedy = "Try later, or set tier=standard"
        else:
            job.faults += 1
            remedy = "Check the network and the address"
        failures = job.faults + job.overloads
        if self._breaker.should_abort_after_fault(now, first_of_job=failures == 1):
            detail = f"{error.cause}, {error.detail}. {remedy}"
            self._stop(f"{self._service} is not answering", detail)
        backoff = _FIRST_BACKOFF * 2.0 ** min(failures - 1, _MAX_DOUBLINGS)
        delay = max(backoff * self._jitter.uniform(0.5, 1), error.retry_after or 0)
        return delay if job.faults < MAX_FAULTS and delay <= time_left else None

    def _stop(self, cause: str, detail: str) -> None:
        self._control.stop(StopReason(cause, detail))
