"""Ways in which services count a quota. `admit` gives None, or the seconds until it would."""

import heapq
import math
from collections import deque


class SlidingWindow:
    def __init__(self, per_second, window):
        self.per_second, self.window = per_second, window
        self._admitted = deque()

    def admit(self, now):
        while self._admitted and self._admitted[0] <= now - self.window:
            self._admitted.popleft()
        over = len(self._admitted) - round(self.per_second * self.window)
        if over >= 0:
            return self._admitted[over] + self.window - now
        self._admitted.append(now)
        return None


class FixedWindow:
    def __init__(self, per_second, window):
        self.per_second, self.window = per_second, window
        self._current, self._count = None, 0

    def admit(self, now):
        if now // self.window != self._current:
            self._current, self._count = now // self.window, 0
        if self._count >= round(self.per_second * self.window):
            return self.window - now % self.window
        self._count += 1
        return None


class TokenBucket:
    def __init__(self, per_second, window):
        self.per_second, self.window = per_second, window
        self._tokens, self._at = math.inf, 0.0

    def admit(self, now):
        refilled = self._tokens + (now - self._at) * self.per_second
        self._tokens, self._at = min(refilled, self.per_second * self.window), now
        if self._tokens < 1:
            return (1 - self._tokens) / self.per_second
        self._tokens -= 1
        return None


class SpendingCap:
    """Refuses calls while the bills of the last `window` seconds add up to `usd`."""

    def __init__(self, usd, window=600):
        self.usd, self.window = usd, window
        self._counted, self._total = deque(), 0.0

    def bill(self, now, usd):
        self._counted.append((now, usd))
        self._total += usd

    def is_reached(self, now):
        while self._counted and self._counted[0][0] <= now - self.window:
            self._total -= self._counted.popleft()[1]
        return self._total >= self.usd


class Queue:
    """A server that refuses nothing. It works on `slots` calls at once, in order of arrival."""

    def __init__(self, slots, seconds):
        self.per_second, self._seconds, self._free_at = slots / seconds, seconds, [0.0] * slots

    def admit(self, now):
        return None

    def reply_at(self, now):
        """The work is done even if the client stops waiting."""
        end = max(now, self._free_at[0]) + self._seconds
        heapq.heapreplace(self._free_at, end)
        return end


HINTS = {
    "exact": lambda delay: math.ceil(delay * 1000) / 1000,
    "rounded up": math.ceil,
    "rounded down": math.floor,
    "absent": lambda delay: None,
}
"""How a refusal states its delay."""
