"""Compares runs: their scores on the rows that they share, and the difference of each pair."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.comparability import require_comparable, same_clips, unchecked_warnings
from stepeval_ext.report.results import (
    CommonRows,
    TaskResult,
    final_slice,
    results_by_task,
    shared_iterations,
)
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.completeness import all_rows_failed
from stepeval_ext.stats.paired import ALPHA, PairedDifference, holm_adjust


@dataclass(frozen=True)
class PairTest:
    a: TaskResult
    b: TaskResult
    difference: PairedDifference
    """b minus a."""
    p: float
    detectable: float | None
    """This and `p` are corrected for the other pairs that are tested on the same slice."""


@dataclass(frozen=True)
class SliceComparison:
    part: Slice
    scores: Mapping[TaskResult, Score]
    tests: Sequence[PairTest]


@dataclass(frozen=True)
class TaskComparison:
    name: str
    results: Sequence[TaskResult]
    slices: Sequence[SliceComparison]
    """Headline metrics come first, and each metric's overall slice comes before its other ones."""


def compare_tasks(by_task: Mapping[str, Sequence[TaskResult]]) -> list[TaskComparison]:
    shared = [results for results in by_task.values() if len(results) > 1]
    scored = [results for results in shared if not is_unscored(results)]
    for result in (result for results in scored for result in results):
        if problem := all_rows_failed(result.task.outcomes):
            raise InputError(
                f"{result.name} on {result.task.name}: {problem} Fix it, and run it again."
            )
    return [_compare_task(results) for results in scored or shared]


def comparable_results(runs: Sequence[StoredRun]) -> dict[str, list[TaskResult]]:
    """Return the results of each task, or raise an InputError if the runs cannot be compared."""
    by_task = results_by_task(runs)
    for run in runs:
        if all(len(by_task[task.name]) == 1 for task in run.record.tasks):
            own = [task.name for task in run.record.tasks]
            raise InputError(
                f"{run.path} shares no task with another run: it has {', '.join(own) or 'none'}, "
                f"against {', '.join(t for t in by_task if t not in own) or 'none'}. "
                "Give runs of the same task."
            )
    for results in by_task.values():
        require_comparable(results)
    return by_task


def is_unscored(results: Sequence[TaskResult]) -> bool:
    """Return whether no run scored the task, as can happen under `judge=skip`."""
    return not any(result.task.judged for result in results)


def all_warnings(by_task: Mapping[str, Sequence[TaskResult]]) -> list[str]:
    warnings = (text for results in by_task.values() for text in _task_warnings(results))
    return list(dict.fromkeys(warnings))


def no_common_rows_error(a: TaskResult, b: TaskResult) -> InputError:
    problem = f"{a.task.name}: {a.name} and {b.name} have no row in common"
    if not CommonRows(a, b).items:
        return InputError(
            f"{problem}. Rows match by id, else by speaker, label and text, else by the clip's "
            "name. Run both on the same rows."
        )
    return InputError(
        f"{problem} that both scored at their last iteration. "
        "Run the one that lacks scores again, with a judge and without --predict_only."
    )


def pair_tests(pairs: Iterable[CommonRows], part: Slice) -> list[PairTest]:
    """Test each pair that has rows in the slice, with Holm's correction over those pairs."""
    tested = [(pair.results, difference) for pair in pairs if (difference := pair.difference(part))]
    corrected = holm_adjust([difference.p for _, difference in tested])
    level = ALPHA / 2 / max(len(tested), 1)
    return [
        PairTest(a, b, difference, p, detectable_size(difference, part.metric, level))
        for ((a, b), difference), p in zip(tested, corrected, strict=True)
    ]


def significant_wins(
    pairs: Iterable[CommonRows], part: Slice
) -> set[tuple[TaskResult, TaskResult]]:
    """Return the better and the worse result of each pair that `pair_tests` tells apart."""
    sign = 1 if part.metric.higher_is_better else -1
    return {
        (test.b, test.a) if sign * test.difference.value > 0 else (test.a, test.b)
        for test in pair_tests(pairs, part)
        if test.p <= ALPHA
    }


def detectable_size(
    difference: PairedDifference, metric: Metric, level: float, margin: float = 0
) -> float | None:
    """Return the true difference that a one-sided test would detect, at most the metric's range.

    Args:
        difference: The observed difference, which gives the standard error.
        metric: The metric that was compared.
        level: The significance level of the test.
        margin: The difference that the test tolerates.
    """
    if (size := difference.detectable(level)) is None:
        return None
    return margin + size if metric.high is None else min(margin + size, metric.high - metric.low)


def _compare_task(results: Sequence[TaskResult]) -> TaskComparison:
    common_rows = cache(CommonRows)
    compared, paired = [], set[tuple[TaskResult, TaskResult]]()
    for name, metric in {n: m for result in results for n, m in result.metrics.items()}.items():
        with_metric = [result for result in results if name in result.metrics]
        pairs = [common_rows(*pair) for pair in combinations(with_metric, 2)]
        items = [item for pair in pairs for item in pair.items]
        for part in _compared_slices(metric, items, results):
            if tests := pair_tests(pairs, part):
                scores = zip(with_metric, common_rows(*with_metric).scores(part), strict=False)
                compared.append(SliceComparison(part, dict(scores), tests))
                if part.name == name:
                    paired.update((test.a, test.b) for test in tests)
    for a, b in combinations(results, 2):
        if (a, b) not in paired:
            raise no_common_rows_error(a, b)
    return TaskComparison(results[0].task.name, results, compared)


def _compared_slices(
    metric: Metric, items: Sequence[Item], results: Sequence[TaskResult]
) -> Iterator[Slice]:
    yield (final := final_slice(metric, results))
    for n in shared_iterations(results):
        if n is not None:
            yield Slice(f"{metric.name}_iter{n}", metric, n)
    for lang in sorted({item.lang for item in items} - {""}):
        yield replace(final, name=f"{metric.name}_{lang}", lang=lang)
    for label in sorted({item.label for item in items} - {""}):
        yield replace(final, name=f"{metric.name}_label_{label}", label=label)


def _task_warnings(results: Sequence[TaskResult]) -> Iterator[str]:
    task = results[0].task.name
    if len(results) == 1:
        yield f"{task} is left out, since only {results[0].name} has it."
        return
    if is_unscored(results):
        yield f"{task} is left out, since no run scored it."
        return
    for a, b in combinations(results, 2):
        yield from unchecked_warnings(a, b)
        if a.run.path.resolve() == b.run.path.resolve():
            yield f"{a.run.path} is given twice, so a run is compared with itself."
        elif same := same_clips(a, b):
            yield f"{task}: {same}"
    rows = len(CommonRows(*results).items)
    for result in results:
        yield from result.warnings()
        if rows < len(result.task.items):
            yield (
                f"{task}: {result.name} has {pluralize(len(result.task.items), 'row')}, of which "
                f"the runs share {rows:,}. Scores are on the shared rows."
            )
        for name in result.metrics:
            if sum(name in other.metrics for other in results) == 1:
                yield f"{task}: {name} is left out, since only {result.name} has it."
