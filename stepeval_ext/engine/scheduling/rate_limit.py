"""Decides when the next call to a service may start, without knowing the service's quota.

Calls are evenly spaced. The rate doubles every second until the quota is reached, and then stays
just under the rate that was accepted. From there it rises, slowly at first and then faster. So a
raised quota is found, and an unchanged one costs about one refusal in a hundred calls.

A service that is short of capacity also refuses calls at random. Slowing down does not stop that,
so the rate is raised to make up for it.

A block that outlasts every window, such as a cap on spending, says nothing about the rate. It is
probed a few times a minute, and the calls then go on at the rate of their busiest minute.

The limiter is told the time, and never sleeps or calls, so it can be tested on a fake clock.
"""

import math
from bisect import bisect_left, bisect_right

FIRST_RATE = 10.0
MIN_RATE, MAX_RATE = 1 / 120, 1000.0

_WINDOWS = (2.0, 10.0, 60.0)  # seconds over which services count their quotas
_QUOTA_FRACTION = 0.97
_GROWTH, _CALLS_PER_STEP, _MAX_STEPS = 0.01, 30, 30
_MAX_STEP_SECONDS, _SETTLED_STEP_SECONDS = 5.0, 8.0
_FEW_CALLS, _UNCERTAIN_GROWTH = 30, 0.5
_SAMPLE_CALLS = 35  # after a reduction, these stay under the quota to measure random refusals
_MAX_DROP, _NOTABLE_SHARE = 0.97, 0.04
_BURST = 1.4  # times the quota
_PROBE_GAP = 0.2  # of the time spent blocked, where the service does not say how long to wait
_MAX_PROBE_GAP = 15.0  # 2.5% of the ten minutes over which Gemini counts spending
_CATCH_UP = 0.05  # seconds of lateness that may be made up for, since timers are coarse


class AdaptiveRateLimiter:
    def __init__(self) -> None:
        self.rate = FIRST_RATE
        self.reduced_at = -math.inf
        """When the quota was last reached."""
        self._next_start = self._resumed_at = self._blocked_from = -math.inf
        self._uneven_until = self._last_refused = self._last_under_quota = -math.inf
        self._accepted: list[float] = []  # the start of each recent call that was not refused
        self._quota = math.inf  # calls a second, as last measured
        self._window = _WINDOWS[0]
        self._minute_calls, self._same_since = 0, -math.inf
        self._first_start = math.inf
        self._busiest_minute = 0  # the most calls that were accepted in the minute before a block
        self._settled = False  # whether the last two blocks agree on the calls in a minute
        self._uncertain = False  # whether the quota comes from one block, after only a few calls
        self._random = _RandomRefusals()
        self._calls_since_reduction = 0
        self._probe_gap = 0.0

    def delay(self, now: float) -> float:
        """Return the seconds until a call may start. Zero or less means now."""
        return self._next_start - now

    def started(self, now: float) -> None:
        self._first_start = min(self._first_start, now)
        self._accepted.append(now)
        if self._accepted[0] < now - 3 * _WINDOWS[-1]:
            del self._accepted[: bisect_left(self._accepted, now - 2 * _WINDOWS[-1])]
        self._calls_since_reduction += 1
        if under_quota := self.rate < 0.99 * self._quota:
            self._last_under_quota = now
        self._random.started(under_quota, sample=now > self._uneven_until)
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
        accepted = self._count(self.reduced_at, started - (now - started) / 2)
        in_a_row = self._last_refused < started and not self._count(self._last_refused, started)
        self._last_refused, under_quota = started, started <= self._last_under_quota
        stated = retry_delay or (retry_after is not None and self._window > _WINDOWS[0])
        if started < self.reduced_at:
            self._next_start = max(self._next_start, now + retry_delay)
        elif accepted == 0 and self.reduced_at > -math.inf:
            # Still blocked. After the next call, wait as long as a refusal takes to arrive.
            self._probe_gap = 1.5 * (now - started)
            self._reduce_rate(now, retry_delay)
        elif stated or not self._random.explain_refusal(under_quota, in_a_row):
            self._uncertain = self._quota == math.inf and len(self._accepted) < _FEW_CALLS
            self._blocked_from = started
            if self._random.share > _NOTABLE_SHARE:  # one of the next few would fail by chance
                self._probe_gap = 1.5 * (now - started)
            self._reduce_rate(now, retry_delay)

    def _count(self, start: float, end: float) -> int:
        return max(0, bisect_right(self._accepted, end) - bisect_left(self._accepted, start))

    def _reduce_rate(self, now: float, retry_delay: float) -> None:
        blocked = now - self._blocked_from
        pause = retry_delay or min(max(_PROBE_GAP * blocked, min(1 / self.rate, 1)), _MAX_PROBE_GAP)
        self.reduced_at, self._calls_since_reduction = now, 0
        self._resumed_at = self._next_start = now + pause
        self._random.forget_recent()
        if not retry_delay and blocked > _WINDOWS[-1] + 1:
            self._restore_rate()
            return
        # A service cannot block for longer than its window. It may round a delay up.
        window = next((w for w in _WINDOWS if w + 1 > blocked + retry_delay), _WINDOWS[-1])
        self._window = max(self._window, window)
        self._measure_quota(certain=bool(retry_delay) or blocked > _WINDOWS[0])
        burst = self.rate * (1 - self._random.share) > _BURST * self._quota
        if burst and self._window < _WINDOWS[-1]:
            # After a burst, a sliding window frees its capacity in bursts too.
            self._uneven_until = self._resumed_at + 2 * self._window
        self.rate = _clamp(min(_QUOTA_FRACTION * self._quota, self.rate))

    def _restore_rate(self) -> None:
        self._uncertain = False
        # A run that was blocked in its first minute may not have come near the quota.
        early = self._blocked_from < self._first_start + 60
        if self._busiest_minute < (60 * FIRST_RATE if early else _FEW_CALLS):
            self.rate, self._quota, self._window = FIRST_RATE, math.inf, _WINDOWS[0]
        else:
            self._quota = self._busiest_minute / 60
            self.rate = _clamp(_QUOTA_FRACTION * self._quota)
            # The minute is empty, so a higher rate would be refused only after a burst.
            self._resumed_at += _WINDOWS[-1]

    def _measure_quota(self, certain: bool) -> None:
        """Set the quota to the accepted rate. Unless `certain`, the refusals may be random."""
        short, end = self._window == _WINDOWS[0], self._blocked_from
        measured = self._count(end - self._window, end) / self._window
        # Short blocks do not rule out a quota for a minute, which frees calls as unevenly as they
        # were made. Under such a quota, every block follows the same number of calls in a minute.
        minute = self._count(end - 60, end)
        self._busiest_minute = max(self._busiest_minute, minute)
        same = abs(minute - self._minute_calls) <= 0.02 * minute
        self._settled = same and certain
        if not same:
            self._same_since = end if self._minute_calls else -math.inf
            self._minute_calls = minute
        if not short or end - self._same_since > 2 * self._window:
            measured = max(measured, minute / 60)
        # A false alarm must not cost much. In a short window, a rare one is soon made up for.
        trusted = certain or (short and self._random.share < _NOTABLE_SHARE)
        if measured and (trusted or self._quota == math.inf):
            self._quota = measured
        elif measured:
            self._quota = max(measured, _MAX_DROP * self._quota)

    def _next_rate(self, now: float) -> float:
        doubled_each_second = self.rate + math.log(2)
        # While something else holds calls back, a higher rate is untested, and would be a burst.
        tested = max(self.rate, FIRST_RATE + 3 * self._count(now - 1, now))
        by_calls = self._calls_since_reduction / _CALLS_PER_STEP
        step = min(self._window, _SETTLED_STEP_SECONDS if self._settled else _MAX_STEP_SECONDS)
        by_time = (now - self._resumed_at) / step
        # Another run may have used most of the window, so a first low quota is tested soon.
        growth = _UNCERTAIN_GROWTH if self._uncertain else _GROWTH
        steps = min(by_time if self._uncertain else by_calls, by_time, _MAX_STEPS)
        target = self._quota * (_QUOTA_FRACTION + growth * (2**steps - 1))
        if self._calls_since_reduction > _SAMPLE_CALLS:
            target /= 1 - self._random.share
        return min(doubled_each_second, tested, target)


