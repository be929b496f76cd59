"""How many calls may be in flight, and which limit slows a run. Nothing here reads a clock."""

import math
import sys
from bisect import bisect_left
from collections import defaultdict, deque
from enum import Enum

REPLY_TIMEOUT, REPLY_TIMEOUT_FLEX = 300.0, 1800.0

_MIN_QUEUE, _MAX_SLOWDOWN = 100, 10
_RESERVED_FILES = 64
# An SDK holds a request's audio as base64 twice until the reply comes: as text, and in the body.
_AUDIO_COPIES, _BYTES_PER_CALL = 3, 100_000
_MEMORY_SHARE = 0.6
# Until a minute's quota is reached, calls go out as fast as memory allows, to no gain.
_FIRST_BYTES = 1_700_000_000
_PERIOD, _MIN_LAST_PERIOD = 60.0, 10.0


class Limit(Enum):
    """What can slow a run, besides the quota, and what the user can do about it."""

    MEMORY = (
        "memory limits the calls to {service} to {calls:,} at once. If more is free, set memory_gb"
    )
    NUM_WORKERS = "num_workers limits the calls to {service} to {calls:,} at once. Set it higher"
    OPEN_FILES = (
        "the limit on open files holds the calls to {service} to {calls:,} at once. Raise it "
        "with ulimit -n"
    )
    BUDGET = (
        "budget_usd limits the calls to {service}, because each reserves the cost of a long "
        "answer. Set it higher"
    )
    SERVER = (
        "{service} limits the run: it is slow or makes calls wait, so only {calls:,} are sent at "
        "once. Give it more capacity"
    )
    PROCESSOR = (
        "this machine's processor limits the calls to {service}. Use a faster one, or run each "
        "task in a process of its own"
    )


class ServerQueue:
    """Keeps the queue short at a server that never refuses a call, but makes it wait."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._replies: deque[tuple[float, float]] = deque()  # each one's arrival, and its start
        self._busy_since = math.inf
        self._unloaded: deque[float] = deque(maxlen=_MIN_QUEUE)  # reply times with few in flight

    def started(self, now: float, in_flight: int) -> None:
        self._forget_old(now)
        if not in_flight and not self._replies:
            self._busy_since = now

    def answered(self, started: float, now: float, ahead: int) -> None:
        """Record the reply to a call that started with `ahead` others in flight."""
        self._replies.append((now, started))
        if ahead < _MIN_QUEUE:
            self._unloaded.append(now - started)

    def max_calls(self, now: float) -> float:
        """Return how many calls the server answers in ten reply times, or half of the timeout."""
        self._forget_old(now)
        if (busy := now - self._busy_since) <= 0:
            return _MIN_QUEUE
        # The short span follows a rising rate. The long one outlasts a wait for the quota.
        spans = min(busy, self.timeout / 10), min(busy, self.timeout)
        counts = (len(self._replies) - bisect_left(self._replies, (now - span,)) for span in spans)
        rate = max(count / span for count, span in zip(counts, spans, strict=True))
        known = len(self._unloaded) == _MIN_QUEUE  # the first few to arrive are the quickest
        reply_time = sum(self._unloaded) / _MIN_QUEUE if known else math.inf
        return max(_MIN_QUEUE, rate * min(_MAX_SLOWDOWN * reply_time, self.timeout / 2))

    def deadline(self, started: float) -> float:
        """Return when to give up on a call. Its time does not run while earlier ones are served."""
        turn = next((at for at, other in reversed(self._replies) if other < started), started)
        return max(turn, started) + self.timeout

    def _forget_old(self, now: float) -> None:
        while self._replies and self._replies[0][0] < now - self.timeout:
            self._replies.popleft()


class ConcurrencyLimit:
    """Counts the calls in flight against what the user, this machine and the server allow."""

    def __init__(self, max_calls: int | None, flex: bool, spare_bytes: float) -> None:
        self.calls = 0
        self.server = ServerQueue(REPLY_TIMEOUT_FLEX if flex else REPLY_TIMEOUT)
        self._max_calls, self._max_sockets = max_calls or math.inf, _max_sockets()
        self._flex = flex  # replies take minutes whatever the load, so many calls must wait at once
        self._bytes, self._most_bytes = 0, _MEMORY_SHARE * spare_bytes
        self._max_bytes = self._most_bytes if flex else min(self._most_bytes, _FIRST_BYTES)

    def reached(self, now: float) -> Limit | None:
        """Return the limit that keeps another call from starting, if any does."""
        if not self.calls:
            return None
        if self.calls >= self._max_calls:
            return Limit.NUM_WORKERS
        if self.calls >= self._max_sockets:
            return Limit.OPEN_FILES
        if self._bytes >= self._max_bytes:
            return Limit.MEMORY
        if not self._flex and self.calls >= self.server.max_calls(now):
            return Limit.SERVER
        return None

    def allow_more_memory(self) -> bool:
        """Double the memory for calls. Return False if they have all that they may use."""
        before, self._max_bytes = self._max_bytes, min(2 * self._max_bytes, self._most_bytes)
        return self._max_bytes > before

    def add(self, audio_bytes: int, now: float) -> None:
        self.server.started(now, self.calls)
        self.calls += 1
        self._bytes += _AUDIO_COPIES * audio_bytes + _BYTES_PER_CALL

    def remove(self, audio_bytes: int) -> None:
        self.calls -= 1
        self._bytes -= _AUDIO_COPIES * audio_bytes + _BYTES_PER_CALL


class LimitMonitor:
    """Finds the limit that held calls back for most of a minute in which the quota did not."""

    def __init__(self) -> None:
        self._seconds: defaultdict[Limit | None, float] = defaultdict(float)
        self._cpu_seconds = 0.0

    def waited(self, limit: Limit | None, seconds: float, cpu_seconds: float) -> None:
        """Record time in which jobs were waiting. `cpu_seconds` of it went into making calls."""
        self._seconds[limit] += seconds
        self._cpu_seconds += cpu_seconds

    def review(self, seconds_since_quota: float, last: bool = False) -> Limit | None:
        """Return that limit, at the end of each minute and after the `last` call."""
        total = sum(self._seconds.values())
        if total < (_MIN_LAST_PERIOD if last else _PERIOD):
            return None
        limit, seconds = max(self._seconds.items(), key=lambda each: each[1])
        busy = self._cpu_seconds > 0.7 * total
        self._seconds.clear()
        self._cpu_seconds = 0.0
        # A short run spends most of its time waiting for the first replies.
        if seconds_since_quota < _PERIOD or (last and limit is Limit.SERVER):
            return None
        return Limit.PROCESSOR if busy else limit if seconds > total / 2 else None


def _max_sockets() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if files == resource.RLIM_INFINITY else files - _RESERVED_FILES
