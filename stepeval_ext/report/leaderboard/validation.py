"""Checks a task's record against itself, to find one that was edited or damaged."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Metric, Outcome, Verdict
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.core.scorecards import Criterion
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.report.tables import clip_name
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all

_TOLERANCE = 1e-6
_MAX_VALUE = 1e100  # the square of a value must not overflow
_LACKS_FAILURE_VALUE = "A clip that the system failed to make lacks the failure value of"
# A criterion only puts the clip into its question, and a replay sends no question.
_NO_CLIP = Clip(Path(), sha256="", seconds=0, size=0)


def find_inconsistencies(
    record: RunRecord, task: TaskRecord, rows_hash: str, criteria: Sequence[Criterion]
) -> list[str]:
    """Return a sentence for each way in which a task's record disagrees with itself.

    Args:
        record: The run that holds the task.
        task: The task to check.
        rows_hash: The hash of its rows. For a whole, unchanged task it is the signature's `data`.
        criteria: The criteria that may have scored it, which all give the same one metric. Each
            clip must agree with one of them. If empty, the clips' values are not recomputed.
    """
    # The data hash of a suite with no known criteria may cover more than its record holds.
    problems = [*_check_rows(task, rows_hash, bool(criteria)), *_check_summary(record, task)]
    # The run may have left the metric out, with `judge=skip` or `skip_metrics`.
    if criteria and criteria[0].metrics[0].name not in {metric.name for metric in task.metrics}:
        criteria = ()
    problems += _check_metrics(task, criteria)
    # Each later check relies on the ones before it.
    return problems or [*_check_clips(task, criteria)] or [*_check_scores(task)]


def _check_rows(task: TaskRecord, rows_hash: str, check_data_hash: bool) -> Iterator[str]:
    signature, rows = task.signature, len(task.items)
    if signature.row_count != rows:
        yield f"It has {pluralize(rows, 'row')}, and its signature says {signature.row_count:,}."
    elif signature.rows != digest(sorted(item.id for item in task.items)):
        yield "Its rows' ids do not give the row hash of its signature."
    elif task.total_items < rows:
        yield f"It has {pluralize(rows, 'row')}, of a task that it says has {task.total_items:,}."
    elif check_data_hash and task.total_items == rows and rows_hash != signature.data:
        yield "It claims all the task's rows, but they do not give the data hash of its signature."
    iterations = iterations_of(task.outcomes)
    if missing := rows * len(iterations) - len(task.outcomes):
        yield f"It lacks the outcome of {pluralize(missing, 'clip')}."
    if iterations[-1] != signature.last_iteration:
        yield "Its clips do not end at the iteration that its signature states."


def _check_summary(record: RunRecord, task: TaskRecord) -> Iterator[str]:
    signature = task.signature
    if signature.task != task.name:
        yield f"Its signature is of the task {signature.task}."
    if signature.trial != record.trial:
        yield "It says both that it is a trial and that it is not."
    models = {verdict.model for outcome in task.outcomes for verdict in outcome.verdicts.values()}
    if models != set(signature.answered_by):
        found, signed = (" and ".join(sorted(x)) or "none" for x in (models, signature.answered_by))
        yield f"Its verdicts come from {found}, and its signature says {signed}."
    covered = coverage(task.outcomes)
    if not task.judged and any(outcome.values for outcome in task.outcomes):
        yield "It says that nothing was scored, and its clips have values."
    if task.judged and not math.isclose(task.coverage, covered, abs_tol=_TOLERANCE):
        actual = floor_percent(covered)
        yield f"It states a coverage of {task.coverage:g}%, and its clips give {actual}%."


def _check_metrics(task: TaskRecord, criteria: Sequence[Criterion]) -> Iterator[str]:
    for metric in task.metrics:
        if not all(abs(x or 0) <= _MAX_VALUE for x in (metric.low, metric.high)):
            yield f"The range of {metric.name} is not given in numbers."
    declared = {metric.name for metric in task.metrics}
    for name in sorted({name for outcome in task.outcomes for name in outcome.values} - declared):
        yield f"Its clips have values of {name}, a metric that it does not define."
    if criteria and task.judged:
        (expected,) = criteria[0].metrics
        name = expected.name
        if [replace(m, options=()) for m in task.metrics if m.name == name] != [expected]:
            yield f"Its definition of {name} (direction, range or averaging) is not the task's."


def _check_clips(task: TaskRecord, criteria: Sequence[Criterion]) -> Iterator[str]:
    items = {item.id: item for item in task.items}
    metrics = {metric.name: metric for metric in task.metrics}
    inputs = {item.id: _available_inputs(item) for item in task.items}
    # A failed clip needs the metrics that every successful clip with the same inputs has.
    required: dict[Hashable, set[str]] = {}
    for kind, *found in {(inputs[o.item_id], *o.values) for o in task.outcomes if not o.failure}:
        required.setdefault(kind, set(metrics)).intersection_update(found)
    clips_by_problem: defaultdict[str, list[str]] = defaultdict(list)
    for outcome in task.outcomes:
        problem = _check_values(outcome, metrics, required.get(inputs[outcome.item_id], ()))
        if criteria and not problem:
            problem = _replay(items[outcome.item_id], outcome, criteria, task.judged)
        if problem:
            clips_by_problem[problem].append(clip_name(outcome))
    for problem, names in clips_by_problem.items():
        yield f"{problem}: {format_list(names, 1)}."


def _available_inputs(item: Item) -> Hashable:
    """Summarize what a row has. A metric may need words, a voice, a detail or a recording."""
    has_words = any(map(str.isalnum, item.text))
    return has_words, bool(item.voice_audio), frozenset(item.details), frozenset(item.inputs)


def _check_values(
    outcome: Outcome, metrics: Mapping[str, Metric], required: Collection[str]
) -> str | None:
    """Check that a failed clip has the failure values, and that another's values are in range."""
    for name, metric in metrics.items():
        value = outcome.values.get(name)
        if outcome.system_failed:
            if value != metric.failure_value and (value is not None or name in required):
                return f"{_LACKS_FAILURE_VALUE} {name}"
        elif value is not None:
            high = _MAX_VALUE if metric.high is None else metric.high
            if not metric.low - _TOLERANCE <= value <= high + _TOLERANCE:
                return f"A value is outside the range of {name}"
    return None


