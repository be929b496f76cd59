"""Gives a queue's jobs to one copy of a model, in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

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

    @property
    def must_go_alone(self) -> bool:
        # One clip that kills a worker makes its whole batch fail.
        return self.failed_attempts > 1


J = TypeVar("J", bound=ModelJob)


def run_batches(
    queue: WorkQueue[J],
    size: int,
    call: Callable[[list[Any]], Sequence[Any]],
    deliver: Callable[[J, Any], None],
    attempts: int = 1,
    prepare: Callable[[], None] = lambda: None,
) -> None:
    """Work until the queue is finished. Raises `DownError` if the model fails on everything.

    Args:
        queue: The jobs, which other copies of the model may share.
        size: The most jobs in one call.
        call: Returns a result or a `Failure` for each of some inputs.
        deliver: Gets each job's result, or its last failure.
        attempts: How often a job may fail.
        prepare: Waits until the model can be called. No job is held meanwhile.
    """
    failed_batches = 0
    while batch := queue.take(size):
        try:
            results = call([job.inputs for job in batch])
        except DownError:
            queue.put_back(batch)
            raise
        if not all(isinstance(result, Failure) for result in results):
            failed_batches = 0
        elif not batch[0].failed_attempts or results[0].cause == WORKER_DIED:
            failed_batches += 1
        for job, result in zip(batch, results, strict=True):
            job.failed_attempts += isinstance(result, Failure)
            if isinstance(result, Failure) and job.failed_attempts < attempts:
                queue.put_back([job])
            else:
                deliver(job, result)
                queue.finish_one()
        if failed_batches == _DOWN_AFTER_FAILED_BATCHES:
            raise DownError(results[-1])
        prepare()
