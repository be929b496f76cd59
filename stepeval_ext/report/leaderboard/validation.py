"""Checks a task's record against itself, to find one that was edited or damaged."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.io.rows import finite_number
from stepeval_ext.report.tables import clip_name
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all

_TOLERANCE = 1e-6
_MAX_VALUE = 1e100  # the square of a value must not overflow
_LONGEST_RATING_SCALE = 10


def find_inconsistencies(record: RunRecord, task: TaskRecord, rows_hash: str) -> list[str]:
    """Return a sentence for each way in which a task's record disagrees with itself.

    `rows_hash` is the hash of its rows. For a whole task it must be the signature's `data`.
    """
    problems = [*_check_rows(task, rows_hash), *_check_summary(record, task)]
    # Each later check relies on the ones before it.
    return problems or [*_check_clips(task)] or [*_check_verdicts(task)] or [*_check_scores(task)]


def verdict_metrics(task: TaskRecord) -> list[Metric]:
    """Return the metrics for which the judge names a row's label, or gives the value itself."""
    labels = {item.id: item.label for item in task.items}
    asked = [each for each in task.outcomes if len(each.verdicts) == 1 and labels[each.item_id]]
    said = [(each, verdict.value) for each in asked for verdict in each.verdicts.values()]
    names_labels = any(verdict == labels[each.item_id] for each, verdict in said)

    def follows_verdict(metric: Metric) -> bool:
        pairs = [(verdict, x.values[metric.name]) for x, verdict in said if metric.name in x.values]
        return bool(pairs) and (names_labels or _are_ratings(pairs, metric))

    return [
        metric
        for metric in task.metrics
        # A metric with options depends on a measure too.
        if metric.name in task.judged_metrics and not metric.options
        if follows_verdict(metric)
    ]


def _are_ratings(pairs: Collection[tuple[str, float]], metric: Metric) -> bool:
    """Return whether verdicts, each with its value, are points on the metric's own scale.

    The values may have been edited, so they need not all equal their verdicts.
    """
    high = math.inf if metric.high is None else metric.high
    numbers = [(finite_number(verdict), value) for verdict, value in pairs]
    if not all(number is not None and metric.low <= number <= high for number, _ in numbers):
        return False
    # In a share or a percentage, a verdict of 0 or 1 may name a choice and equal a value by chance.
    return 1 < high <= _LONGEST_RATING_SCALE or any(n == value > 1 for n, value in numbers)


def _check_rows(task: TaskRecord, rows_hash: str) -> Iterator[str]:
    signature, rows = task.signature, len(task.items)
    if signature.row_count != rows:
        yield f"It has {pluralize(rows, 'row')}, and its signature says {signature.row_count:,}."
    elif signature.rows != digest(sorted(item.id for item in task.items)):
        yield "Its rows' ids do not give the row hash of its signature."
    elif task.total_items < rows:
        yield f"It has {pluralize(rows, 'row')}, of a task that it says has {task.total_items:,}."
    elif task.total_items == rows and rows_hash != signature.data:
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
    for metric in task.metrics:
        if not all(abs(x or 0) <= _MAX_VALUE for x in (metric.low, metric.high)):
            yield f"The range of {metric.name} is not given in numbers."
    declared = {metric.name for metric in task.metrics}
    for name in sorted({name for outcome in task.outcomes for name in outcome.values} - declared):
        yield f"Its clips have values of {name}, a metric that it does not define."


def _check_clips(task: TaskRecord) -> Iterator[str]:
    metrics = {metric.name: metric for metric in task.metrics}
    inputs = {item.id: _available_inputs(item) for item in task.items}
    # A failed clip needs the metrics that every successful clip with the same inputs has.
    required: dict[Hashable, set[str]] = {}
    for kind, *found in {(inputs[o.item_id], *o.values) for o in task.outcomes if not o.failure}:
        required.setdefault(kind, set(metrics)).intersection_update(found)
    clips_by_problem: defaultdict[str, list[str]] = defaultdict(list)
    for outcome in task.outcomes:
        problem = _check_values(outcome, metrics, required.get(inputs[outcome.item_id], ()))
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
            is_required = name in required and not metric.is_of_judge
            if value != metric.failure_value and (value is not None or is_required):
                return f"A clip that the system failed to make lacks the failure value of {name}"
        elif value is not None:
            high = _MAX_VALUE if metric.high is None else metric.high
            if not metric.low - _TOLERANCE <= value <= high + _TOLERANCE:
                return f"A value is outside the range of {name}"
    return None


def _check_verdicts(task: TaskRecord) -> Iterator[str]:
    """Check that rows which ask the same get one verdict for a reply, and one value for that."""
    asks = {item.id: (item.lang, item.label, *item.details.values()) for item in task.items}
    for metric in verdict_metrics(task):
        name = metric.name
        verdict_of: dict[Hashable, str] = {}
        value_of: dict[Hashable, float] = {}
        right_verdict: dict[Hashable, str] = {}
        for clip in (each for each in task.outcomes if name in each.values):
            value, problem = clip.values[name], ""
            if not clip.verdicts and value != metric.failure_value:
                problem = f"A clip counts for {name} without a verdict"
            elif len(clip.verdicts) == 1:
                ((question, verdict),) = clip.verdicts.items()
                asked, said = (asks[clip.item_id], question), verdict.value
                if value_of.setdefault((asked, said), value) != value:
                    problem = f"The same label and verdict have two values of {name}"
                elif value == metric.high and right_verdict.setdefault(asked, said) != said:
                    problem = f"Two verdicts count as right for one label in {name}"
                elif verdict.reply and verdict_of.setdefault((asked, verdict.reply), said) != said:
                    problem = "The same reply has two verdicts"
            if problem:
                yield f"{problem}, as in {clip_name(clip)}."
                return


def _check_scores(task: TaskRecord) -> Iterator[str]:
    found = score_all(task.metrics, task.items, task.outcomes)
    for name, stated in task.scores.items():
        if name in found and not math.isclose(stated.value, found[name].value, abs_tol=_TOLERANCE):
            yield f"It states {name} as {stated.value:g}, and its clips give {found[name].value:g}."
            return
