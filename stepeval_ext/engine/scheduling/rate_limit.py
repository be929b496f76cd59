"""Decides when the next call to a service may start, without knowing the service's quota.

Calls are evenly spaced. The rate doubles every second until a call is refused, and then stays just
under the rate that was accepted. From there it rises, slowly at first and then faster. So a raised
quota is found, and an unchanged one costs about one refusal in a hundred calls.

The limiter is told the time, and never sleeps or calls, so it can be tested on a fake clock.
"""

import math
from bisect import bisect_left, bisect_right

FIRST_RATE = 10.0
MIN_RATE, MAX_RATE = 1 / 120, 1000.0

_QUOTA_FRACTION = 0.97
_GROWTH, _CALLS_TO_DOUBLE_GROWTH, _MAX_STEPS = 0.01, 35, 30
_FIRST_GROWTH, _MAX_FIRST_STEP = 0.5, 10.0
_MIN_WINDOW, _MAX_WINDOW = 2.0, 120.0
_LONG_BLOCK = 2.5  # seconds: more than a short window, or its delay rounded up, can explain
_FEW_CALLS = 10  # calls: a refusal so soon after the last shows that the rate is still too high
_BURST = 1.4  # times the quota
_SLOWDOWN, _RECOVERY = 0.8, 1.01
_PROBE_GAP = 0.12  # of the time spent blocked, where the service does not say how long to wait
_CATCH_UP = 0.05  # seconds of lateness that may be made up for, since timers are coarse


