"""One system's results on one task, which is what gets compared, ranked or gated."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.runs import Run
from stepeval_ext.stats.aggregate import coverage, iterations_of


@dataclass(frozen=True, eq=False)
class TaskResult:
    """All of it comes from the outcomes. The record's own `scores` and `coverage` are not read."""

    name: str
    run: Run
    task: TaskRecord

    @cached_property
    def values(self) -> Mapping[tuple[str, Iteration], Mapping[str, float]]:
        """By a metric's name and an iteration, then by item id."""
        found: defaultdict[tuple[str, Iteration], dict[str, float]] = defaultdict(dict)
        for outcome in self.task.outcomes:
            for name, value in outcome.values.items():
                found[name, outcome.iteration][outcome.item_id] = value
        return dict(found)

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        """Those that some clip has a value of, headline metrics first."""
        valued = {name for name, _ in self.values}
        ordered = sorted(self.task.metrics, key=lambda m: m.name not in self.task.headline)
        return {metric.name: metric for metric in ordered if metric.name in valued}

    @cached_property
    def iterations(self) -> list[Iteration]:
        return iterations_of(self.task.outcomes)

    @cached_property
    def coverage(self) -> float:
        return coverage(self.task.outcomes)

    def coverage_at(self, iteration: Iteration) -> float:
        return coverage([each for each in self.task.outcomes if each.iteration == iteration])

    @property
    def low_coverage(self) -> bool:
        return self.coverage < self.task.min_coverage

    def doubts(self) -> Iterator[str]:
        """What a reader of this entry's scores must know."""
        where, signature = f"{self.name} on {self.task.name}", self.task.signature
        if signature.trial:
            yield f"{where} is a TRIAL, whose numbers rank nothing."
        if signature.mixed:
            yield f"{where} is mixed: its verdicts come from {' and '.join(signature.answered_by)}."
        if self.low_coverage:
            yield (
                f"{where} has a coverage of {floor_percent(self.coverage)}%, under its min_coverage of "
                f"{self.task.min_coverage:g}. The clips that were left out may not be typical."
            )
        yield from self.run.doubts


def results_by_task(runs: Sequence[Run]) -> dict[str, list[TaskResult]]:
    found: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for name, run in zip(distinct_names(runs), runs, strict=True):
        for task in run.record.tasks:
            found[task.name].append(TaskResult(name, run, task))
    return dict(found)


def distinct_names(runs: Sequence[Run]) -> list[str]:
    """Each run's system. Namesakes add where their paths part, or else their position."""
    names = []
    for run in runs:
        name, own = run.record.system, run.path.resolve().parts
        paths = {r.path.resolve().parts for r in runs if r.record.system == name}
        shared = sum(
            1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
        )
        names.append(f"{name} ({own[shared]})" if len(paths) > 1 else name)
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} #{n}" for n, name in enumerate(names, start=1)]
