"""The queue that workers take their jobs from."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence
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

    def take(self, count: int) -> list[J]:
        """Wait for up to `count` jobs. Return none once the queue is finished."""
        with self._changed:
            self._changed.wait_for(lambda: self._new or self._failed or self.finished)
            jobs = self._new or self._failed
            next_jobs = list(islice(jobs, min(count, self.unfinished)))
            together = list(takewhile(lambda job: not job.must_go_alone, next_jobs))
            return [jobs.popleft() for _ in together or next_jobs[:1]]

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
