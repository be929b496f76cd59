"""Checks a run's own scores against fixed limits."""

import math
from collections.abc import Iterable, Iterator

from stepeval_ext.core.outcomes import Metric, Score, failure_rate
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.gate.limits import FAILURE_METRIC, Limits
from stepeval_ext.report.gate.result import Check, Undecided, status_of
from stepeval_ext.report.results import TaskResult, final_slice
from stepeval_ext.stats.aggregate import clips_at, score_rows
from stepeval_ext.stats.completeness import at_iteration

# A run may stop at any of ten looks. A 95% interval this much wider holds at all of them together.
_WIDENING = 1.5
_RUN_ALL = "Run it again without baseline=, or leave this floor out. Its verdicts are reused."


def floor_checks(result: TaskResult, floors: Limits) -> Iterator[Check]:
    task = result.task
    metrics = {metric.name: metric for metric in (*task.metrics, FAILURE_METRIC)}
    for subject, floor in floors.items():
        if subject[0] != task.name:
            continue
        metric = metrics.get(subject[1])
        if task.rows_not_in_baseline:
            message = (
                f"The run left out {pluralize(task.rows_not_in_baseline, 'row')} that the baseline "
                f"lacks, so its own {subject[1]} is not known. {_RUN_ALL}"
            )
            yield Undecided(*subject, "floor", "skipped", message, None, floor)
        elif metric is FAILURE_METRIC:
            yield _failure_check(result, floor)
        elif metric and (score := result.score(final_slice(metric, [result]))):
            yield _score_check(result, metric, score, floor)
        else:
            message = f"The run has no score{at_iteration(result.iterations[-1])}."
            yield Check(*subject, "floor", "failed", message, None, floor)


def _score_check(result: TaskResult, metric: Metric, score: Score, floor: float) -> Check:
    worst, left_out = _worst_case(result, metric)
    found = f"{score.value:g}{at_iteration(result.iterations[-1])}"
    if left_out:
        found += f", or {worst.value:g} with its {pluralize(left_out, 'left-out row')} at the worst"
    bound = "at least" if metric.higher_is_better else "at most"
    message = f"The score is {found}, and must be {bound} {floor:g}."
    return _decide(result, metric, worst, floor, message)


def _failure_check(result: TaskResult, ceiling: float) -> Check:
    """Check the iteration with the most failures. A total could hide them."""
    task = result.task
    n = max(reversed(result.iterations), key=lambda n: failure_rate(clips_at(task.outcomes, n)))
    failed = {each.item_id for each in clips_at(task.outcomes, n) if each.system_failed}
    rate = score_rows(FAILURE_METRIC, task.items, [100 * (i.id in failed) for i in task.items])
    message = (
        f"The system failed on {rate.value:g}% of the clips{at_iteration(n)}, and may on at most "
        f"{ceiling:g}%."
    )
    # To show that a rate is under 1% takes hundreds of rows, even if none of them failed.
    if rate.value <= ceiling:
        return Check(
            task.name, FAILURE_METRIC.name, "floor", "passed", message, rate.value, ceiling
        )
    return _decide(result, FAILURE_METRIC, rate, ceiling, message)


def _decide(result: TaskResult, metric: Metric, score: Score, floor: float, message: str) -> Check:
    """A run that stopped early has only a sample of its rows, so its whole interval must agree."""
    task, ends = result.task, [score.value]
    if task.signature.stopped_early:
        ends = [
            default if end is None else score.value + _WIDENING * (end - score.value)
            for end, default in ((score.low, -math.inf), (score.high, math.inf))
        ]
    met = {end >= floor if metric.higher_is_better else end <= floor for end in ends}
    if len(met) == 1:
        status = status_of(met.pop())
        return Check(task.name, metric.name, "floor", status, message, score.value, floor)
    message += (
        f" But the run stopped early, and its {pluralize(len(task.items), 'row')} are too few to "
        f"tell on which side all the rows would be. {_RUN_ALL}"
    )
    return Undecided(task.name, metric.name, "floor", "skipped", message, score.value, floor)


def _worst_case(result: TaskResult, metric: Metric) -> tuple[Score, int]:
    """Return the score if each left-out row had the worst value, and the number of such rows."""
    last = result.iterations[-1]
    values = result.values[metric.name, last]
    worst = worst_value(metric, values.values())
    # A covered row with no value is one that the metric does not apply to.
    covered = {each.item_id for each in clips_at(result.task.outcomes, last) if each.covered}
    items = [item for item in result.task.items if item.id in values or item.id not in covered]
    score = score_rows(metric, items, [values.get(item.id, worst) for item in items])
    return score, len(items) - len(values)


def worst_value(metric: Metric, values: Iterable[float]) -> float:
    if metric.higher_is_better:
        return metric.low
    return max(metric.failure_value, *values) if metric.high is None else metric.high
