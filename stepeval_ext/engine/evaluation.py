"""One run, from rows to its record: items, generate, measure and judge, score, record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.items import Item
from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import ClipFinder, Task
from stepeval_ext.engine import preflight
from stepeval_ext.engine.cache.in_use import ALL, using_clips
from stepeval_ext.engine.cache.runs import LoggedRun, RunKeys, log_run
from stepeval_ext.engine.cache.store import require_cache_dir
from stepeval_ext.engine.clip_reading import find_row_clips
from stepeval_ext.engine.clip_state import ClipState, RowClips, TaskClips, TaskRows
from stepeval_ext.engine.cost import CostEstimate, CostTracker, GenerationEstimate
from stepeval_ext.engine.generation.chains import placeholder_row_clips
from stepeval_ext.engine.generation.export import prepare_exports
from stepeval_ext.engine.generation.generator import ClipGenerator
from stepeval_ext.engine.measuring import KeptMeasure
from stepeval_ext.engine.scheduling.control import (
    INTERRUPTED,
    RunControl,
    StopReason,
    sigterm_as_interrupt,
)
from stepeval_ext.engine.scorer import Scorer
from stepeval_ext.engine.task_state import TaskState
from stepeval_ext.io.console import Advance, notice, pluralize, progress, warn
from stepeval_ext.services.local_models import best_device, using_device
from stepeval_ext.stats.completeness import all_rows_failed, low_coverage
from stepeval_ext.systems.definition import GenerationSpec, System

Rows = Mapping[str, Sequence[Item]]
"""By the task's name."""
Waves = Callable[[RunRecord], Iterable[Rows]]
"""Takes a record of all the rows, with no results. Yields the rows so far, more each time."""


