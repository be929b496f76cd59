"""Gives a queue's jobs to the copies of a model, in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.workers.work_queue import WorkQueue
from stepeval_ext.engine.workers.worker import DownError

WORKER_DIED = "the model's worker crashed or hung"
_DOWN_AFTER_FAILED_BATCHES = 20


@dataclass(slots=True, eq=False)
class ModelJob:
    inputs: Any
    """A measure's inputs, or a judge's question."""
    failed_attempts: int = 0
    failed_on: tuple[object, ...] = ()
    """The copies of the model that it has failed on."""

    @property
    def must_go_alone(self) -> bool:
        # One clip that kills a worker makes its whole batch fail.
        return self.failed_attempts > 1


J = TypeVar("J", bound=ModelJob)


class BatchRunner(Generic[J]):
    """All the copies of a model share one.

    Args:
        queue: The jobs.
        size: The most jobs in one call.
        attempts: How often a job may fail.
    """

    def __init__(self, queue: WorkQueue[J], size: int, attempts: int = 1) -> None:
        self._queue, self._size, self._attempts = queue, size, attempts
        self._ready: set[object] = set()

    def run(
        self,
        call: Callable[[list[Any]], Sequence[Any]],
        deliver: Callable[[J, Any], None],
        recover: Callable[[], None] = lambda: None,
    ) -> None:
        """Give batches to one copy until the queue is finished, or raise `DownError`.

        Args:
            call: Returns a result or a `Failure` for each of some inputs.
            deliver: Gets each job's result, or its last failure.
            recover: Waits until the copy can be called again after a failure.
        """

        def may_retry(job: J) -> bool:
            # The others try first. A bad GPU fails so quickly that it would get every attempt.
            return call not in job.failed_on or self._ready.issubset(job.failed_on)

        failed_batches = 0
        self._ready.add(call)
        try:
            while batch := self._queue.take(self._size, may_retry):
                is_retry = batch[0].failed_attempts > 0
                failures = self._try(call, batch, deliver)
                if len(failures) < len(batch):
                    failed_batches = 0
                elif not is_retry or failures[0].cause == WORKER_DIED:
                    failed_batches += 1
                if failed_batches == _DOWN_AFTER_FAILED_BATCHES:
                    raise DownError(failures[-1])
                if failures:
                    self._leave(call)
                    recover()
                    self._ready.add(call)
        finally:
            self._leave(call)

    def _try(
        self,
        call: Callable[[list[Any]], Sequence[Any]],
        batch: list[J],
        deliver: Callable[[J, Any], None],
    ) -> list[Failure]:
        """Finish each job or put it back, and return the failures."""
        try:
            results = call([job.inputs for job in batch])
        except Exception:
            self._queue.put_back(batch)
            raise
        retries = []
        for job, result in zip(batch, results, strict=True):
            if isinstance(result, Failure):
                job.failed_attempts, job.failed_on = job.failed_attempts + 1, (*job.failed_on, call)
            if isinstance(result, Failure) and job.failed_attempts < self._attempts:
                retries.append(job)
            else:
                deliver(job, result)
                self._queue.finish_one()
        self._queue.put_back(retries)
        return [result for result in results if isinstance(result, Failure)]

    def _leave(self, call: object) -> None:
        self._ready.discard(call)
        self._queue.wake()