class AdaptiveRateLimiter:
    def __init__(self) -> None:
        self.rate = FIRST_RATE
        self._next_start = -math.inf
        self._accepted: list[float] = []  # the start of each recent call that was not refused
        self._quota: float | None = None  # calls a second, as last measured
        self._confirmed = False  # whether the quota has been measured more than once
        self._window = _MIN_WINDOW
        self._spurious = _Spurious429Filter()
        self._reduced_at = self._resumed_at = self._blocked_from = self._retry_at = -math.inf
        self._unsettled_until = -math.inf
        self._calls_since_reduction = 0
        self._probe_gap = 0.0

    def delay(self, now: float) -> float:
        """Return the seconds until a call may start. Zero or less means now."""
        return self._next_start - now

    def started(self, now: float) -> None:
        self._accepted.append(now)
        if self._accepted[0] < now - 3 * _MAX_WINDOW:
            del self._accepted[: bisect_left(self._accepted, now - 2 * _MAX_WINDOW)]
        self._calls_since_reduction += 1
        self._spurious.started(self._under_quota(now))
        self.rate = _clamp(self._next_rate(now))
        due = max(self._next_start, now - _CATCH_UP) + 1 / self.rate
        self._next_start, self._probe_gap = max(due, now + self._probe_gap), 0.0

    def refused(self, started: float, now: float, retry_after: float | None) -> None:
        """Record that the call that began at `started` was refused by a rate limit."""
        position = bisect_left(self._accepted, started)
        if self._accepted[position : position + 1] == [started]:
            del self._accepted[position]
        # "1s" is how a service that rounds up says anything under a second.
        retry_delay = retry_after if retry_after and retry_after != 1 else 0.0
        # Refusals arrive out of order, so the calls just before this one may still be refused.
        settled = bisect_left(self._accepted, started - (now - started) / 2)
        accepted = max(0, settled - bisect_left(self._accepted, self._reduced_at))
        if started < self._reduced_at:
            self._next_start = max(self._next_start, now + retry_delay)
        elif accepted == 0 and self._reduced_at > -math.inf:
            # Still blocked. After the next call, wait as long as a refusal takes to arrive.
            self._probe_gap = 1.5 * (now - started)
            self._reduce_rate(started, now, retry_delay, slowdown=1)
        elif retry_delay > _MIN_WINDOW or not self._spurious.is_spurious(
            self._under_quota(started)
        ):
            self._blocked_from = self._retry_at = started
            self._confirmed = self._quota is not None
            self._reduce_rate(
                started, now, retry_delay, slowdown=_SLOWDOWN if accepted < _FEW_CALLS else 1
            )

    def _under_quota(self, now: float) -> bool:
        """Return whether the rate is under the measured quota, so that no call should fail."""
        return (
            self._quota is not None
            and self.rate < 0.99 * self._quota
            and now > self._unsettled_until
        )

    def _reduce_rate(self, started: float, now: float, retry_delay: float, slowdown: float) -> None:
        if retry_delay:
            self._retry_at = now + retry_delay
        pause = retry_delay or max(_PROBE_GAP * (now - self._retry_at), min(1 / self.rate, 1))
        self._reduced_at, self._calls_since_reduction, self._spurious = now, 0, _Spurious429Filter()
        self._resumed_at = self._next_start = now + pause
        self._measure_quota(blocked=started + pause - self._blocked_from)
        if self._quota is None:
            self.rate = FIRST_RATE
            return
        if self.rate > _BURST * self._quota:
            # After a burst, a sliding window frees its capacity in bursts too.
            self._unsettled_until = self._resumed_at + 2 * self._window
        self.rate = _clamp(min(_QUOTA_FRACTION * self._quota, self.rate * slowdown))

    def _measure_quota(self, blocked: float) -> None:
        """Set the quota to the rate that was accepted, if any call was."""
        last = bisect_right(self._accepted, self._blocked_from)
        if last == 0:
            return
        if blocked < _LONG_BLOCK:
            end = self._blocked_from
            spans = [min(self._window, end - self._accepted[0] + 1 / self.rate)]
        else:
            # A long block implies a long window. Choose the length that gives the highest rate.
            end = self._blocked_from + blocked
            shortest = max(self._window, 1.01 * blocked)
            longest = max(shortest, min(3 * blocked, _MAX_WINDOW))
            spans = [shortest + (longest - shortest) * step / 60 for step in range(61)]
        rates = {span: (last - bisect_left(self._accepted, end - span)) / span for span in spans}
        best = max(spans, key=rates.__getitem__)
        if rates[best]:
            self._quota, self._window = rates[best], min(max(self._window, best), _MAX_WINDOW)

    def _next_rate(self, now: float) -> float:
        doubled_each_second = self.rate + math.log(2)
        if self._quota is None:
            return doubled_each_second
        if not self._confirmed:
            # The first estimate may be far too low, if another run had used part of the window.
            steps = (now - self._resumed_at) / min(self._window, _MAX_FIRST_STEP)
            return min(doubled_each_second, self._above_quota(self._quota, _FIRST_GROWTH, steps))
        by_calls = self._calls_since_reduction / _CALLS_TO_DOUBLE_GROWTH
        steps = min(by_calls, (now - self._resumed_at) / self._window)
        recovered = self.rate * _RECOVERY ** min(1 + by_calls, _MAX_STEPS)
        return min(doubled_each_second, recovered, self._above_quota(self._quota, _GROWTH, steps))

    @staticmethod
    def _above_quota(quota: float, growth: float, steps: float) -> float:
        return quota * (_QUOTA_FRACTION + growth * (math.pow(2, min(steps, _MAX_STEPS)) - 1))


class _Spurious429Filter:
    """Recognises refusals that do not depend on our rate, as when a service is short of capacity.

    Slowing down does not stop them, so slowing down for each would stop the run. After each
    reduction of the rate, their share is estimated from the calls made under the measured quota.
    Refusals are then ignored for as long as chance, at that share, can explain them.
    """

    _MAX_SHARE = 0.2
    _PRIOR_CALLS = 20
    _LOOKBACKS = (5, 25, 100)

    def __init__(self) -> None:
        self._calls = self._calls_under = self._refused_under = 0
        self._refused_at: list[int] = []  # by the count of calls

    def started(self, under_quota: bool) -> None:
        self._calls += 1
        self._calls_under += under_quota

    def is_spurious(self, under_quota: bool) -> bool:
        """Record a refusal, and return whether chance explains it."""
        self._refused_under += under_quota
        self._refused_at = [*self._refused_at[-max(self._LOOKBACKS) :], self._calls]
        share = min(self._refused_under / (self._calls_under + self._PRIOR_CALLS), self._MAX_SHARE)
        for calls in self._LOOKBACKS:
            seen = len(self._refused_at) - bisect_right(self._refused_at, self._calls - calls)
            if seen >= min(calls, calls * share + 3.5 * math.sqrt(calls * share) + 2):
                return False
        return share > 0


def _clamp(rate: float) -> float:
    return min(max(rate, MIN_RATE), MAX_RATE)