class Evaluation:
    """A run of some tasks on one system. It owns the store, the calls and the budget.

    `score` takes clips that exist. `submit` takes rows, and the system makes or finds their clips.
    Remote judges answer in the background meanwhile.

        with Evaluation(settings, system, tasks) as evaluation:
            evaluation.submit({task.name: task.rows for task in tasks})
            evaluation.wait()
            record = evaluation.record()

    Args:
        settings: Gives the settings that apply to the whole run, such as the budget.
        system: What makes or finds the clips. None if the caller has them already.
        tasks: The tasks whose rows may be submitted.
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
        self._tasks = {task.name: TaskState(task, self.scores_clips) for task in tasks}
        self._costs, self._control = CostTracker(settings.budget_usd), RunControl()
        self._generation_stop: StopReason | None = None
        self._scorer: Scorer | None = None
        self._held = ExitStack()
        self._generators: list[ClipGenerator] = []
        self._recorded: datetime | None = None
        require_cache_dir(settings.cache_dir)

    def __enter__(self) -> "Evaluation":
        if not self._system:  # the caller's clips may be any in the cache
            self._held.enter_context(using_clips(self._settings.cache_dir, ALL))
        self._held.enter_context(using_device(self._settings.device))
        self._held.enter_context(sigterm_as_interrupt())
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._held:
            self._held.callback(self._log_run)
            if self._scorer:
                self._scorer.close(interrupted=error_type is KeyboardInterrupt)

    def submit(self, rows: Rows, waves: Waves | None = None) -> None:
        """Make or find the clips of some rows of each task, and start scoring them.

        With `waves`, all the rows are checked and priced, but only those that it yields are made,
        scored and recorded. It may call `wait` and `record` before it yields again.
        """
        assert self._system, "only a system can turn rows into clips"
        source, work = self._system.source, self._add_rows(rows)
        if isinstance(source, GenerationSpec):
            self._generate(source, work, waves)
        else:
            self._find(source, work, waves)

    def score(self, *groups: TaskClips) -> list[TaskRecord]:
        """Score clips that exist, and return a record for each group, in the order of its clips.

        If the run stops, the records list the clips with no result, and `stop_reason` says why.
        """
        tasks, states = _states_of(groups)
        # Measuring may take hours before the first call finds that a key is missing.
        if any(task.scorecard.measures and task.scorecard.uses_judge for task in tasks):
            self._open_scorer().preflight(states)
        self._open_scorer().submit(states)
        self.wait()
        self.raise_for_bad_input()
        return [task.record(trial=False) for task in tasks]

    def check(self, *groups: TaskClips) -> None:
        """Raise if a key, the budget or a model would stop the scoring of all these. It is free."""
        self._open_scorer().preflight(_states_of(groups)[1])

    def wait(self) -> None:
        """Wait until every clip is scored or has a failure. More may be submitted afterwards."""
        if self._scorer:
            self._scorer.wait()

    def record(self) -> RunRecord:
        """Compute the scores of all that was submitted. Call `wait` first."""
        self._recorded = datetime.now(timezone.utc)
        return self._record({})

    def _record(self, planned: RowClips) -> RunRecord:
        system, trial = self._system, bool(self._system and self._system.trial)
        checks = [each for generator in self._generators for each in generator.checks()]
        return RunRecord(
            created=self._recorded or datetime.now(timezone.utc),
            system=system.name if system else "clips",
            system_arguments=system.arguments if system else {},
            trial=trial,
            stopped=str(self.stop_reason) if self.stop_reason else None,
            spending=self.spending,
            reused_clips=("checked" if all(checks) else "not checked") if checks else None,
            tasks=tuple(task.record(trial, planned.get(n, ())) for n, task in self._tasks.items()),
        )

    def estimate(self, rows: Rows) -> tuple[CostEstimate, GenerationEstimate]:
        """Return what `submit(rows)` would cost. Makes no clip and no call."""
        assert self._system, "only a system can turn rows into clips"
        source, work = self._system.source, self._add_rows(rows)
        if not isinstance(source, GenerationSpec):
            row_clips, generation = (
                find_row_clips(source, work, self._settings.cache_dir),
                GenerationEstimate(),
            )
        elif self._system.trial:  # no system was named, so count every clip that the tasks ask for
            row_clips = placeholder_row_clips(work)
            generation = GenerationEstimate(clips=sum(map(len, row_clips.values())))
        else:
            with closing(ClipGenerator(source, self._settings, self._costs)) as generator:
                generator.plan(work)
                generator.find_stored(check=False)
                row_clips, generation = generator.row_clips(), generator.estimate()
        return self._open_scorer().estimate(self._new_states(row_clips)), generation

    def fetch(self) -> list[str]:
        """Download the data and the models that the run needs, and return their names."""
        return preflight.download_all(self._system, self.tasks)

    @property
    def tasks(self) -> list[Task]:
        return [each.task for each in self._tasks.values()]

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

    def raise_if_incomplete(self, record: RunRecord, path: Path) -> None:
        """Raise an `IncompleteError` if the record, which was written to `path`, lacks too much."""
        low = [
            f"{task.name} has {problem}"
            for task in record.tasks
            if task.judged and (problem := low_coverage(task.outcomes, task.min_coverage))
        ]
        # A run that only makes clips has no coverage, but a job array must still see it fail.
        missing = [
            f"{task.name} lacks {pluralize(count, 'clip')}"
            for task in record.tasks
            if not task.judged and (count := sum(not o.covered for o in task.outcomes))
        ]
        stop = self.stop_reason
        if low or missing or (stop and stop.always_fails) or record.cut_short:
            reasons = [f"The run stopped, {stop}"] if stop else []
            # A caller that retries after an error must not retry after Ctrl-C.
            raise (KeyboardInterrupt if stop is INTERRUPTED else IncompleteError)(
                f"{'. '.join(reasons + low + missing)}. Every {'clip' if missing else 'verdict'} "
                f"so far is kept, and the record lists each clip that has none: {path}. Run the "
                "same command again to ask only for those"
                + (", or lower min_coverage to accept the gap." if low and not stop else ".")
            )
        # A shard may hold only rows that the system cannot do. The final run decides.
        for task in () if self.shard else record.tasks:
            if problem := all_rows_failed(task.outcomes):
                raise IncompleteError(
                    f"{task.name}: {problem} The record lists each failure: {path}. Fix the "
                    "cause, and run the same command again."
                )

    def finish(self) -> None:
        """Note that the run has succeeded. The next one then has no work of it to resume."""
        for generator in () if self.stop_reason else self._generators:
            generator.finish(self.scores_clips)

    def take_used_keys(self) -> RunKeys:
        """Return the stored answers and measurements that were used since the last call."""
        if not self._scorer:
            return RunKeys()
        store = self._scorer.store
        keys = RunKeys(
            answers=sorted(store.used_answers), measurements=sorted(store.used_measurements)
        )
        store.used_answers, store.used_measurements = set(), set()
        return keys

    def _log_run(self) -> None:
        """Note what the run used from the cache, even if it ended before its record."""
        systems = [keys for generator in self._generators for keys in generator.used_keys()]
        if not self._system or not (self._recorded or systems):
            return
        keys = self.take_used_keys().model_copy(update={"systems": systems})
        run = LoggedRun(
            created=self._recorded or datetime.now(timezone.utc),
            system=self._system.name,
            tasks=list(self._tasks),
            spending=self.spending,
        )
        try:
            log_run(self._settings.cache_dir, run, keys)
        except IncompleteError as error:
            warn(f"`stepeval cache` will not know this run. {error}")

    def _add_rows(self, rows: Rows) -> TaskRows:
        """Add the rows to their tasks, except those of other shards, and return them."""
        work = []
        for name, items in rows.items():
            ours = [
                item for n, item in enumerate(items) if not self.shard or self.shard.contains(n)
            ]
            self._tasks[name].add_rows(ours)
            work.append((self._tasks[name].task, ours))
        return work

    def _find(self, finder: ClipFinder, work: TaskRows, waves: Waves | None) -> None:
        row_clips = find_row_clips(finder, work, self._settings.cache_dir)
        for task, _ in work:
            self._tasks[task.name].provenance = finder.provenance(task)
        if not waves:
            self._start_scoring(row_clips)
            return
        parts = waves(self._record(row_clips))
        self._preflight(row_clips)
        for rows in parts:
            chosen = {(name, item.id) for name in rows for item in rows[name]}
            part = {n: [s for s in row_clips[n] if (n, s.item.id) in chosen] for n in row_clips}
            self._start_scoring(part, checked=True)

    def _generate(self, spec: GenerationSpec, work: TaskRows, waves: Waves | None) -> None:
        with closing(ClipGenerator(spec, self._settings, self._costs)) as generator:
            self._generators.append(generator)
            generator.plan(work, self.scores_clips)
            for identity in generator.identities:
                self._held.enter_context(using_clips(self._settings.cache_dir, identity))
            exports = prepare_exports(spec, generator, work)
            generator.find_stored(check=True)
            if self._system and not self._system.trial:
                generator.report_reuse()
            notice(str(estimate := generator.estimate()))
            if estimate.clips:
                generator.check()
            row_clips, calls = generator.row_clips(), 0
            parts = waves(self._record(row_clips)) if waves else [{t.name: i for t, i in work}]
            if checked := bool(waves or estimate.clips):
                calls = self._preflight(row_clips, estimate.usd or 0)
            keep_loaded = bool(waves) and not any(t.uses_local_model for t in self._tasks.values())
            for rows in parts:
                generator.select(rows)
                with progress("Judging", calls) as advance:
                    streams = estimate.clips and self._can_stream()
                    stream = partial(self._stream, advance) if streams else None
                    generator.generate(stream, keep_loaded)
                if not keep_loaded:
                    generator.close()
                for task, _ in work:
                    self._tasks[task.name].provenance = generator.provenance(task)
                self._generation_stop = self._generation_stop or generator.stop_reason
                row_clips = generator.row_clips()
                for export in exports:
                    export.write(row_clips)
                self._start_scoring(row_clips, checked)

    def _can_stream(self) -> bool:
        """Whether to judge each clip as soon as it is made."""
        tasks = [task for task in self._tasks.values() if task.scorecard.uses_judge]
        # Local judges and measures wait, so that they do not share the GPU with the system.
        remote = all(task.judge and task.judge.remote for task in tasks)
        # Without locks on keys, other runs would have to wait for the whole of the generation.
        return bool(tasks) and remote and self._open_scorer().store.has_key_locks

    def _stream(self, advance: Advance, row_clips: RowClips) -> None:
        self.raise_for_bad_input()
        self._open_scorer().submit(self._add_row_clips(row_clips), streaming=True)
        if self.spending.clips_made:  # no bar while the model loads
            advance("", completed=self.spending.answers)

    def _start_scoring(self, row_clips: RowClips, checked: bool = False) -> None:
        # Measuring may take hours before the first call finds that a key is missing.
        if not checked and any(self._tasks[name].scorecard.measures for name in row_clips):
            self._preflight(row_clips)
        if states := self._add_row_clips(row_clips):
            self._open_scorer().submit(states)

    def _preflight(self, row_clips: RowClips, generation_usd: float = 0) -> int:
        """Raise if the clips could not be scored. Return how many calls they need."""
        if not any(self._tasks[name].scorecard.criteria for name in row_clips):
            return 0
        uses_device = any(self._tasks[name].uses_local_model for name in row_clips)
        if self._settings.device and uses_device and find_spec("torch"):
            best_device()
        return self._open_scorer().preflight(self._new_states(row_clips), generation_usd)

    def _new_states(self, row_clips: RowClips) -> list[ClipState]:
        return [
            state for name in row_clips for state in self._tasks[name].new_states(row_clips[name])
        ]

    def _add_row_clips(self, row_clips: RowClips) -> list[ClipState]:
        return [
            state
            for name in row_clips
            for state in self._tasks[name].add_row_clips(row_clips[name])
        ]

    def _open_scorer(self) -> Scorer:
        # Opened only when needed, so that shards never wait for the store.
        self._scorer = self._scorer or Scorer(
            self._settings, self._costs, self._control, self._kept_measure
        )
        return self._scorer


def _states_of(groups: Sequence[TaskClips]) -> tuple[list[TaskState], list[ClipState]]:
    tasks, states = [], []
    for group in groups:
        tasks.append(task := TaskState(group.task, True, group.judge))
        task.add_rows(each.item for each in group.clips)
        states += task.add_row_clips(group.clips)
    return tasks, states
