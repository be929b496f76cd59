"""Makes the calls to one service, many at a time, as fast as its quota allows."""

import asyncio
import heapq
import itertools
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.engine.cost import Budget
from stepeval_ext.engine.scheduling.concurrency import ConcurrencyLimit, Limit, LimitMonitor
from stepeval_ext.engine.scheduling.control import RunControl, StopReason
from stepeval_ext.engine.scheduling.memory import spare_bytes
from stepeval_ext.engine.scheduling.rate_limit import AdaptiveRateLimiter
from stepeval_ext.engine.scheduling.retry import MAX_FAULTS, CircuitBreaker, Job, RetryPolicy
from stepeval_ext.io.console import format_dollars, notice
from stepeval_ext.services.calls import NO_REPLY

J = TypeVar("J", bound=Job)
T = TypeVar("T")

_POLL_SECONDS = 0.1  # how soon a new job, or a stop, from another thread is noticed


class JobQueue(Generic[J]):
    """New jobs in their order, and retries by their time. Another thread may call `add`."""

    def __init__(self) -> None:
        self._new: deque[J] = deque()
        self._retries: list[tuple[float, int, J]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._new) + len(self._retries)

    def add(self, jobs: Sequence[J]) -> None:
        self._new.extend(jobs)

    def add_retry(self, job: J, not_before: float) -> None:
        heapq.heappush(self._retries, (not_before, next(self._order), job))

    def delay(self, now: float) -> float:
        return 0.0 if self._new else self._retries[0][0] - now

    def peek(self, now: float, prefer_new: bool) -> J:
        due = bool(self._retries) and self._retries[0][0] <= now
        return self._new[0] if self._new and (prefer_new or not due) else self._retries[0][2]

    def remove(self, peeked: J) -> None:
        if self._new and self._new[0] is peeked:
            self._new.popleft()
        else:
            heapq.heappop(self._retries)


