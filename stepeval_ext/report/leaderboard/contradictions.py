"""Where a task's record disagrees with itself. No run writes any of these."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item, ItemSet
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all
from stepeval_ext.suites.marking import Marking

_ROUNDING = 1e-6
_LARGEST = 1e100  # the square of a value must still be a number
_LACKS_FAILURE_VALUE = "A clip that the system failed to make lacks the failure value of"


def contradictions(record: RunRecord, task: TaskRecord, marking: Marking | None) -> list[str]:
    """Each is a sentence. A stored score is checked last, against clips that have passed."""
    marked = marking if marking and _is_marked(task, marking) else None
    found = [*_in_rows(task, marking), *_in_summary(record, task), *_in_metrics(task, marked)]
    return found or [*_in_clips(task, marked)] or [*_in_scores(task)]


def _is_marked(task: TaskRecord, marking: Marking) -> bool:
    """False where the run left that metric out, by `judge=skip` or `skip_metrics`."""
    return any(metric.name == marking.metric.name for metric in task.metrics)


def rows_digest(task: TaskRecord) -> str:
    """The signature's `data`, if the record has all of a task's rows as they were."""
    return ItemSet(task.items, ()).content_digest


def _in_rows(task: TaskRecord, marking: Marking | None) -> Iterator[str]:
    signature, rows = task.signature, len(task.items)
    if signature.row_count != rows:
        yield f"It has {pluralize(rows, 'row')}, and its signature says {signature.row_count:,}."
    elif signature.rows != digest(sorted(item.id for item in task.items)):
        yield "Its rows' ids do not give the row hash of its signature."
    elif task.total_items < rows:
        yield f"It has {pluralize(rows, 'row')}, of a task that it says has {task.total_items:,}."
    # Another suite's data hash may cover more than its record holds.
    elif marking and task.total_items == rows and rows_digest(task) != signature.data:
        yield "It claims all the task's rows, but they do not give the data hash of its signature."
    iterations = iterations_of(task.outcomes)
    if missing := rows * len(iterations) - len(task.outcomes):
        yield f"It lacks the outcome of {pluralize(missing, 'clip')}."
    if iterations[-1] != signature.last_iteration:
        yield "Its clips do not end at the iteration that its signature states."


def _in_summary(record: RunRecord, task: TaskRecord) -> Iterator[str]:
    signature = task.signature
    if signature.task != task.name:
        yield f"Its signature is of the task {signature.task}."
    if signature.trial != record.trial:
        yield "It says both that it is a trial and that it is not."
    models = {verdict.model for outcome in task.outcomes for verdict in outcome.verdicts.values()}
    if models != set(signature.answered_by):
        found, signed = (" and ".join(sorted(x)) or "none" for x in (models, signature.answered_by))
        yield f"The models behind its verdicts are {found}, and its signature says {signed}."
    covered = coverage(task.outcomes)
    if not task.judged and any(outcome.values for outcome in task.outcomes):
        yield "It says that nothing was scored, and its clips have values."
    if task.judged and not math.isclose(task.coverage, covered, abs_tol=_ROUNDING):
        yield f"It states a coverage of {task.coverage:g}%, and its clips give {floor_percent(covered)}%."


def _in_metrics(task: TaskRecord, marking: Marking | None) -> Iterator[str]:
    for metric in task.metrics:
        if not all(abs(x or 0) <= _LARGEST for x in (metric.low, metric.high)):
            yield f"The range of {metric.name} is not given in numbers."
    declared = {metric.name for metric in task.metrics}
    for name in sorted({name for outcome in task.outcomes for name in outcome.values} - declared):
        yield f"Its clips have values of {name}, a metric that it does not define."
    if marking and task.judged:
        name = marking.metric.name
        if [replace(m, options=()) for m in task.metrics if m.name == name] != [marking.metric]:
            yield f"Its definition of {name} (direction, range or averaging) is not the task's."


def _in_clips(task: TaskRecord, marking: Marking | None) -> Iterator[str]:
    items = {item.id: item for item in task.items}
    metrics = {metric.name: metric for metric in task.metrics}
    shapes = {item.id: _shape(item) for item in task.items}
    usual: dict[Hashable, set[str]] = {}
    for made in (outcome for outcome in task.outcomes if not outcome.failure):
        usual.setdefault(shapes[made.item_id], set(metrics)).intersection_update(made.values)
    clips: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in task.outcomes:
        fault = _value_fault(outcome, metrics, usual.get(shapes[outcome.item_id], set()))
        if marking and not fault:
            fault = _verdict_fault(items[outcome.item_id], outcome, marking, task.judged)
        if fault:
            clips[fault].append(outcome)
    for fault, (first, *rest) in clips.items():
        name = f"{'' if first.iteration is None else f'iter_{first.iteration}/'}{first.item_id}"
        yield f"{fault}: {name}{f' and {len(rest):,} more' if rest else ''}."


def _shape(item: Item) -> Hashable:
    """A metric may not apply to a row that lacks words, a voice, a detail or a recording."""
    words = any(map(str.isalnum, item.text))
    return words, bool(item.voice_audio), frozenset(item.details), frozenset(item.inputs)


def _value_fault(outcome: Outcome, metrics: Mapping[str, Metric], usual: set[str]) -> str | None:
    """`usual` are the metrics of every clip that did not fail, among rows of this one's shape."""
    failed = outcome.failure is not None and outcome.covered
    for name, metric in metrics.items():
        value = outcome.values.get(name)
        if failed:
            if value != metric.failure_value and (value is not None or name in usual):
                return f"{_LACKS_FAILURE_VALUE} {name}"
        elif value is not None:
            high = _LARGEST if metric.high is None else metric.high
            if not metric.low - _ROUNDING <= value <= high + _ROUNDING:
                return f"A value is outside the range of {name}"
    return None


def _verdict_fault(item: Item, outcome: Outcome, marking: Marking, judged: bool) -> str | None:
    name = marking.metric.name
    value, worth = outcome.values.get(name), marking.worth(item, outcome.verdicts)
    if outcome.failure and outcome.covered:
        lacking = judged and value is None
        return f"{_LACKS_FAILURE_VALUE} {name}" if lacking else None
    if not worth:
        excused = value is None and (outcome.failure or not judged)
        return None if excused else f"A clip counts for {name} without a verdict"
    if value not in worth:
        return f"A value of {name} is not what its verdict is worth"
    return "A verdict is not what its reply says" if marking.belied(outcome.verdicts) else None


def _in_scores(task: TaskRecord) -> Iterator[str]:
    found = score_all(task.metrics, task.items, task.outcomes)
    for name, stated in task.scores.items():
        if name in found and not math.isclose(stated.value, found[name].value, abs_tol=_ROUNDING):
            yield f"It states {name} as {stated.value:g}, and its clips give {found[name].value:g}."
            return
