"""The three things that a gate checks, each with a sentence that says what it found."""

from dataclasses import dataclass
from typing import Literal

from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report import pairing
from stepeval_ext.report.compare.tables import at_iteration, figure, interval, p_value
from stepeval_ext.report.pairing import CommonRows
from stepeval_ext.report.results import TaskResult
from stepeval_ext.stats.aggregate import COVERAGE, Slice
from stepeval_ext.stats.paired import POWER, PairedDifference

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """Its fields are the keys of a check in the JSON."""

    task: str
    metric: str
    check: Literal["drop", "floor", "coverage", "baseline_coverage"]
    status: Status
    message: str
    value: float | None = None
    """What is held against `limit`: the drop, the score or the coverage."""
    limit: float | None = None
    p: float | None = None
    detectable: float | None = None

    @property
    def name(self) -> str:
        return self.check if self.metric == COVERAGE else f"{self.metric} {self.check}"


@dataclass(frozen=True)
class DropTest:
    rows: CommonRows
    """The baseline's, then the run's."""
    part: Slice
    difference: PairedDifference
    tolerated: float

    @property
    def worse(self) -> int:
        """The sign of a difference for the worse."""
        return -1 if self.part.metric.higher_is_better else 1

    @property
    def p(self) -> float:
        return self.difference.p_beyond(self.worse, self.tolerated)


def drop_check(test: DropTest, p: float, level: float, tests: int) -> Check:
    """`p` is corrected for the number of `tests`, which share the `level`."""
    metric, found = test.part.metric, test.difference
    before, after = (figure(score.value, metric) for score in test.rows.scores(test.part))
    detectable = pairing.detectable(found, metric, level / tests, test.tolerated)
    failed = p <= level
    claim = f"worse by more than {test.tolerated:g}" if test.tolerated else "worse"
    missed = (
        "These rows are too few to show any drop, however large."
        if detectable is None
        else f"A drop under {figure(detectable, metric)} could have been missed; one of that size "
        f"is caught in {POWER:.0%} of runs."
    )
    message = (
        f"{'It is' if failed else 'Not shown to be'} {claim}: {before} to {after} on "
        f"{pluralize(found.rows, 'row')}{at_iteration(test.part.iteration)}, a difference of "
        f"{figure(found.value, metric, '+')}, 95% interval {interval(found, metric)}, one-sided p "
        f"{p_value(p)}.{'' if failed else f' {missed}'}"
    )
    task, drop = test.rows.entries[0].task.name, test.worse * found.value + 0.0
    status = _status(not failed)
    return Check(task, metric.name, "drop", status, message, drop, test.tolerated, p, detectable)


def floor_check(entry: TaskResult, metric: Metric, floor: float) -> Check:
    """On the run's own score: all its rows, at its last iteration."""
    place, last = (entry.task.name, metric.name), entry.iterations[-1]
    scores = CommonRows(entry).scores(Slice(metric.name, metric, last))
    if not scores:
        message = f"The run has no score{at_iteration(last)}."
        return Check(*place, "floor", "failed", message, limit=floor)
    value = scores[0].value
    passed = value >= floor if metric.higher_is_better else value <= floor
    message = (
        f"The score is {value:g}{at_iteration(last)}, and must be at "
        f"{'least' if metric.higher_is_better else 'most'} {floor:g}."
    )
    return Check(*place, "floor", _status(passed), message, value, floor)


def coverage_check(entry: TaskResult, least: float | None, of_baseline: bool) -> Check:
    least = entry.task.min_coverage if least is None else least
    passed = entry.coverage >= least
    message = (
        f"{floor_percent(entry.coverage)}% of the {'baseline' if of_baseline else 'run'}'s clips have a "
        f"verdict, and {least:g}% must.{'' if passed else ' Run it again to ask for the rest.'}"
    )
    return Check(
        entry.task.name,
        COVERAGE,
        "baseline_coverage" if of_baseline else "coverage",
        _status(passed),
        message,
        entry.coverage,
        least,
    )


def _status(passed: bool) -> Status:
    return "passed" if passed else "failed"
