"""Pass or fail: is a run worse than its baseline, beyond what noise explains?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stepeval_ext.core.errors import InputError
from stepeval_ext.report.compare.comparison import (
    comparable_entries,
    nothing_to_pair,
    unscored,
    warnings_about,
)
from stepeval_ext.report.gate.checks import (
    Check,
    DropTest,
    coverage_check,
    drop_check,
    floor_check,
)
from stepeval_ext.report.gate.limits import Limits
from stepeval_ext.report.pairing import CommonRows, shared_iterations
from stepeval_ext.report.results import TaskResult, distinct_names
from stepeval_ext.report.runs import Run
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.paired import holm

LEVEL = 0.025
"""One-sided, and shared over all the metrics tested."""


@dataclass(frozen=True)
class Rules:
    max_drops: Limits = field(default_factory=dict)
    floors: Limits = field(default_factory=dict)
    min_coverage: float | None = None
    """None holds each run to its own."""


@dataclass(frozen=True)
class Gate:
    run: str
    baseline: str
    checks: Sequence[Check]
    warnings: Sequence[str]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status == "failed"]


def run_gate(run: Run, baseline: Run, rules: Rules) -> Gate:
    by_task = comparable_entries([baseline, run])
    tests: list[DropTest] = []
    checks: list[Check] = []
    for entries in by_task.values():
        first, last = entries[0], entries[-1]
        if last.run is not run:
            checks += [_skipped(first, name) for name in first.task.headline]
            continue
        _refuse_mixed(entries)
        covered = [coverage_check(e, rules.min_coverage, e is not last) for e in entries[::-1]]
        tested = _tests(entries, rules, excused=any(c.status == "failed" for c in covered))
        untested = _gated(entries, rules) - {test.part.name for test in tested}
        tests += tested
        checks += [_skipped(last, name) for name in sorted(untested)]
        checks += [*_floor_checks(last, rules.floors), *covered]
    corrected = zip(tests, holm([test.p for test in tests]), strict=True)
    drops = [drop_check(test, p, LEVEL, len(tests)) for test, p in corrected]
    baseline_name, run_name = distinct_names([baseline, run])
    gate = Gate(run_name, baseline_name, drops + checks, warnings_about(by_task))
    if not drops and not gate.failures:
        raise InputError(
            "No headline metric has a score in both runs, so nothing was tested. Run both with a "
            "judge, or name a metric that they have, as --max_drop METRIC=0."
        )
    return gate


def _refuse_mixed(entries: Sequence[TaskResult]) -> None:
    for entry in entries:
        if entry.task.signature.mixed:
            raise InputError(
                f"{entry.task.name}: {entry.name} is mixed, since its verdicts come from "
                f"{' and '.join(entry.task.signature.answered_by)}, and so cannot be gated. "
                "Judge it again with one model."
            )


def _gated(entries: Sequence[TaskResult], rules: Rules) -> set[str]:
    named = {metric for task, metric in rules.max_drops if task == entries[0].task.name}
    return named.union(*(entry.task.headline for entry in entries))


def _tests(entries: Sequence[TaskResult], rules: Rules, excused: bool) -> list[DropTest]:
    """Low coverage has `excused` a lack of rows to pair: that fails, and is not bad input."""
    if len(entries) == 1 or unscored(entries):
        return []
    (baseline, run), rows, last = entries, CommonRows(*entries), shared_iterations(entries)[-1]
    parts = [Slice(name, metric, last) for name, metric in run.metrics.items()]
    found = [(part, difference) for part in parts if (difference := rows.difference(part))]
    if not found and not (excused and rows.items):
        raise nothing_to_pair(baseline, run, last)
    return [
        DropTest(rows, part, difference, rules.max_drops.get((run.task.name, part.name), 0))
        for part, difference in found
        if part.name in _gated(entries, rules)
    ]


def _floor_checks(entry: TaskResult, floors: Limits) -> Iterator[Check]:
    for metric in entry.task.metrics:
        if (floor := floors.get((entry.task.name, metric.name))) is not None:
            yield floor_check(entry, metric, floor)


def _skipped(entry: TaskResult, metric: str) -> Check:
    message = "Not tested, since no row has a score in both the run and the baseline."
    return Check(entry.task.name, metric, "drop", "skipped", message)
