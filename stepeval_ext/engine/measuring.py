"""Gets the measurements that clips need: from the store, or in batches from a measure."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from stepeval_ext.core.digests import digest
from stepeval_ext.core.measures import Measure, MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.store import Store, measurement_key
from stepeval_ext.engine.clip_state import ClipState
from stepeval_ext.engine.models.batches import BatchRunner, ModelJob
from stepeval_ext.engine.models.loaded import LoadedMeasures
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.workers.work_queue import WorkQueue
from stepeval_ext.engine.workers.worker import DownError
from stepeval_ext.io.console import progress
from stepeval_ext.measures import make_measure

_NOT_MEASURED = Failure("service", "not measured")
_Requests = list[tuple[ClipState, MeasureRequest]]


@dataclass(slots=True, eq=False, kw_only=True)
class _MeasureJob(ModelJob):
    """One distinct measurement. Clips with identical requests share it."""

    key: str
    request: MeasureRequest
    waiting: list[tuple[ClipState, str]] = field(default_factory=list)
    """The clips that lack its result, each with its name for it."""

    def set_result(self, value: MeasureValue | Failure) -> None:
        while self.waiting:
            state, name = self.waiting.pop()
            state.measurements[name] = value


class MeasureRunner:
    """With `workers`, only the measures that are quick run in this process."""

    def __init__(self, store: Store, loaded: LoadedMeasures, workers: ModelWorkers | None) -> None:
        self._store, self._loaded, self._workers = store, loaded, workers

    def run(self, states: Sequence[ClipState]) -> bool:
        """Measure until the clips need only verdicts. Return whether they needed anything."""
        needed = False
        for spec, requests in _rounds(states):
            needed = True
            self._measure(spec, requests)
        return needed

    def workers_for(self, spec: MeasureSpec) -> ModelWorkers | None:
        is_slow = spec.model or getattr(self._loaded.get(spec), "is_slow", False)
        return self._workers if is_slow else None

    def dry_run(self, states: Sequence[ClipState]) -> int:
        """Fill in stored values and placeholders. Return how many values a model must compute."""
        to_compute = 0
        for spec, requests in _rounds(states):
            measure = make_measure(spec)
            jobs = _jobs(measure, requests)
            if measure.version is not None:
                jobs = self._not_in_store(jobs)
                to_compute += len(jobs)
            for job in jobs:
                placeholder = job.request.placeholder
                job.set_result(_NOT_MEASURED if placeholder is None else placeholder)
        return to_compute

    def _measure(self, spec: MeasureSpec, requests: _Requests) -> None:
        measure = self._loaded.get(spec)
        jobs = _jobs(measure, requests)
        if measure.version is None:
            self._compute(spec, jobs, _MeasureJob.set_result)
            return

        def store(job: _MeasureJob, value: MeasureValue | Failure) -> None:
            if not isinstance(value, Failure):
                self._store.add_measurement(job.key, value)
            job.set_result(value)
            advance("")

        with self._store.run_lock(digest(sorted(job.key for job in jobs))):
            if not (jobs := self._not_in_store(jobs)):
                return
            # Clips of similar length need the least padding. The longest go first, so that a
            # lack of memory shows at once.
            jobs.sort(key=lambda job: -sum(clip.seconds for clip in job.request.clips[:1]))
            with progress(f"Measuring {requests[0][1].name}", len(jobs)) as advance:
                self._compute(spec, jobs, store)

    def _compute(
        self,
        spec: MeasureSpec,
        jobs: list[_MeasureJob],
        deliver: Callable[[_MeasureJob, MeasureValue | Failure], None],
    ) -> None:
        queue, size = WorkQueue(jobs), self._loaded.get(spec).batch_size
        try:
            if workers := self.workers_for(spec):
                workers.measure(spec, queue, size, deliver)
            else:
                BatchRunner(queue, size).run(partial(self._loaded.compute, spec), deliver)
        except DownError as error:
            for job in jobs:
                job.set_result(error.failure)

    def _not_in_store(self, jobs: list[_MeasureJob]) -> list[_MeasureJob]:
        """Finish the jobs whose value is stored, and return the others."""
        others = []
        for job in jobs:
            if stored := self._store.measurements(job.key):
                job.set_result(stored[0])
            else:
                others.append(job)
        return others


def _rounds(states: Sequence[ClipState]) -> Iterator[tuple[MeasureSpec, _Requests]]:
    """Yield the open requests of each measure, until none is left. The caller must answer them."""
    while True:
        by_spec: defaultdict[MeasureSpec, _Requests] = defaultdict(list)
        for state in states:
            for request in state.measure_requests():
                by_spec[request.spec].append((state, request))
        if not by_spec:
            return
        yield from by_spec.items()


def _jobs(measure: Measure, requests: _Requests) -> list[_MeasureJob]:
    jobs: dict[str, _MeasureJob] = {}
    for state, request in requests:
        key = measurement_key(request, measure.version)
        job = jobs.setdefault(key, _MeasureJob(request.inputs, key=key, request=request))
        job.waiting.append((state, request.name))
    return list(jobs.values())
