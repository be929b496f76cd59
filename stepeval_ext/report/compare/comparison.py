"""Runs side by side: every score on their common rows, and every pair's difference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.comparability import require_comparable, unchecked
from stepeval_ext.report.pairing import CommonRows, detectable, shared_iterations
from stepeval_ext.report.results import TaskResult, results_by_task
from stepeval_ext.report.runs import Run
from stepeval_ext.stats.aggregate import Slice, slices
from stepeval_ext.stats.paired import LEVEL, PairedDifference, holm


@dataclass(frozen=True)
class Contrast:
    a: TaskResult
    b: TaskResult
    difference: PairedDifference
    """b less a."""
    p: float
    detectable: float | None
    """This and `p` allow for the other pairs of systems on the same line."""


@dataclass(frozen=True)
class Line:
    part: Slice
    scores: Mapping[TaskResult, Score]
    contrasts: Sequence[Contrast]


@dataclass(frozen=True)
class TaskComparison:
    name: str
    entries: Sequence[TaskResult]
    iteration: Iteration
    """The last that all the entries have."""
    lines: Sequence[Line]
    """Each metric's own line comes before its parts, and headline metrics first."""


@dataclass(frozen=True)
class Comparison:
    tasks: Sequence[TaskComparison]
    warnings: Sequence[str]


def compare_runs(runs: Sequence[Run]) -> Comparison:
    by_task = comparable_entries(runs)
    shared = [entries for entries in by_task.values() if len(entries) > 1]
    scored = [entries for entries in shared if not unscored(entries)]
    tasks = [_compare_task(entries) for entries in scored or shared]
    return Comparison(tasks, warnings_about(by_task))


def comparable_entries(runs: Sequence[Run]) -> dict[str, list[TaskResult]]:
    """The entries of each task, once nothing is found for which the runs must be refused."""
    by_task = results_by_task(runs)
    for run in runs:
        if all(len(by_task[task.name]) == 1 for task in run.record.tasks):
            own = [task.name for task in run.record.tasks]
            raise InputError(
                f"{run.path} shares no task with another run: it has {', '.join(own) or 'none'}, "
                f"against {', '.join(t for t in by_task if t not in own) or 'none'}. "
                "Give runs of the same task."
            )
    for entries in by_task.values():
        require_comparable(entries)
    return by_task


def unscored(entries: Sequence[TaskResult]) -> bool:
    """As under `judge=skip`, where the runs' other tasks may still have scores."""
    return not any(entry.task.judged for entry in entries)


def warnings_about(by_task: Mapping[str, Sequence[TaskResult]]) -> list[str]:
    return list(dict.fromkeys(text for entries in by_task.values() for text in _warnings(entries)))


def nothing_to_pair(a: TaskResult, b: TaskResult, iteration: Iteration) -> InputError:
    problem = f"{a.task.name}: {a.name} and {b.name} have no row in common"
    if not CommonRows(a, b).items:
        return InputError(
            f"{problem}. Rows match by id, else by speaker, label and text, else by the clip's "
            "name. Run both on the same rows."
        )
    return InputError(
        f"{problem} that both scored{'' if iteration is None else f' at iteration {iteration}'}. "
        "Run the one that lacks scores again, with a judge and without --predict_only."
    )


def contrasts(pairs: Sequence[CommonRows], part: Slice) -> list[Contrast]:
    """The paired test of each pair that has rows in the slice, corrected as one family."""
    found = [(pair.entries, each) for pair in pairs if (each := pair.difference(part))]
    corrected = holm([each.p for _, each in found])
    return [
        Contrast(a, b, each, p, detectable(each, part.metric, LEVEL / 2 / len(found)))
        for ((a, b), each), p in zip(found, corrected, strict=True)
    ]


def _compare_task(entries: Sequence[TaskResult]) -> TaskComparison:
    iterations, common = shared_iterations(entries), cache(CommonRows)
    lines = []
    for name, metric in {n: m for entry in entries for n, m in entry.metrics.items()}.items():
        having = [entry for entry in entries if name in entry.metrics]
        pairs = [common(*pair) for pair in combinations(having, 2)]
        for part in _slices(metric, [item for pair in pairs for item in pair.items], iterations):
            if tested := contrasts(pairs, part):
                scores = dict(zip(having, common(*having).scores(part), strict=False))
                lines.append(Line(part, scores, tested))
    paired = {
        (c.a, c.b)
        for line in lines
        if line.part.name == line.part.metric.name
        for c in line.contrasts
    }
    for a, b in combinations(entries, 2):
        if (a, b) not in paired:
            raise nothing_to_pair(a, b, iterations[-1])
    return TaskComparison(entries[0].task.name, entries, iterations[-1], lines)


def _slices(metric: Metric, items: Sequence[Item], iterations: list[Iteration]) -> Iterator[Slice]:
    yield from slices([metric], items, [Outcome("", n) for n in iterations])
    for label in sorted({item.label for item in items} - {""}):
        yield Slice(f"{metric.name}_label_{label}", metric, iterations[-1], label=label)


def _warnings(entries: Sequence[TaskResult]) -> Iterator[str]:
    task = entries[0].task.name
    if len(entries) == 1:
        yield f"{task} is left out, since only {entries[0].name} has it."
        return
    if unscored(entries):
        yield f"{task} is left out, since no run scored it."
        return
    for a, b in combinations(entries, 2):
        yield from unchecked(a, b)
        if a.run.path.resolve() == b.run.path.resolve():
            yield f"{a.run.path} is given twice, so a run is compared with itself."
    last, rows = shared_iterations(entries)[-1], len(CommonRows(*entries).items)
    for entry in entries:
        yield from entry.doubts()
        if not entry.low_coverage and (thin := entry.coverage_at(last)) < entry.task.min_coverage:
            yield (
                f"{task}: {entry.name} has a coverage of only {floor_percent(thin)}% at iteration "
                f"{last}, where it is compared. What was left out could hide a difference."
            )
        if entry.iterations[-1] != last:
            yield (
                f"{task}: {entry.name} goes on to iteration {entry.iterations[-1]}, but is "
                f"compared at {last}, the last that the runs share."
            )
        if rows < len(entry.task.items):
            yield (
                f"{task}: {entry.name} has {pluralize(len(entry.task.items), 'row')}, of which the "
                f"runs share {rows:,}. Scores are on the shared rows."
            )
        for name in entry.metrics:
            if sum(name in other.metrics for other in entries) == 1:
                yield f"{task}: {name} is left out, since only {entry.name} has it."
