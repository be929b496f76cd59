"""Taking the measurements that hearings need: from the store, or in batches with a model."""

import gc
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import StepevalError
from stepeval_ext.core.measures import Measure, MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.store import Store, measurement_key
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.io.console import progress
from stepeval_ext.measures import make_measure

_HOPELESS_AFTER = 20


@dataclass
class _Job:
    """Measurements that are the same in every byte share one."""

    key: str
    measurement: MeasureRequest
    waiting: list[tuple[SampleState, str]] = field(default_factory=list)

    def settle(self, reading: MeasureValue | Failure) -> None:
        for hearing, name in self.waiting:
            hearing.readings[name] = reading


class Measuring:
    def __init__(self, store: Store) -> None:
        self._store = store

    def measure(self, hearings: Sequence[SampleState]) -> bool:
        """Until the hearings need only verdicts. Says whether they needed anything."""
        needed = False
        while work := _next_round(hearings):
            needed = True
            # One instrument at a time, so that only one model is in memory.
            for instrument, needs in work.items():
                self._take(instrument, needs)
        return needed

    def rehearse(self, hearings: Sequence[SampleState]) -> int:
        """Fill in stored readings and guesses, with no model. Gives how many were not stored."""
        unstored = 0
        while work := _next_round(hearings):
            for instrument, needs in work.items():
                measure = make_measure(instrument)
                for job in self._unstored(measure, _jobs(measure, needs)):
                    guess = job.measurement.placeholder
                    job.settle(Failure("service", "not measured") if guess is None else guess)
                    unstored += measure.version is not None
        return unstored

    def _take(
        self, instrument: MeasureSpec, needs: Sequence[tuple[SampleState, MeasureRequest]]
    ) -> None:
        measure = make_measure(instrument)
        jobs = _jobs(measure, needs)
        if measure.version is None:
            for job, reading in _readings(measure, jobs):
                job.settle(reading)
            return
        with self._store.sole_run(digest(sorted(job.key for job in jobs))):
            if not (jobs := self._unstored(measure, jobs)):
                return
            # Clips of a like length waste the least padding. The longest go first, so that a
            # lack of memory shows at once.
            jobs.sort(key=lambda job: -sum(clip.seconds for clip in job.measurement.clips[:1]))
            with progress(f"Measuring {needs[0][1].name}", len(jobs)) as advance:
                for job, reading in _readings(measure, jobs):
                    if not isinstance(reading, Failure):
                        self._store.add_measurement(job.key, reading)
                    job.settle(reading)
                    advance("clips")
        if instrument.model:
            del measure
            free_memory()

    def _unstored(self, measure: Measure, jobs: list[_Job]) -> list[_Job]:
        if measure.version is None:
            return jobs
        unstored = []
        for job in jobs:
            if stored := self._store.measurements(job.key):
                job.settle(stored[0])
            else:
                unstored.append(job)
        return unstored


def free_memory() -> None:
    """After a model is dropped, for the next, which may be in another process."""
    if torch := sys.modules.get("torch"):
        gc.collect()
        torch.cuda.empty_cache()


def _next_round(
    hearings: Sequence[SampleState],
) -> dict[MeasureSpec, list[tuple[SampleState, MeasureRequest]]]:
    work = defaultdict(list)
    for hearing in hearings:
        for measurement in hearing.measurements():
            work[measurement.spec].append((hearing, measurement))
    return work


def _jobs(measure: Measure, needs: Sequence[tuple[SampleState, MeasureRequest]]) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    for hearing, measurement in needs:
        key = measurement_key(measurement, measure.version)
        jobs.setdefault(key, _Job(key, measurement)).waiting.append((hearing, measurement.name))
    return list(jobs.values())


def _readings(measure: Measure, jobs: list[_Job]) -> Iterator[tuple[_Job, MeasureValue | Failure]]:
    """A batch that fails is halved, which finds a bad clip and a size that fits in memory."""
    done, size, failures = 0, measure.batch_size, list[Failure]()
    while batch := jobs[done : done + size]:
        try:
            with redirect_stdout(sys.stderr):
                readings = measure.compute([job.measurement.inputs for job in batch])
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
            hopeless = len(failures) >= _HOPELESS_AFTER
            batch, size = jobs[done:] if hopeless else batch, measure.batch_size
            readings = failures[-1:] * len(batch)
        yield from zip(batch, readings, strict=True)
        done += len(batch)
