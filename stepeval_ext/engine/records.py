"""From a task's hearings to its part of the run record."""

from collections.abc import Sequence
from importlib.metadata import version

from stepeval_ext.core.digests import digest
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import Signature
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all


def task_record(
    task: Task,
    hearings: Sequence[SampleState],
    card: Scorecard,
    judge: Judge | None,
    made: Provenance,
    trial: bool,
) -> TaskRecord:
    """`card` has the criteria that the run has scored, which may be none."""
    items = tuple({hearing.take.item.id: hearing.take.item for hearing in hearings}.values())
    outcomes = tuple(hearing.outcome() for hearing in hearings)
    models = {verdict.model for outcome in outcomes for verdict in outcome.verdicts.values()}
    signed = {name for metric in card.metrics for name in metric.options}
    signature = Signature(
        task=task.name,
        trial=trial,
        task_version=task.version,
        data=task.item_set.content_digest,
        prompt=card.prompt_digest,
        judge=str(judge.identity) if judge else SKIP,
        answered_by=tuple(sorted(models)),
        metric_options={name: value for name, value in card.options.items() if name in signed},
        rows=digest(sorted(item.id for item in items)),
        row_count=len(items),
        protocol=made.protocol,
        voices=made.voices,
        last_iteration=iterations_of(outcomes)[-1] if outcomes else None,
        stepeval=version("stepeval"),
    )
    return TaskRecord(
        name=task.name,
        signature=signature,
        judged=bool(card.criteria),
        coverage=coverage(outcomes) if card.criteria else 0,
        min_coverage=task.settings.min_coverage,
        metrics=card.metrics or task.scorecard.metrics,
        headline=card.headline,
        scores=score_all(card.metrics, items, outcomes) if outcomes else {},
        total_items=len(task.item_set.items),
        items=items,
        outcomes=outcomes,
    )
