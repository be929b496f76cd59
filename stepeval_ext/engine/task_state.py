"""The tasks during a run: their rows and clips so far, and the records that these give."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.judging import Judge, ServiceJudge, runs_model_here
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.setup import public_settings
from stepeval_ext.core.signature import Signature
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.clip_state import ClipState, RowClip, RowClips, Rows, TaskClips, TaskRows
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.models.pooled_judge import PooledJudge
from stepeval_ext.engine.preflight import active_scorecard, check_scorecard
from stepeval_ext.engine.timings import timed_alike
from stepeval_ext.judges import make_judge
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all
from stepeval_ext.systems.definition import Shard


class TaskState:
    def __init__(self, task: Task, score: bool, judge: Judge | None = None) -> None:
        """If `score` is false, the task's clips are made and not scored."""
        if not score:  # nothing is tested, so every row and iteration is wanted
            task = replace(task, settings=task.settings.model_copy(update={"baseline": None}))
        self.task = task
        self.judge = judge or make_judge(task.judge_settings)
        self.provenance = Provenance(task.protocol, "unknown")
        self.scorecard = replace(task.scorecard, criteria=())
        """The criteria that apply to the rows so far."""
        self._score = score
        self._items: dict[str, Item] = {}
        self._states: dict[tuple[str, Iteration], ClipState] = {}

    @property
    def uses_local_model(self) -> bool:
        """Whether scoring may need the GPU."""
        local_judge = self.scorecard.uses_judge and self.judge and not self.judge.remote
        return bool(local_judge or self.scorecard.measures)

    def add_rows(self, items: Iterable[Item]) -> None:
        self._items |= {item.id: item for item in items}
        self.task.item_set.get_recordings(list(self._items.values()))
        if self._score and self._items:
            check_scorecard(self.task, list(self._items.values()))
            self.scorecard = active_scorecard(self.task, list(self._items.values()))

    def new_states(self, row_clips: Sequence[RowClip]) -> list[ClipState]:
        """Build a state for each clip that has not been added."""
        new = (each for each in row_clips if (each.item.id, each.iteration) not in self._states)
        return [ClipState(row_clip, self.scorecard, self.judge) for row_clip in new]

    def add_row_clips(self, row_clips: Sequence[RowClip]) -> list[ClipState]:
        """Add clips to the record. Return the states of those that are new and need scoring."""
        states = self.new_states(row_clips)
        self._states |= {(each.row_clip.item.id, each.row_clip.iteration): each for each in states}
        return states if self.scorecard.criteria else []

    def record(self, trial: bool, planned: Sequence[RowClip] = ()) -> TaskRecord:
        """Compute the scores and the signature, as if the `planned` clips had been added too."""
        task, scorecard = self.task, self.scorecard
        position = {item_id: n for n, item_id in enumerate(self._items)}
        states = [*self._states.values(), *self.new_states(planned)]
        states.sort(
            key=lambda each: (position[each.row_clip.item.id], each.row_clip.iteration or 0)
        )
        outcomes, timed_on = timed_alike([state.outcome() for state in states], scorecard.metrics)
        items = tuple({o.item_id: self._items[o.item_id] for o in outcomes}.values())
        models = {verdict.model for outcome in outcomes for verdict in outcome.verdicts.values()}
        used_options = {name for metric in scorecard.metrics for name in metric.options}
        signature = Signature(
            task=task.name,
            trial=trial,
            task_version=task.version,
            data=task.item_set.content_digest,
            prompt=scorecard.prompt_digest,
            judge=str(self.judge.identity) if self.judge and scorecard.uses_judge else SKIP,
            answered_by=tuple(sorted(models)),
            metric_options={k: v for k, v in scorecard.options.items() if k in used_options},
            rows=digest(sorted(item.id for item in items)),
            row_count=len(items),
            row_filter={
                name: tuple(sorted({getattr(row, name) for row in task.rows}))
                for name in task.row_filter
            },
            protocol=self.provenance.protocol,
            voices=self.provenance.voices,
            profile=self.provenance.profile,
            weights=self.provenance.weights,
            seed=self.provenance.seed,
            timed_on=timed_on,
            last_iteration=iterations_of(outcomes)[-1] if outcomes else None,
            stepeval=version("stepeval"),
        )
        return TaskRecord(
            name=task.name,
            signature=signature,
            setup=replace(task.setup, settings=self._public_settings()),
            judged=bool(scorecard.criteria),
            coverage=coverage(outcomes) if scorecard.criteria else 0,
            min_coverage=task.settings.min_coverage,
            metrics=scorecard.metrics or task.scorecard.metrics,
            headline=self._headline(),
            judged_metrics=scorecard.judged_metrics,
            scores=score_all(scorecard.metrics, items, outcomes),
            total_items=len(task.item_set.items),
            filtered_items=len(task.rows) if task.row_filter else None,
            items=items,
            outcomes=outcomes,
        )

    def _headline(self) -> tuple[str, ...]:
        """Leave out a metric for which no row has the input, such as a voice prompt."""
        rows, scorecard = self.task.item_set.items, self.task.scorecard
        unused = (c for c in scorecard.criteria if rows and all(map(c.missing_input, rows)))
        names = {metric.name for criterion in unused for metric in criterion.metrics}
        return tuple(name for name in scorecard.headline if name not in names) or scorecard.headline

    def _public_settings(self) -> dict[str, Any]:
        # A later release may have another default judge, or another default model for it.
        judge: dict[str, object] = {"judge": self.task.settings.judge}
        if isinstance(self.judge, ServiceJudge):
            judge["judge_model"] = self.task.settings.judge_model or self.judge.identity.model
        return public_settings(self.task.settings.model_copy(update=judge))


