"""When the next call to a service may start, under a quota that nobody has stated.

Starts are evenly spaced. The rate doubles every second until a call is refused, and then holds
just under the rate that was admitted. From there it creeps up, slowly and then ever faster, so a
raised quota is found and an unchanged one costs about one refusal in a hundred calls.

This is a pure policy: it is told the time, and neither sleeps nor calls.
"""

import math
from bisect import bisect_left, bisect_right

FIRST_RATE = 10.0
SLOWEST, FASTEST = 1 / 120, 1000.0

_HOLD = 0.97
_CREEP, _CALLS_TO_DOUBLE_CREEP, _MOST_STEPS = 0.01, 35, 30
_FIRST_CREEP, _LONGEST_FIRST_STEP = 0.5, 10.0
_SHORTEST_WINDOW, _LONGEST_WINDOW = 2.0, 120.0
_LONG_BLOCK = 2.5  # seconds: more than a short window, or its delay rounded up, can explain
_SOON = 10  # calls: a refusal this soon after the last says that the cut was too small
_BURST = 1.4  # times the quota
_BRAKE, _RELEASE = 0.8, 1.01
_PROBE_GAP = 0.12  # of the time spent blocked, where the service does not say how long to wait
_CATCH_UP = 0.05  # seconds of lateness that may be made up for, since timers are coarse


class AdaptiveRateLimiter:
    def __init__(self) -> None:
        self.rate = FIRST_RATE
        self._next_start = -math.inf
        self._admitted: list[float] = []  # the start of each recent call that was not refused
        self._quota: float | None = None  # calls a second, as last measured
        self._confirmed = False  # whether the quota has been measured more than once
        self._window = _SHORTEST_WINDOW
        self._strays = _Spurious429Filter()
        self._cut_at = self._resumed_at = self._blocked_from = self._told_until = -math.inf
        self._echo_until = -math.inf
        self._since_cut = 0
        self._lone_for = 0.0

    def wait(self, now: float) -> float:
        """Seconds until a call may start. Zero or less means now."""
        return self._next_start - now

    def started(self, now: float) -> None:
        self._admitted.append(now)
        if self._admitted[0] < now - 3 * _LONGEST_WINDOW:
            del self._admitted[: bisect_left(self._admitted, now - 2 * _LONGEST_WINDOW)]
        self._since_cut += 1
        self._strays.started(self._under_quota(now))
        self.rate = _bounded(self._grown(now))
        due = max(self._next_start, now - _CATCH_UP) + 1 / self.rate
        self._next_start, self._lone_for = max(due, now + self._lone_for), 0.0

    def refused(self, started: float, now: float, retry_after: float | None) -> None:
        """A rate limit turned away the call that began at `started`."""
        place = bisect_left(self._admitted, started)
        if self._admitted[place : place + 1] == [started]:
            del self._admitted[place]
        # "1s" is how a service that rounds up says anything under a second.
        told = retry_after if retry_after and retry_after != 1 else 0.0
        # Refusals overtake each other, so the calls just before this one may be refused yet.
        surely = bisect_left(self._admitted, started - (now - started) / 2)
        admitted = max(0, surely - bisect_left(self._admitted, self._cut_at))
        if started < self._cut_at:
            self._next_start = max(self._next_start, now + told)
        elif admitted == 0 and self._cut_at > -math.inf:
            # Still blocked. The next call goes alone, for as long as a refusal takes to come.
            self._lone_for = 1.5 * (now - started)
            self._cut(started, now, told, brake=1)
        elif told > _SHORTEST_WINDOW or not self._strays.explain(self._under_quota(started)):
            self._blocked_from = self._told_until = started
            self._confirmed = self._quota is not None
            self._cut(started, now, told, brake=_BRAKE if admitted < _SOON else 1)

    def _under_quota(self, now: float) -> bool:
        """Whether the quota, as measured, has no reason to refuse a call."""
        return self._quota is not None and self.rate < 0.99 * self._quota and now > self._echo_until

    def _cut(self, started: float, now: float, told: float, brake: float) -> None:
        if told:
            self._told_until = now + told
        pause = told or max(_PROBE_GAP * (now - self._told_until), min(1 / self.rate, 1))
        self._cut_at, self._since_cut, self._strays = now, 0, _Spurious429Filter()
        self._resumed_at = self._next_start = now + pause
        self._measure(blocked=started + pause - self._blocked_from)
        if self._quota is None:
            self.rate = FIRST_RATE
            return
        if self.rate > _BURST * self._quota:
            # A sliding window frees its places as unevenly as they were taken.
            self._echo_until = self._resumed_at + 2 * self._window
        self.rate = _bounded(min(_HOLD * self._quota, self.rate * brake))

    def _measure(self, blocked: float) -> None:
        """The rate that was admitted. A refusal before any admission tells nothing of it."""
        last = bisect_right(self._admitted, self._blocked_from)
        if last == 0:
            return
        if blocked < _LONG_BLOCK:
            end = self._blocked_from
            spans = [min(self._window, end - self._admitted[0] + 1 / self.rate)]
        else:
            # A long block shows a long window: the one whose calls give the best rate over it.
            end = self._blocked_from + blocked
            shortest = max(self._window, 1.01 * blocked)
            longest = max(shortest, min(3 * blocked, _LONGEST_WINDOW))
            spans = [shortest + (longest - shortest) * step / 60 for step in range(61)]
        rates = {span: (last - bisect_left(self._admitted, end - span)) / span for span in spans}
        best = max(spans, key=rates.__getitem__)
        if rates[best]:
            self._quota, self._window = rates[best], min(max(self._window, best), _LONGEST_WINDOW)

    def _grown(self, now: float) -> float:
        doubled_each_second = self.rate + math.log(2)
        if self._quota is None:
            return doubled_each_second
        if not self._confirmed:
            # A first measure may be far too low, as when another run had used part of the window.
            steps = (now - self._resumed_at) / min(self._window, _LONGEST_FIRST_STEP)
            return min(doubled_each_second, self._crept(self._quota, _FIRST_CREEP, steps))
        by_calls = self._since_cut / _CALLS_TO_DOUBLE_CREEP
        steps = min(by_calls, (now - self._resumed_at) / self._window)
        released = self.rate * _RELEASE ** min(1 + by_calls, _MOST_STEPS)
        return min(doubled_each_second, released, self._crept(self._quota, _CREEP, steps))

    @staticmethod
    def _crept(quota: float, creep: float, steps: float) -> float:
        return quota * (_HOLD + creep * (math.pow(2, min(steps, _MOST_STEPS)) - 1))