@lru_cache(maxsize=4096)  # parsing is slow, and replies repeat
def _parse_reply(parse: Callable[[str], str | None], reply: str) -> str | None:
    return parse(reply)


class _NoVerdictError(Exception):
    """The record has no valid verdict for a criterion's request."""


class _RecordedContext:
    """A `ScoringContext` that answers from one clip's recorded verdicts."""

    def __init__(self, verdicts: Mapping[str, Verdict]) -> None:
        self._verdicts = verdicts
        self.reply_agrees: bool | None = None
        """Whether the raw replies parse to their verdicts. None if no reply could be parsed."""

    def verdict(self, request: JudgeRequest) -> Verdict:
        verdict, choices = self._verdicts.get(request.name), request.question.choices
        if verdict is None or (choices and verdict.value not in choices):
            raise _NoVerdictError
        parsed = _parse_reply(request.parse, verdict.reply)
        if parsed is not None and self.reply_agrees is not False:
            self.reply_agrees = parsed == verdict.value
        return verdict

    def measure(self, request: MeasureRequest) -> MeasureValue:
        raise NotImplementedError("A record does not hold every measured value.")


def _replay(
    item: Item, outcome: Outcome, criteria: Sequence[Criterion], judged: bool
) -> str | None:
    """Score a clip again from its recorded verdicts, and describe any disagreement."""
    name = criteria[0].metrics[0].name
    recorded = outcome.values.get(name)
    if outcome.system_failed:
        return f"{_LACKS_FAILURE_VALUE} {name}" if judged and recorded is None else None
    values, agreements = [], []
    for criterion in criteria:
        context = _RecordedContext(outcome.verdicts)
        try:
            values.append(criterion.score(item, _NO_CLIP, context)[name])
        except _NoVerdictError:
            left_out = recorded is None and (outcome.failure or not judged)
            return None if left_out else f"A clip counts for {name} without a verdict"
        agreements.append(context.reply_agrees)
        if recorded in values and True in agreements:
            return None
    if recorded not in values:
        return f"A value of {name} does not follow from its verdict"
    return "A verdict is not what its reply says" if False in agreements else None


def _check_scores(task: TaskRecord) -> Iterator[str]:
    found = score_all(task.metrics, task.items, task.outcomes)
    for name, stated in task.scores.items():
        if name in found and not math.isclose(stated.value, found[name].value, abs_tol=_TOLERANCE):
            yield f"It states {name} as {stated.value:g}, and its clips give {found[name].value:g}."
            return
