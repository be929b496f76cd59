"""One task during a run: its rows and samples so far, and the record that they give."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import Signature
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.preflight import active_scorecard, check_scorecard
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.judges import make_judge
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all


class TaskState:
    def __init__(self, task: Task, score: bool) -> None:
        """If `score` is false, the task's clips are made and not scored."""
        if not score:  # nothing is tested, so every row and iteration is wanted
            task = replace(task, settings=task.settings.model_copy(update={"baseline": None}))
        self.task = task
        self.judge = make_judge(task.judge_settings)
        self.provenance = Provenance(task.protocol, "unknown")
        self.scorecard = replace(task.scorecard, criteria=())
        """The criteria that apply to the rows so far."""
        self._score = score
        self._items: dict[str, Item] = {}
        self._states: dict[tuple[str, Iteration], SampleState] = {}

    @property
    def uses_local_model(self) -> bool:
        """Whether scoring may need the GPU."""
        local_judge = self.scorecard.uses_judge and self.judge and not self.judge.remote
        return bool(local_judge or self.scorecard.measures)

    def add_rows(self, items: Iterable[Item]) -> None:
        self._items |= {item.id: item for item in items}
        if self._score and self._items:
            check_scorecard(self.task, list(self._items.values()))
            self.scorecard = active_scorecard(self.task, list(self._items.values()))

    def new_states(self, samples: Sequence[Sample]) -> list[SampleState]:
        """Build a state for each sample that has not been added."""
        new = (each for each in samples if (each.item.id, each.iteration) not in self._states)
        return [SampleState(sample, self.scorecard, self.judge) for sample in new]

    def add_samples(self, samples: Sequence[Sample]) -> list[SampleState]:
        """Add samples to the record. Return the states of those that are new and need scoring."""
        states = self.new_states(samples)
        self._states |= {(each.sample.item.id, each.sample.iteration): each for each in states}
        return states if self.scorecard.criteria else []

    def record(self, trial: bool, planned: Sequence[Sample] = ()) -> TaskRecord:
        """Compute the scores and the signature, as if the `planned` samples had been added too."""
        task, scorecard = self.task, self.scorecard
        position = {item_id: n for n, item_id in enumerate(self._items)}
        states = [*self._states.values(), *self.new_states(planned)]
        states.sort(key=lambda each: (position[each.sample.item.id], each.sample.iteration or 0))
        outcomes = tuple(state.outcome() for state in states)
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
            last_iteration=iterations_of(outcomes)[-1] if outcomes else None,
            stepeval=version("stepeval"),
        )
        return TaskRecord(
            name=task.name,
            signature=signature,
            judged=bool(scorecard.criteria),
            coverage=coverage(outcomes) if scorecard.criteria else 0,
            min_coverage=task.settings.min_coverage,
            metrics=scorecard.metrics or task.scorecard.metrics,
            headline=scorecard.headline,
            judged_metrics=scorecard.judged_metrics,
            scores=score_all(scorecard.metrics, items, outcomes),
            total_items=len(task.item_set.items),
            filtered_items=len(task.rows) if task.row_filter else None,
            items=items,
            outcomes=outcomes,
        )
