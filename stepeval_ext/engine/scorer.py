"""Measures and judges clips in turn, since a result of either may lead to a new request."""

from collections.abc import Sequence

from stepeval_ext.core.items import Clip
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.clip_state import ClipState
from stepeval_ext.engine.cost import CostEstimate, CostTracker
from stepeval_ext.engine.judging import CallPlan, JudgeRunner
from stepeval_ext.engine.measuring import MeasureRunner
from stepeval_ext.engine.models.loaded import KeptMeasure, LoadedMeasures
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.scheduling.control import RunControl
from stepeval_ext.measures import make_measure


class Scorer:
    def __init__(
        self,
        settings: Settings,
        costs: CostTracker,
        control: RunControl,
        kept_measure: KeptMeasure | None,
        workers: ModelWorkers | None,
    ) -> None:
        self.store = Store(settings.cache_dir)
        self._loaded, self._workers = LoadedMeasures(kept_measure, settings.memory_gb), workers
        self._measures = MeasureRunner(self.store, self._loaded, workers)
        self._judges = JudgeRunner(self.store, settings, costs, control, self._loaded.free)
        self._states: list[ClipState] = []

    def submit(self, states: Sequence[ClipState], streaming: bool = False) -> None:
        """Start scoring. While `streaming`, the system has the GPU, so measures come in `wait`."""
        self._states += states
        # Measures go first: they are free, so an error in one then costs no call.
        if not streaming:
            self._measures.run(states)
        self._judges.submit(states, streaming)

    def wait(self) -> None:
        """Wait until every submitted clip has all its results, or a failure."""
        self._judges.wait()
        while self._measures.run(self._states):
            self._judges.submit(self._states)
            self._judges.wait()
        self._judges.count_days_left(lambda: self._dry_run(self._states)[0])
        self._states = []

    def free_models(self) -> None:
        """Leave the devices to the system. A model is loaded again when it is needed."""
        self._loaded.free()
        if self._workers:
            self._workers.stop()

    def close(self, interrupted: bool) -> None:
        try:
            self._judges.close(interrupted)
        finally:
            self.store.close()
            self.free_models()

    def estimate(self, states: Sequence[ClipState]) -> CostEstimate:
        """Return the cost of judging the clips. Makes no call."""
        plan, _ = self._dry_run(states)
        return self._judges.estimate(plan)

    def preflight(self, states: Sequence[ClipState], generation_usd: float = 0) -> int:
        """Raise now if a key, the budget or a model would stop the run after hours of work.

        Returns the number of calls that the clips need.
        """
        plan, to_compute = self._dry_run(states)
        self._judges.preflight(plan, generation_usd)
        if to_compute or plan.jobs:
            with_clips = (state for state in states if isinstance(state.row_clip.clip, Clip))
            scorecards = {id(state.scorecard): state.scorecard for state in with_clips}
            for spec in {spec for each in scorecards.values() for spec in each.measures}:
                make_measure(spec).fetch()
                if to_compute and (workers := self._measures.workers_for(spec)):
                    workers.check()
        return sum(map(len, plan.jobs.values()))

    def _dry_run(self, states: Sequence[ClipState]) -> tuple[CallPlan, int]:
        """Return the calls, and the number of measurements, that the clips need."""
        # Copies, because a dry run writes placeholder results into the states.
        states = [ClipState(each.row_clip, each.scorecard, each.judge) for each in states]
        plan, to_compute = CallPlan(), self._measures.dry_run(states)
        while self._judges.dry_run(states, plan):
            to_compute += self._measures.dry_run(states)
        return plan, to_compute