class RunTasks:
    """The states of all the tasks of a run."""

    def __init__(self, tasks: Sequence[Task], score: bool, workers: ModelWorkers | None) -> None:
        self._by_name = {task.name: TaskState(task, score) for task in tasks}
        for each in self:
            if workers and each.judge and runs_model_here(each.judge):
                each.judge = PooledJudge(each.judge, each.task.judge_settings, workers)
        self._with_rows: list[TaskState] = []

    def __iter__(self) -> Iterator[TaskState]:
        return iter(self._by_name.values())

    @property
    def have_measures(self) -> bool:
        return any(each.scorecard.measures for each in self)

    @property
    def use_local_model(self) -> bool:
        return any(each.uses_local_model for each in self)

    @property
    def have_only_remote_judges(self) -> bool:
        """Whether some task has a judge, and each such judge is a service."""
        judges = [each.judge for each in self if each.scorecard.uses_judge]
        return bool(judges) and all(judge and judge.remote for judge in judges)

    def add_rows(self, rows: Rows, shard: Shard | None) -> TaskRows:
        """Add the rows to their tasks, except those of other shards, and return them."""
        work = []
        for name, items in rows.items():
            state = self._by_name[name]
            ours = [item for n, item in enumerate(items) if not shard or shard.contains(n)]
            state.add_rows(ours)
            self._with_rows.append(state)
            work.append((state.task, ours))
        return work

    def note_provenance(self, provenance_of: Callable[[Task], Provenance]) -> None:
        for each in self._with_rows:
            each.provenance = provenance_of(each.task)

    def new_states(self, row_clips: RowClips) -> list[ClipState]:
        return [s for name in row_clips for s in self._by_name[name].new_states(row_clips[name])]

    def add_row_clips(self, row_clips: RowClips) -> list[ClipState]:
        return [s for name in row_clips for s in self._by_name[name].add_row_clips(row_clips[name])]

    def records(self, trial: bool, planned: RowClips) -> tuple[TaskRecord, ...]:
        return tuple(each.record(trial, planned.get(each.task.name, ())) for each in self)


def states_of(groups: Sequence[TaskClips]) -> tuple[list[TaskState], list[ClipState]]:
    """Return a task's state for each group of clips that exist, and the states of all the clips."""
    tasks, states = [], []
    for group in groups:
        tasks.append(task := TaskState(group.task, True, group.judge))
        task.add_rows(each.item for each in group.clips)
        states += task.add_row_clips(group.clips)
    return tasks, states
