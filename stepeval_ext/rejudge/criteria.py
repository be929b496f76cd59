"""The criteria of a task that is judged again. Those that need no judge keep their values."""

from dataclasses import replace

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext, repeated
from stepeval_ext.core.tasks import Task
from stepeval_ext.harness.recorded import REMEDY


def for_rejudging(task: Task, old: TaskRecord, again: str | None) -> Task:
    """With `again`, the questions get new answers, which are stored under that name."""
    signed, criteria = old.signature.metric_options, []
    for criterion in task.scorecard.criteria:
        if _is_recorded(criterion, old):
            criteria.append(_recorded(criterion, old))
            continue
        for key in (key for metric in criterion.metrics for key in metric.options):
            before, now = signed.get(key, "none"), task.scorecard.options.get(key, "none")
            if before != now:
                raise InputError(
                    f"{old.name} cannot be scored as it was: the run had {key}={before}, and "
                    f"these settings give {now}. {REMEDY}"
                )
        criteria.append(repeated(criterion, int(digest(again)[:12], 16)) if again else criterion)
    if not any(criterion.uses_judge for criterion in criteria):
        raise InputError(f"skip_metrics leaves {old.name} no metric that has a judge. Skip fewer.")
    return replace(task, scorecard=replace(task.scorecard, criteria=(*criteria,), options=signed))


def _is_recorded(criterion: Criterion, old: TaskRecord) -> bool:
    """Whether the criterion needs no judge, and the run failed to measure no clip for it."""
    if criterion.uses_judge or any(each.timed for each in criterion.metrics):  # clips keep times
        return False
    # If it applies to no row, it lacks a setting that the run had, so any row may have had it.
    rows = [item for item in old.items if not criterion.missing_input(item)] or old.items
    ids = {item.id for item in rows}
    failed = (o for o in old.outcomes if o.clip and o.failure and o.item_id in ids)
    return all(_has_values(outcome, criterion) for outcome in failed)


def _has_values(outcome: Outcome, criterion: Criterion) -> bool:
    return any(metric.name in outcome.values for metric in criterion.metrics)


def _recorded(criterion: Criterion, old: TaskRecord) -> Criterion:
    """Return a criterion that gives the record's values, and so needs no model."""
    names = {metric.name for metric in criterion.metrics}
    values = {(o.item_id, o.clip.path): o.values for o in old.outcomes if o.clip}
    scored = {o.item_id for o in old.outcomes if _has_values(o, criterion)}

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        return {name: values[item.id, clip.path].get(name) for name in names}

    return Criterion(
        tuple(metric for metric in old.metrics if metric.name in names),
        score,
        missing_input=lambda item: None if item.id in scored else "a recorded value",
    )
