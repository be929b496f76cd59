"""The queue that workers take their jobs from."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile
from typing import Generic, Protocol, TypeVar


class QueuedJob(Protocol):
    failed_attempts: int

    @property
    def must_go_alone(self) -> bool: ...


J = TypeVar("J", bound=QueuedJob)


class WorkQueue(Generic[J]):
    """First the new jobs, then those that have failed. Thread-safe.

    It is finished when its jobs are, or after `close`. If it is `open_ended`, only after `close`.
    """

    def __init__(self, jobs: Iterable[J] = (), open_ended: bool = False) -> None:
        self._new, self._failed = deque(jobs), deque[J]()
        self.unfinished = len(self._new)
        self._open_ended = open_ended
        self._changed = threading.Condition()

    @property
    def finished(self) -> bool:
        return not (self.unfinished or self._open_ended)

    def add(self, job: J) -> None:
        """Add a job to a queue that is open-ended. After `close`, do nothing."""
        with self._changed:
            if self._open_ended:
                self.unfinished += 1
                self.put_back([job])

    def take(self, count: int, may_retry: Callable[[J], bool] = lambda job: True) -> list[J]:
        """Wait for up to `count` jobs. Return none once the queue is finished."""

        def next_jobs() -> list[J]:
            jobs = self._new or filter(may_retry, self._failed)
            return list(islice(jobs, min(count, self.unfinished)))

        with self._changed:
            while not ((found := next_jobs()) or self.finished):
                self._changed.wait()
            taken = list(takewhile(lambda job: not job.must_go_alone, found)) or found[:1]
            for job in taken:
                (self._new or self._failed).remove(job)
            return taken

    def take_ahead(self, count: int, leaving: int) -> list[J]:
        """As `take`, but only new jobs, and only while more than `leaving` of those are left."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._new) > leaving or self.finished)
            return self.take(count)

    def wake(self) -> None:
        """Call it when a `may_retry` may have another answer."""
        with self._changed:
            self._changed.notify_all()

    def put_back(self, jobs: Sequence[J]) -> None:
        with self._changed:
            for job in jobs:
                (self._failed if job.failed_attempts else self._new).append(job)
            self._changed.notify_all()

    def finish_one(self) -> None:
        """Call it after the job's result has been delivered."""
        with self._changed:
            self.unfinished = max(self.unfinished - 1, 0)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.unfinished, self._open_ended = 0, False
            self._changed.notify_all()
