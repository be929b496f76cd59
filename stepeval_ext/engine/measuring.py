"""Gets the measurements that clips need: from the store, or in batches from a measure."""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import StepevalError
from stepeval_ext.core.measures import Measure, MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.store import Store, measurement_key
from stepeval_ext.engine.clip_state import ClipState
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.io.console import progress
from stepeval_ext.measures import make_measure

_ABORT_AFTER_FAILURES = 20
_NOT_MEASURED = Failure("service", "not measured")

KeptMeasure = Callable[[MeasureSpec], Measure]
"""Gives measures that the caller keeps, with their models loaded."""
_Requests = list[tuple[ClipState, MeasureRequest]]


@dataclass
class _MeasureJob:
    """One distinct measurement. Clips with identical requests share it."""

    key: str
    request: MeasureRequest
    waiting: _Requests = field(default_factory=list)

    def set_result(self, value: MeasureValue | Failure) -> None:
        for state, request in self.waiting:
            state.measurements[request.name] = value


class MeasureRunner:
    def __init__(self, store: Store, kept_measure: KeptMeasure | None = None) -> None:
        self._store, self._kept_measure = store, kept_measure

    def run(self, states: Sequence[ClipState]) -> bool:
        """Measure until the clips need only verdicts. Return whether they needed anything."""
        needed = False
        for spec, requests in _rounds(states):
            needed = True
            # One measure at a time, so that only one model is in memory.
            self._measure((self._kept_measure or make_measure)(spec), requests)
            if spec.model and not self._kept_measure:
                free_gpu_memory()
        return needed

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

    def _measure(self, measure: Measure, requests: _Requests) -> None:
        jobs = _jobs(measure, requests)
        if measure.version is None:
            for job, value in _compute(measure, jobs):
                job.set_result(value)
            return
        with self._store.run_lock(digest(sorted(job.key for job in jobs))):
            if not (jobs := self._not_in_store(jobs)):
                return
            # Clips of similar length need the least padding. The longest go first, so that a
            # lack of memory shows at once.
            jobs.sort(key=lambda job: -sum(clip.seconds for clip in job.request.clips[:1]))
            with progress(f"Measuring {requests[0][1].name}", len(jobs)) as advance:
                for job, value in _compute(measure, jobs):
                    if not isinstance(value, Failure):
                        self._store.add_measurement(job.key, value)
                    job.set_result(value)
                    advance("clips")

    def _not_in_store(self, jobs: list[_MeasureJob]) -> list[_MeasureJob]:
        """Finish the jobs whose value is stored, and return the others."""
        others = []
        for job in jobs:
            if stored := self._store.measurements(job.key):
                job.set_result(stored[0])
            else:
                others.append(job)
        return others


def free_gpu_memory() -> None:
    """Release the memory of a model that was dropped. The next may be in another process."""
    if torch := sys.modules.get("torch"):
        gc.collect()
        torch.cuda.empty_cache()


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
        jobs.setdefault(key, _MeasureJob(key, request)).waiting.append((state, request))
    return list(jobs.values())


def _compute(
    measure: Measure, jobs: list[_MeasureJob]
) -> Iterator[tuple[_MeasureJob, MeasureValue | Failure]]:
    """Yield each job's value. A batch that fails is halved, to find a bad clip or fit in memory."""
    done, size, failures = 0, measure.batch_size, list[Failure]()
    while batch := jobs[done : done + size]:
        try:
            with redirect_stdout(sys.stderr):
                values = measure.compute([job.request.inputs for job in batch])
            failures.clear()
        except StepevalError:
            raise
        except Exception as error:  # noqa: BLE001 (a model may raise anything; the clip is listed)
            if len(batch) > 1:
                size = len(batch) // 2
                continue
            changed = isinstance(error, ClipChangedError)
            cause = "the clip changed during the run" if changed else "could not be measured"
            failures.append(Failure("service", cause, f"{type(error).__name__}: {error}"))
            abort = len(failures) >= _ABORT_AFTER_FAILURES
            batch, size = jobs[done:] if abort else batch, measure.batch_size
            values = failures[-1:] * len(batch)
        yield from zip(batch, values, strict=True)
        done += len(batch)
