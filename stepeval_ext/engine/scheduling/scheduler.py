"""Calls to one service, many at a time, as fast as its quota and its health allow."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.engine.capacity import Capacity
from stepeval_ext.engine.jobs import E, JobQueue
from stepeval_ext.engine.ledger import Ledger
from stepeval_ext.engine.scheduling.rate_limit import AdaptiveRateLimiter
from stepeval_ext.engine.scheduling.retry import CircuitBreaker, RetryPolicy

_LONGEST_SLEEP = 0.25  # so that a stop from another thread is noticed


class PacedCalls(ABC, Generic[E]):
    """Decides when each job starts. A subclass says what a job does."""

    def __init__(
        self, whose: str, capacity: Capacity, ledger: Ledger, paced: bool, flex: bool = False
    ) -> None:
        self._capacity = capacity
        self._ledger = ledger
        self._paced = paced
        self._pacer = AdaptiveRateLimiter()
        self._health = CircuitBreaker(flex)
        self._retries = RetryPolicy(self._health, ledger, whose)

    @abstractmethod
    def _affordable(self, job: E) -> bool:
        """Whether the budget has room for it now."""

    @abstractmethod
    async def _attempt(self, job: E, started: float) -> float | None:
        """One call. Gives the seconds after which to try again, or None if the job is finished."""

    @abstractmethod
    async def _close(self) -> None: ...

    def _claimed(self, job: E, now: float) -> bool:
        """False if the job needs no call from this run, at least for now."""
        return True

    def _size(self, job: E) -> int:
        """The bytes that it holds while in flight."""
        return 0

    async def send(self, jobs: Sequence[E], finished: Callable[[], None]) -> None:
        """Returns when every job is finished, or the run has stopped and no call is in flight."""
        self._queue, self._finished = JobQueue(jobs), finished
        self._landed = asyncio.Event()
        flying: set[asyncio.Task[None]] = set()
        bugs: list[BaseException] = []

        def land(call: asyncio.Task[None]) -> None:
            flying.remove(call)
            self._landed.set()
            if not call.cancelled() and (bug := call.exception()):
                bugs.append(bug)

        # Whatever ends the run, the calls in flight are paid for and their answers are wanted.
        while not self._ledger.abandoned:
            going_on = bool(self._queue) and not self._ledger.stop and not bugs
            if not going_on and not flying:
                break
            now = time.monotonic()
            wait = self._wait(now) if going_on else math.inf
            if wait <= 0:
                job = self._queue.peek(now, spare_retries=self._health.down)
                if not self._affordable(job):
                    wait = math.inf
                    if not flying:
                        self._ledger.halt_for_budget()
                elif self._claimed(self._queue.take(job), now):
                    flying.add(call := asyncio.create_task(self._fly(job)))
                    call.add_done_callback(land)
            await self._sleep(wait)
        for call in flying:
            call.cancel()
        await self._close()
        if bugs:
            raise bugs[0]

    def _after_error(self, job: E, error: CallError, started: float) -> float | None:
        if error.action is Action.WAIT:
            self._pacer.refused(started, time.monotonic(), error.retry_after)
        return self._retries.after_error(job, error, time.monotonic())

    async def _fly(self, job: E) -> None:
        # The loop yields between starts, so this is counted before the next one is weighed.
        started = time.monotonic()
        self._capacity.add(self._size(job))
        self._health.started(started)
        self._pacer.started(started)
        try:
            delay = await self._attempt(job, started)
        finally:
            self._capacity.remove(self._size(job))
        if delay is None:
            self._finished()
        else:
            self._queue.put_back(job, time.monotonic() + delay)

    async def _sleep(self, seconds: float) -> None:
        """Until then, or until a call lands."""
        if seconds <= 0:
            return await asyncio.sleep(0)
        self._landed.clear()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._landed.wait(), min(seconds, _LONGEST_SLEEP))
        return None

    def _wait(self, now: float) -> float:
        if self._capacity.full:
            return math.inf
        paced = self._pacer.wait(now) if self._paced else 0
        return max(self._queue.wait(now), self._health.wait(now), paced)
