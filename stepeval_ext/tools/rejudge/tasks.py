"""Builds a recorded task again, so that it is scored as before but for the judge."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, ItemSet
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext
from stepeval_ext.core.settings import ROW_FILTERS, SettingsSource, is_setting
from stepeval_ext.core.tasks import Task
from stepeval_ext.io.console import format_list, only_warnings
from stepeval_ext.io.hashes import file_sha256
from stepeval_ext.tools.rejudge.options import Options

_REMEDY = "Give the run's own settings, with --data_dir or --metadata NAME=VALUE."


def rebuild_task(old: TaskRecord, options: Options) -> Task:
    """Return the task with the record's metrics. Those that need no judge keep their values.

    A record does not hold the run's settings. They are found from the record where that is
    possible, and the result is checked against its signature.
    """
    task = _build(old, options, {})
    signed = old.signature.metric_options
    # A model in a folder is signed by its hash, so only the user can name it.
    if found := {
        key: signed[key]
        for key in _other_options(old, task)
        if key in signed and is_setting(key) and not signed[key].startswith("local@")
    }:
        with suppress(InputError):
            task = _build(old, options, found)
    for difference in _differences(old, task):
        raise InputError(f"{old.name} cannot be scored as it was: {difference}")
    criteria = [
        _recorded(criterion, old) if _is_recorded(criterion, old) else options.criterion(criterion)
        for criterion in _criteria(old, task)
    ]
    if not any(criterion.uses_judge for criterion in criteria):
        raise InputError(f"skip_metrics leaves {old.name} no metric that has a judge. Skip fewer.")
    scorecard = replace(task.scorecard, criteria=tuple(criteria), options=signed)
    applied = dict.fromkeys([*ROW_FILTERS, "skip_metrics"], ())
    return replace(task, scorecard=scorecard, settings=task.settings.model_copy(update=applied))


def _build(old: TaskRecord, options: Options, found: Mapping[str, object]) -> Task:
    definition = options.find_task(old.name)
    # `measures` only offers more metrics. Those that the record lacks are left out afterwards.
    from_record = SettingsSource("the run's signature", {"measures": True, **found})
    settings = options.settings(old.signature, from_record, definition.own_settings)
    # A scorecard may depend on all the task's rows. A whole run has them, so it needs no manifest
    # unless their recordings have moved.
    own_rows = ItemSet(old.items, ())
    recordings = {clip for item in old.items for clip in item.inputs.values()}
    whole = own_rows.content_digest == old.signature.data and all(
        file_sha256(clip.path, settings.cache_dir) == clip.sha256 for clip in recordings
    )
    with only_warnings():
        return definition.build(
            settings, old.signature.trial, (lambda _: own_rows) if whole else None
        )


def _criteria(old: TaskRecord, task: Task) -> Iterator[Criterion]:
    """Yield the task's criteria, with only the metrics that the record has."""
    names = {metric.name for metric in old.metrics}.difference(task.settings.skip_metrics)
    for criterion in task.scorecard.criteria:
        if metrics := tuple(metric for metric in criterion.metrics if metric.name in names):
            yield replace(criterion, metrics=metrics)


def _is_recorded(criterion: Criterion, old: TaskRecord) -> bool:
    """Whether the criterion needs no judge, and the run failed to measure no clip for it."""
    if criterion.uses_judge:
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


def _other_options(old: TaskRecord, task: Task) -> list[str]:
    """Return the options that are not the record's, of the metrics that are computed again."""
    computed = (each for each in _criteria(old, task) if not _is_recorded(each, old))
    keys = {key for criterion in computed for metric in criterion.metrics for key in metric.options}
    signed, now = old.signature.metric_options, task.scorecard.options
    return sorted(key for key in keys if signed.get(key) != now.get(key))


def _differences(old: TaskRecord, task: Task) -> Iterator[str]:
    signature, scorecard = old.signature, task.scorecard
    if task.version != signature.task_version:
        yield (
            f"the run had version {signature.task_version} of the task, and this is version "
            f"{task.version}. Run lm_eval again with the new judge."
        )
    rows = {item.id: item.content() for item in task.item_set.items}
    if task.item_set.content_digest != signature.data or any(
        rows.get(item.id) != item.content() for item in old.items
    ):
        yield f"the run had other rows. {_REMEDY}"
    if scorecard.prompt_digest != signature.prompt:
        yield f"the run had another prompt. {_REMEDY}"
    known = {metric.name for metric in scorecard.metrics}.union(task.settings.skip_metrics)
    if lacking := [metric.name for metric in old.metrics if metric.name not in known]:
        yield f"these settings do not give {format_list(lacking)}. {_REMEDY}"
    for key in _other_options(old, task):
        before, now = (
            each.get(key, "none") for each in (signature.metric_options, scorecard.options)
        )
        yield f"the run had {key}={before}, and these settings give {now}. {_REMEDY}"