class _RandomRefusals:
    """Tells refusals that do not depend on the rate from those of the quota, by a CUSUM test.

    Their share is estimated from the calls made under the measured quota. A quota refuses calls in
    a row, so only those that follow an accepted call count.
    """

    _MAX_SHARE, _PRIOR_CALLS, _MEMORY_CALLS = 0.35, 10, 200
    _MAX_EXCESS = 6  # under the quota, where any share up to the highest is allowed

    def __init__(self) -> None:
        self.share = 0.0
        self._calls = self._PRIOR_CALLS
        self._excess = 0.0  # recent refusals beyond the share that is allowed
        # These join the estimate once the excess has passed without reaching its limit.
        self._recent_calls = self._recent_refusals = 0

    def forget_recent(self) -> None:
        self._excess, self._recent_calls, self._recent_refusals = 0.0, 0, 0

    def started(self, under_quota: bool, sample: bool) -> None:
        self._recent_calls += under_quota
        self._excess -= self._MAX_SHARE if under_quota else self.share + self._slack
        if self._excess > 0:
            return
        if sample:
            calls = self._calls + max(0, self._recent_calls)
            share = (self.share * self._calls + self._recent_refusals) / calls
            self.share, self._calls = min(share, self._MAX_SHARE), min(calls, self._MEMORY_CALLS)
        self.forget_recent()

    def explain_refusal(self, under_quota: bool, in_a_row: bool) -> bool:
        """Record a refusal, and return whether chance explains it."""
        self._excess += 1
        if not under_quota:
            return self._excess < 1 + 3 * self.share / self._slack
        self._recent_calls -= 1
        self._recent_refusals += not in_a_row
        return self._excess < self._MAX_EXCESS

    @property
    def _slack(self) -> float:
        return self.share / 2 + 0.01


def _clamp(rate: float) -> float:
    return min(max(rate, MIN_RATE), MAX_RATE)
