"""A local judge that has a copy of its model in each worker."""

import asyncio
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Action, Answer, CallError, Judge, Question
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.models.batches import ModelJob
from stepeval_ext.engine.models.host import JudgeWork
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.workers.work_queue import WorkQueue
from stepeval_ext.judges.plugin import PluginJudge

_Result = Answer | CallError | Failure


@dataclass(slots=True, eq=False)
class _QuestionJob(ModelJob):
    result: Future[_Result] = field(default_factory=Future)


class PooledJudge:
    """Stands for `judge`, which each worker makes again from `settings`."""

    remote = False

    def __init__(self, judge: Judge, settings: Settings, workers: ModelWorkers) -> None:
        self.identity = judge.identity
        self._judge, self._workers = judge, workers
        self._work = JudgeWork(judge.identity, settings)
        self._batch_size: int = getattr(judge, "max_calls", 1)
        self._queue: WorkQueue[_QuestionJob] | None = None
        self._lock = threading.Lock()
        self._unanswered: set[_QuestionJob] = set()
        self._error: CallError | None = None

    @property
    def max_calls(self) -> int:
        return 2 * self._batch_size * self._workers.count  # the next batch gathers while one runs

    def view(self, question: Question) -> Question:
        return self._judge.view(question)

    def check(self) -> None:
        self._workers.check()
        if not isinstance(self._judge, PluginJudge):  # its check loads its model
            self._judge.check()

    async def answer(self, question: Question) -> Answer:
        if self._queue is None:
            self._queue, self._error = WorkQueue(open_ended=True), None
            threading.Thread(target=self._run, args=[self._queue], daemon=True).start()
        job = _QuestionJob(question)
        job.result.set_running_or_notify_cancel()  # so that it takes a result after an interrupt
        with self._lock:
            if self._error:
                raise self._error
            self._unanswered.add(job)
        self._queue.add(job)
        result = await asyncio.wrap_future(job.result)
        if isinstance(result, Failure):
            raise CallError(Action.FAIL_CLIP, result.cause, result.detail)
        if isinstance(result, CallError):
            raise result
        return result

    async def close(self) -> None:
        """End this round of questions. The workers keep their models."""
        queue, self._queue = self._queue, None
        if queue:
            queue.close()

    def _run(self, queue: WorkQueue[_QuestionJob]) -> None:
        try:
            self._workers.run(self._work, queue, self._batch_size, self._deliver)
        except Exception as error:  # noqa: BLE001 (it stops the run, from the thread that waits)
            action = Action.STOP_BAD_INPUT if isinstance(error, InputError) else Action.STOP
            stop = CallError(action, "the judge works on no device", str(error).rstrip("."))
            with self._lock:
                self._error, unanswered = stop, list(self._unanswered)
            for job in unanswered:
                self._deliver(job, stop)

    def _deliver(self, job: _QuestionJob, result: _Result) -> None:
        with self._lock:
            if job in self._unanswered:
                self._unanswered.remove(job)
                job.result.set_result(result)