class RequestScheduler(ABC, Generic[J]):
    """Decides when each job's call starts. A subclass says what a call does.

    The queue is open: `submit` may be called at any time before `wait`. Calls run on an event loop
    in a thread of their own, so the caller can go on working, and may have its own loop.
    """

    def __init__(
        self,
        service: str,
        budget: Budget,
        control: RunControl,
        max_calls: int | None,
        rate_limited: bool = True,
        flex: bool = False,
        memory_gb: float | None = None,
    ) -> None:
        self._service_name, self._budget, self._control = service, budget, control
        self._max_calls, self._flex, self._memory_gb = max_calls, flex, memory_gb
        self._reported: set[Limit] = set()
        self._rate_limited, self._rate_limiter = rate_limited, AdaptiveRateLimiter()
        self._breaker = CircuitBreaker(flex)
        self._retry_policy = RetryPolicy(service, self._breaker, control)
        self._calls: Future[None] | None
        self._reset()

    @abstractmethod
    def _reserve(self, job: J) -> bool:
        """Reserve the cost of one call, if the budget has room for it now."""

    @abstractmethod
    async def _attempt(self, job: J, started: float) -> float | None:
        """Make one call. Return the seconds until the next attempt, or None if the job is over."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    def _claim(self, job: J) -> bool:
        """Return False, after a call of `_finish`, if the job needs no call from this run now."""
        return True

    def _size(self, job: J) -> int:
        """Return the bytes of audio that the job holds while in flight."""
        return 0

    @property
    def running(self) -> bool:
        return self._calls is not None

    def submit(self, jobs: Sequence[J]) -> None:
        self.submitted += len(jobs)
        self._queue.add(jobs)

    def start(self) -> Future[None]:
        """Start making calls in the background, unless that has begun."""
        if self._calls is None:
            spare = spare_bytes(self._memory_gb)
            self._limit = ConcurrencyLimit(self._max_calls, self._flex, spare)
            self._monitor = LimitMonitor()
            thread = ThreadPoolExecutor(1)
            self._calls = thread.submit(asyncio.run, self._run())
            thread.shutdown(wait=False)
        return self._calls

    def wait(self, on_poll: Callable[[], None] = lambda: None) -> None:
        """Wait until every job is over, or the run has stopped and no call is in flight."""
        self._draining = True
        calls = self.start()
        try:
            self._control.wait_for(calls, on_poll)
        finally:
            if calls.done():
                self._reset()

    def _reset(self) -> None:
        self.submitted = self.finished = 0
        self._queue: JobQueue[J] = JobQueue()
        self._postponed: list[J] = []
        self._calls = None
        self._draining = False

    async def _run(self) -> None:
        in_flight: set[asyncio.Task[None]] = set()
        errors: list[BaseException] = []
        call_ended = asyncio.Event()

        def on_end(call: asyncio.Task[None]) -> None:
            in_flight.remove(call)
            call_ended.set()
            if not call.cancelled() and (error := call.exception()):
                errors.append(error)

        while not self._control.abandoned:
            # Read before the queue: once it is set, every job has been submitted.
            if draining := self._draining:
                self._queue.add(self._postponed)
                self._postponed.clear()
            stopped = bool(self._control.stop_reason or errors)
            if not in_flight and (stopped or (draining and not self._queue)):
                break
            now, cpu_time = time.monotonic(), time.thread_time()
            waiting = bool(self._queue) and not stopped
            limit = self._limit.reached(now)
            delay = self._delay(now) if waiting and not limit else math.inf
            if delay <= 0 and (job := self._next_job(idle=not in_flight)):
                if self._claim(job):
                    in_flight.add(call := asyncio.create_task(self._call(job)))
                    call.add_done_callback(on_end)
                # The call is counted and its request built before the next is considered. So a
                # slow processor delays the starts, and leaves no backlog to be refused later.
                await asyncio.sleep(0)
            else:
                limit = Limit.BUDGET if delay <= 0 else limit
                call_ended.clear()
                with suppress(asyncio.TimeoutError):
                    timeout = min(delay, _POLL_SECONDS) if delay > 0 else _POLL_SECONDS
                    await asyncio.wait_for(call_ended.wait(), timeout)
            if waiting and self._rate_limited:
                self._monitor.waited(limit, time.monotonic() - now, time.thread_time() - cpu_time)
                self._review_limits(last=draining and not self._queue)
        for call in in_flight:
            call.cancel()
        await self._disconnect()
        if errors:
            raise errors[0]

    def _review_limits(self, last: bool) -> None:
        """If something other than the quota slows the run, lift it or tell the user once."""
        limit = self._monitor.review(time.monotonic() - self._rate_limiter.reduced_at, last)
        if limit is Limit.MEMORY and self._limit.allow_more_memory():
            return
        if limit and limit not in self._reported:
            self._reported.add(limit)
            advice = limit.value.format(service=self._service_name, calls=self._limit.calls)
            notice(f"{advice} to go faster.")

    def _delay(self, now: float) -> float:
        """Return the seconds until the next job may start."""
        paced = self._rate_limiter.delay(now) if self._rate_limited else 0
        return max(self._queue.delay(now), self._breaker.delay(now), paced)

    def _next_job(self, idle: bool) -> J | None:
        """Take a job from the queue, or return None if the budget has no room for it."""
        # In an outage, new jobs are the probes, so that no job uses up its attempts.
        job = self._queue.peek(time.monotonic(), prefer_new=self._breaker.down)
        may_free_up = not idle or self._budget.in_flight
        if self._reserve(job):
            self._queue.remove(job)
            return job
        if not (may_free_up or self._budget.in_flight):  # another thread may have just started one
            detail = (
                f"{format_dollars(self._budget.spent)} is spent, and another call might pass "
                f"budget_usd={self._budget.limit:g}. Raise it to go on; each run counts from zero"
            )
            self._control.stop(StopReason("the budget is used up", detail, always_fails=True))
        return None

    async def _call(self, job: J) -> None:
        started, ahead = time.monotonic(), self._limit.calls
        self._limit.add(size := self._size(job), started)
        self._breaker.started(started)
        self._rate_limiter.started(started)
        try:
            retry_after = await self._attempt(job, started)
        finally:
            self._limit.remove(size)
        if retry_after is None:
            self._limit.server.answered(started, time.monotonic(), ahead)
        self._finish(job, retry_after)

    async def _with_timeout(self, reply: Awaitable[T], started: float) -> T:
        """Wait for a reply, for as long as the server may still be working toward it."""
        server, task = self._limit.server, asyncio.ensure_future(reply)
        try:
            seconds = server.timeout
            while not (await asyncio.wait([task], timeout=seconds))[0]:
                if (seconds := server.deadline(started) - time.monotonic()) <= 0:
                    detail = f"timed out after {server.timeout:g} s"
                    raise CallError(Action.RETRY, NO_REPLY, detail, maybe_billed=True)
            return task.result()
        finally:
            task.cancel()

    def _finish(self, job: J, retry_after: float | None) -> None:
        if retry_after is not None:
            self._queue.add_retry(job, time.monotonic() + retry_after)
        elif job.faults >= MAX_FAULTS and not self._draining:
            # When jobs arrive slowly, too few of them fail for an outage to be noticed.
            job.faults = 0
            self._postponed.append(job)
        else:
            self.finished += 1

    def _after_error(self, job: J, error: CallError, started: float) -> float | None:
        if error.action is Action.WAIT:
            self._rate_limiter.refused(started, time.monotonic(), error.retry_after)
        return self._retry_policy.after_error(job, error, time.monotonic())
