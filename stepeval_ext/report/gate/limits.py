"""The gate's limits. Each applies to all headline metrics, or to a named one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.rows import finite_number
from stepeval_ext.stats.aggregate import FAILURE_RATE

GATE_LEVEL = 0.025
"""The one-sided significance level, shared over all the metrics tested."""
Limits = Mapping[tuple[str, str], float]
"""A limit for each task name and metric name."""
_Targets = list[tuple[str, Metric]]
FAILURE_METRIC = Metric(FAILURE_RATE, higher_is_better=False, low=0, high=100, failure_value=100)


def parse_max_drops(
    arguments: Sequence[str], tasks: Sequence[TaskRecord], flag: str = "--max_drop"
) -> Limits:
    limits = _parse_limits(flag, arguments, tasks)
    for (_, metric), value in limits.items():
        span = math.inf if metric.high is None else metric.high - metric.low
        if not 0 <= value < span:
            raise InputError(
                f"{flag} is {value:g} for {metric.name}. Give the size of the drop in the "
                f"metric's own units, from 0{'' if metric.high is None else f' to under {span:g}'}."
            )
    return {(task, metric.name): value for (task, metric), value in limits.items()}


def parse_margins(settings: Mapping[str, Sequence[str]], tasks: Sequence[TaskRecord]) -> Limits:
    """Return each metric's margin, given each task's setting `margin` by the task's name."""
    margins = {(task.name, m.name): m.margin for task in tasks for m in task.metrics}
    for entries in dict.fromkeys(settings.values()):
        sharing = [task for task in tasks if settings[task.name] == entries]
        margins |= parse_max_drops(entries, sharing, "margin")
    return margins


def parse_floors(arguments: Sequence[str], tasks: Sequence[TaskRecord]) -> Limits:
    with_rate = [replace(task, metrics=(*task.metrics, FAILURE_METRIC)) for task in tasks]
    limits = _parse_limits("--floor", arguments, with_rate)
    for (_, metric), value in limits.items():
        high = math.inf if metric.high is None else metric.high
        if not metric.low <= value <= high:
            raise InputError(
                f"--floor is {value:g} for {metric.name}. Give a score in its range, from "
                f"{metric.low:g}{'' if metric.high is None else f' to {high:g}'}."
            )
    return {(task, metric.name): value for (task, metric), value in limits.items()}


def _parse_limits(
    flag: str, arguments: Sequence[str], tasks: Sequence[TaskRecord]
) -> dict[tuple[str, Metric], float]:
    """Parse each `N` or `NAME=N` into a limit for each task and metric that it applies to."""
    known, typed = _targets(tasks), dict[str, float]()
    is_flag = flag.startswith("-")
    prefix = f"{flag} " if is_flag else f"{flag}="
    for_several = "repeat the flag for several" if is_flag else "put colons between several"
    for text in arguments:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if name not in known:
            raise InputError(
                f"{flag} names '{name}', which the runs lack. {suggest(name, known.keys() - {''})}"
            )
        metrics = sorted({metric.name for _, metric in known[name]})
        if len(metrics) > 1:
            raise InputError(
                f"{prefix}{text} would apply to {' and '.join(metrics)}, whose scales may differ. "
                f"Give one for each, as {prefix}{metrics[0]}={number}."
            )
        if (value := finite_number(number)) is None:
            raise InputError(
                f"{flag} has '{number}' where a number belongs. Write it as 1.5 or METRIC=1.5, and "
                f"{for_several}."
            )
        if typed.setdefault(name, value) != value:
            raise InputError(f"{flag} is given twice for {name or metrics[0]}. Keep one.")
    return {target: typed[name] for name in known if name in typed for target in known[name]}


def _targets(tasks: Sequence[TaskRecord]) -> dict[str, _Targets]:
    """Map each name that a flag accepts to its metrics. Later names are more specific, and win."""
    every = [(task, m) for task in tasks for m in task.metrics if not m.informational]
    headline = [(task, metric) for task, metric in every if metric.name in task.headline]
    named = [
        *(("", task, metric) for task, metric in headline),
        *((metric.name, task, metric) for task, metric in every),
        *((task.name, task, metric) for task, metric in headline),
        *((f"{task.name}.{metric.name}", task, metric) for task, metric in every),
    ]
    known: dict[str, _Targets] = {}
    for name, task, metric in named:
        known.setdefault(name, []).append((task.name, metric))
    return known
