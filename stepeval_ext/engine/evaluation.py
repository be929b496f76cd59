"""One run, from rows to its record: items, generate, measure and judge, score, record."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timezone
from importlib.util import find_spec

from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine import preflight, timings
from stepeval_ext.engine.cache.in_use import ALL, using_clips
from stepeval_ext.engine.cache.runs import LoggedRun, RunKeys
from stepeval_ext.engine.cache.store import require_cache_dir
from stepeval_ext.engine.clip_reading import find_row_clips
from stepeval_ext.engine.clip_state import RowClips, Rows, TaskClips, TaskRows
from stepeval_ext.engine.cost import CostEstimate, CostTracker, GenerationEstimate
from stepeval_ext.engine.generation.chains import placeholder_row_clips
from stepeval_ext.engine.generation.plan import estimate_generation, plan_generation
from stepeval_ext.engine.generation.system_parts import SystemParts
from stepeval_ext.engine.models.loaded import KeptMeasure
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.plans import CacheUse, ClipPlan, FilesPlan, OnReady, row_ids
from stepeval_ext.engine.run_log import log_use_of_cache
from stepeval_ext.engine.scheduling.control import RunControl, StopReason, sigterm_as_interrupt
from stepeval_ext.engine.scorer import Scorer
from stepeval_ext.engine.stopping import StoppingRule
from stepeval_ext.engine.task_state import RunTasks, states_of
from stepeval_ext.engine.workers.ray import RayCluster
from stepeval_ext.io.console import progress
from stepeval_ext.services.local_models import best_device, using_device
from stepeval_ext.systems.definition import GenerationSpec, System


class Evaluation:
    """A run of some tasks on one system. It owns the store, the calls and the budget.

    `run` takes rows, and the system makes or finds their clips. `score` takes clips that exist.

        with Evaluation(settings, system, tasks) as evaluation:
            record = evaluation.run({task.name: task.rows for task in tasks})

    Args:
        settings: Gives the settings that apply to the whole run, such as the budget.
        system: What makes or finds the clips. None if the caller has them already.
        tasks: The tasks whose rows may be run.
        score: False to make the clips and do nothing more.
        kept_measure: Gives the measures, if their models must stay loaded after the run.
    """

    def __init__(
        self,
        settings: Settings,
        system: System | None = None,
        tasks: Sequence[Task] = (),
        score: bool = True,
        kept_measure: KeptMeasure | None = None,
    ) -> None:
        preflight.check_tasks(tasks)
        source = system and system.source
        self.shard = source.shard if isinstance(source, GenerationSpec) else None
        self.scores_clips = score and not self.shard
        self._settings, self._system, self._kept_measure = settings, system, kept_measure
        self._cluster = RayCluster(system.ray) if system and system.ray else None
        self._workers = None
        if system and (system.devices or system.ray) and not settings.device:
            self._workers = ModelWorkers(system.devices, self._cluster, settings)
        self._tasks = RunTasks(tasks, self.scores_clips, self._workers)
        self.tasks = [each.task for each in self._tasks]
        self._costs, self._control = CostTracker(settings.budget_usd), RunControl()
        self._generation_stop: StopReason | None = None
        self._scorer: Scorer | None = None
        self._held = ExitStack()
        self._stored: Sequence[CacheUse] = ()
        self._recorded: datetime | None = None
        self._has_all_rows = False
        require_cache_dir(settings.cache_dir)

    def __enter__(self) -> "Evaluation":
        if not self._system:  # the caller's clips may be any in the cache
            self._held.enter_context(using_clips(self._settings.cache_dir, ALL))
        self._held.enter_context(using_device(self._settings.device))
        self._held.enter_context(sigterm_as_interrupt())
        if self._cluster:
            self._held.callback(self._cluster.close)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._held:
            self._held.callback(self._log_run)
            if self._scorer:
                self._scorer.close(interrupted=error_type is KeyboardInterrupt)

    def run(self, rows: Rows, rule: StoppingRule | None = None) -> RunRecord:
        """Make or find the clips of some rows of each task, score them, and return the record.

        With a `rule`, all the rows are checked and priced, but only its waves are run.
        If the run stops, the record lists the clips with no result, and `stop_reason` says why.
        """
        rows = self._rows_to_run(rows)
        if rule:
            rows = {
                task.name: rule.rows_to_run(task.name, rows[task.name], task.item_set.interleaved)
                for task in self.tasks
            }
        work = self._tasks.add_rows(rows, self.shard)
        rows = {task.name: items for task, items in work}
        with closing(self._plan(work)) as plan:
            self._stored = plan.stored
            self._tasks.note_provenance(plan.provenance)
            untimed = self._tasks_with_no_times(plan)
            wave = rule.first_wave(self._record(plan.row_clips)) if rule else rows
            # Making or measuring may take hours before the first call finds that a key is missing.
            is_slow = rule or plan.estimate.clips or self._tasks.have_measures
            calls = self._preflight(plan) if is_slow else 0
            keep_loaded = bool(rule) and not self._tasks.use_local_model
            while True:
                record = self._run_wave(plan, wave, calls, keep_loaded)
                if not rule or self.stop_reason or not (next_wave := rule.next_wave(record)):
                    break
                wave = next_wave
        for task in (each for each in record.tasks if each.name not in untimed):
            timings.explain_after_run(task)
        self._has_all_rows = row_ids(wave) == row_ids(rows)
        return rule.with_decisions(record) if rule else record

    def score(self, *groups: TaskClips) -> list[TaskRecord]:
        """Score clips that exist, and return a record for each group, in the order of its clips.

        If the run stops, the records list the clips with no result, and `stop_reason` says why.
        """
        tasks, states = states_of(groups)
        # Measuring may take hours before the first call finds that a key is missing.
        if any(task.scorecard.measures and task.scorecard.uses_judge for task in tasks):
            self._open_scorer().preflight(states)
        self._open_scorer().submit(states)
        self._open_scorer().wait()
        self.raise_for_bad_input()
        return [task.record(trial=False) for task in tasks]

    def check(self, *groups: TaskClips) -> None:
        """Raise if a key, the budget or a model would stop the scoring of all these. It is free."""
        self._open_scorer().preflight(states_of(groups)[1])

    def estimate(self, rows: Rows) -> tuple[CostEstimate, GenerationEstimate]:
        """Return what `run(rows)` would cost. Makes no clip and no call."""
        assert self._system, "only a system can turn rows into clips"
        source = self._system.source
        work = self._tasks.add_rows(self._rows_to_run(rows), self.shard)
        if not isinstance(source, GenerationSpec):
            row_clips = find_row_clips(source, work, self._settings.cache_dir)
            generation = GenerationEstimate()
        elif self._system.trial:  # no system was named, so count every clip that the tasks ask for
            row_clips = placeholder_row_clips(work)
            generation = GenerationEstimate(clips=sum(map(len, row_clips.values())))
        else:
            parts = SystemParts(source, work, self._settings, self._costs, self._cluster)
            row_clips, generation = estimate_generation(parts)
        return self._open_scorer().estimate(self._tasks.new_states(row_clips)), generation

    def fetch(self) -> list[str]:
        """Download the data and the models that the run needs, and return their names."""
        return preflight.download_all(self._system, self.tasks)

    @property
    def spending(self) -> Spending:
        return self._costs.spending

    @property
    def stop_reason(self) -> StopReason | None:
        """Why some clips or verdicts were not asked for, if so."""
        return self._control.stop_reason or self._generation_stop

    def raise_for_bad_input(self) -> None:
        """Raise an `InputError` if the judge refused the key, the model or a setting."""
        self._control.raise_for_bad_input()

    def finish(self) -> None:
        """Note that the run has succeeded. The next one then has no work of it to resume."""
        for stored in () if self.stop_reason else self._stored:
            stored.finish(self.scores_clips and self._has_all_rows)

    def take_used_keys(self) -> RunKeys:
        """Return the stored answers and measurements that were used since the last call."""
        return self._scorer.store.take_used_keys() if self._scorer else RunKeys()

    def _rows_to_run(self, rows: Rows) -> Rows:
        if not self._system or isinstance(source := self._system.source, GenerationSpec):
            return rows
        tasks = {task.name: task for task in self.tasks}
        return {name: source.rows_to_run(tasks[name], items) for name, items in rows.items()}

    def _plan(self, work: TaskRows) -> ClipPlan:
        assert self._system, "only a system can turn rows into clips"
        if not isinstance(source := self._system.source, GenerationSpec):
            return FilesPlan(source, work, self._settings.cache_dir)
        parts = SystemParts(
            source, work, self._settings, self._costs, self._cluster, self.scores_clips
        )
        return plan_generation(parts, self._held, self._system.trial)

    def _tasks_with_no_times(self, plan: ClipPlan) -> set[str]:
        from_files = isinstance(plan, FilesPlan)
        return {
            task.name
            for task in (self.tasks if self.scores_clips else ())
            if timings.explain_before_run(task, plan.row_clips.get(task.name, ()), from_files)
        }

    def _preflight(self, plan: ClipPlan) -> int:
        """Raise if the clips could not be scored. Return how many calls they need."""
        if not any(task.scorecard.criteria for task in self._tasks):
            return 0
        if self._settings.device and self._tasks.use_local_model and find_spec("torch"):
            best_device()
        states = self._tasks.new_states(plan.row_clips)
        return self._open_scorer().preflight(states, plan.estimate.usd or 0)

    def _run_wave(self, plan: ClipPlan, rows: Rows, calls: int, keep_loaded: bool) -> RunRecord:
        """Generate, measure and judge, score, and record."""
        # A system that lacks memory would be blamed for the clips that it fails on.
        if self._scorer and plan.needs_devices:
            self._scorer.free_models()
        with self._judging_meanwhile(plan, calls) as on_ready:
            made = plan.run(rows, on_ready, keep_loaded)
        self._generation_stop = made.stop_reason
        self._tasks.note_provenance(plan.provenance)
        if states := self._tasks.add_row_clips(made.row_clips):
            self._open_scorer().submit(states)
        if self._scorer:
            self._scorer.wait()
        self._recorded = datetime.now(timezone.utc)
        return self._record({})

    @contextmanager
    def _judging_meanwhile(self, plan: ClipPlan, calls: int) -> Iterator[OnReady | None]:
        """Yield a function that sends each new clip to the judge, or None if clips must wait."""

        def judge(row_clips: RowClips) -> None:
            self.raise_for_bad_input()
            self._open_scorer().submit(self._tasks.add_row_clips(row_clips), streaming=True)
            if self.spending.clips_made:  # no bar while the model loads
                advance("", completed=self.spending.answers)

        # Local judges and measures wait, so that they do not share the GPU with the system.
        remote = plan.estimate.clips and self._tasks.have_only_remote_judges
        with progress("Judging", calls) as advance:
            # Without locks on keys, other runs would have to wait for the whole of the generation.
            yield judge if remote and self._open_scorer().store.has_key_locks else None

    def _record(self, planned: RowClips) -> RunRecord:
        """Compute the scores of the clips so far, as if the `planned` ones were there too."""
        assert self._system
        checks = [stored.checked for stored in self._stored if stored.reused]
        return RunRecord(
            created=self._recorded or datetime.now(timezone.utc),
            system=self._system.name,
            system_arguments=self._system.arguments,
            trial=self._system.trial,
            stopped=str(self.stop_reason) if self.stop_reason else None,
            spending=self.spending,
            reused_clips=("checked" if all(checks) else "not checked") if checks else None,
            tasks=self._tasks.records(self._system.trial, planned),
        )

    def _log_run(self) -> None:
        if not self._system:
            return
        run = LoggedRun(
            created=self._recorded or datetime.now(timezone.utc),
            system=self._system.name,
            arguments=self._system.arguments,
            tasks=[task.name for task in self.tasks],
            spending=self.spending,
        )
        keys, has_record = self.take_used_keys(), bool(self._recorded)
        log_use_of_cache(self._settings.cache_dir, run, keys, self._stored, has_record)

    def _open_scorer(self) -> Scorer:
        # Opened only when needed, so that shards never wait for the store.
        self._scorer = self._scorer or Scorer(
            self._settings, self._costs, self._control, self._kept_measure, self._workers
        )
        return self._scorer