class _Spurious429Filter:
    """Refusals that come whatever the load, as when a service is short of capacity.

    Slowing down does not stop them, so a policy that cut its rate for each would come to a halt.
    Their share is learnt anew after each cut, from the calls made under the measured quota.
    Refusals are then put up with for as long as chance at that share can explain them.
    """

    _MOST_SHARE = 0.2
    _PRIOR_CALLS = 20
    _LOOKBACKS = (5, 25, 100)

    def __init__(self) -> None:
        self._calls = self._calls_under = self._refused_under = 0
        self._refused_at: list[int] = []  # by the count of calls

    def started(self, under_quota: bool) -> None:
        self._calls += 1
        self._calls_under += under_quota

    def explain(self, under_quota: bool) -> bool:
        """Note a refusal, and say whether chance explains it."""
        self._refused_under += under_quota
        self._refused_at = [*self._refused_at[-max(self._LOOKBACKS) :], self._calls]
        share = min(self._refused_under / (self._calls_under + self._PRIOR_CALLS), self._MOST_SHARE)
        for calls in self._LOOKBACKS:
            seen = len(self._refused_at) - bisect_right(self._refused_at, self._calls - calls)
            if seen >= min(calls, calls * share + 3.5 * math.sqrt(calls * share) + 2):
                return False
        return share > 0


def _bounded(rate: float) -> float:
    return min(max(rate, SLOWEST), FASTEST)
