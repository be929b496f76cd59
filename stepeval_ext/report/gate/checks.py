"""Decides whether a run passes: no significant drop, every floor met, and enough coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import Decision, TaskRecord
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.compare import comparison
from stepeval_ext.report.gate.early_stop import values_digest
from stepeval_ext.report.gate.limits import GATE_LEVEL, Limits
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.results import CommonRows, TaskResult, shared_iterations
from stepeval_ext.report.runs import Run
from stepeval_ext.report.tables import failure_percent, interval_cell, number_cell, p_cell
from stepeval_ext.stats.aggregate import COVERAGE, FAILURE_RATE, Slice, lowest_coverage, score_rows
from stepeval_ext.stats.completeness import all_rows_failed, at_iteration
from stepeval_ext.stats.paired import POWER, PairedDifference, holm_adjust

CheckKind = Literal["drop", "floor", "coverage", "baseline_coverage"]
Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class GateRules:
    max_drops: Limits = field(default_factory=dict)
    floors: Limits = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """The result of one check. Its fields are the keys of a check in the JSON output."""

    task: str
    metric: str
    check: CheckKind
    status: Status
    message: str
    value: float | None = None
    """The drop, the score or the coverage that is compared with `limit`."""
    limit: float | None = None
    p: float | None = None
    detectable: float | None = None

    @property
    def name(self) -> str:
        return self.check if self.metric == COVERAGE else f"{self.metric} {self.check}"


@dataclass(frozen=True)
class GateResult:
    run: str
    baseline: str
    results: Sequence[TaskResult]
    checks: Sequence[Check]
    warnings: Sequence[str]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status == "failed"]


@dataclass(frozen=True)
class _DropTest:
    rows: CommonRows
    """The baseline comes first, then the run."""
    part: Slice
    difference: PairedDifference
    max_drop: float

    @property
    def worse_sign(self) -> int:
        return -1 if self.part.metric.higher_is_better else 1

    @property
    def p(self) -> float:
        return self.difference.one_sided_p(self.worse_sign, self.max_drop)

    @property
    def task(self) -> TaskRecord:
        return self.rows.results[-1].task

    @property
    def drop(self) -> float:
        return self.worse_sign * self.difference.value + 0.0  # adding 0.0 turns -0.0 into 0.0

    @cached_property
    def decision(self) -> Decision | None:
        """What the run decided about this metric, if that was against this baseline."""
        ours = (each for each in self.task.decisions if each.metric == self.part.name)
        return next(
            (d for d in ours if d.values == values_digest(self.rows, self.part.metric)), None
        )

    def __str__(self) -> str:
        metric, difference = self.part.metric, self.difference
        before, after = (number_cell(score.value, metric) for score in self.rows.scores(self.part))
        return (
            f"{before} to {after} on {pluralize(difference.rows, 'row')}"
            f"{at_iteration(self.part.iteration)}, a difference of "
            f"{number_cell(difference.value, metric, '+')}"
        )


def run_gate(run: Run, baseline: Run, rules: GateRules) -> GateResult:
    """Check `run` against `baseline`. Raise an InputError if nothing can be tested."""
    by_task = comparison.comparable_results([baseline, run])
    tests: list[_DropTest] = []
    checks: list[Check] = []
    for task, results in by_task.items():
        if results[-1].run is not run:  # only the baseline has this task
            checks += [_skipped(task, metric) for metric in results[0].task.headline]
            continue
        for result in results:
            if mixed := dict(result.caveats()).get("mixed"):
                raise InputError(
                    f"{task}: {result.name} is mixed, so it cannot be gated. {mixed} "
                    "Judge it again with one model, by `stepeval rejudge`."
                )
        if len(results) > 1 and results[0].task.signature.stopped_early:
            raise InputError(
                f"{task}: the baseline {results[0].name} stopped early, so its score depends on "
                "when it stopped. Run it again without baseline=. Its clips and verdicts are "
                "reused."
            )
        coverages = [
            _coverage_check(each, is_baseline=each is not results[-1]) for each in reversed(results)
        ]
        gated = {metric for name, metric in rules.max_drops if name == task}
        gated.update(*(each.task.headline for each in results))
        incomplete = any(check.status == "failed" for check in coverages)
        task_tests = [t for t in _drop_tests(results, rules, incomplete) if t.part.name in gated]
        tests += task_tests
        untested = gated - {test.part.name for test in task_tests}
        checks += [_skipped(task, metric) for metric in sorted(untested)]
        checks += [*_floor_checks(results[-1], rules.floors), *coverages]
    _require_decisions(tests)
    corrected = zip(tests, holm_adjust([test.p for test in tests]), strict=True)
    drops = [
        _decided_check(test, test.decision, run)
        if test.decision
        else _drop_check(test, p, len(tests))
        for test, p in corrected
    ]
    baseline_name, run_name = distinct_names([baseline, run])
    every = [result for results in by_task.values() for result in results]
    warnings = comparison.all_warnings(by_task)
    gate = GateResult(run_name, baseline_name, every, drops + checks, warnings)
    if not drops and not gate.failures:
        raise InputError(
            "No headline metric has a score in both runs, so nothing was tested. Run both with a "
            "judge, or name a metric that they have, as --max_drop METRIC=0."
        )
    return gate


def _drop_tests(
    results: Sequence[TaskResult], rules: GateRules, incomplete: bool
) -> list[_DropTest]:
    """Return a test for each metric that both runs scored on some row."""
    if len(results) == 1 or comparison.is_unscored(results):
        return []
    (baseline, run), rows, last = results, CommonRows(*results), shared_iterations(results)[-1]
    parts = [Slice(name, metric, last) for name, metric in run.metrics.items()]
    tests = [
        _DropTest(rows, part, difference, rules.max_drops.get((run.task.name, part.name), 0))
        for part in parts
        if (difference := rows.difference(part))
    ]
    # If an incomplete run explains the lack of scores, the gate fails. That is not bad input.
    if not tests and not (incomplete and rows.items):
        raise comparison.no_common_rows_error(baseline, run, last)
    return tests


def _drop_check(test: _DropTest, p: float, test_count: int) -> Check:
    """Describe a test whose `p` was corrected for `test_count` tests."""
    metric, difference = test.part.metric, test.difference
    detectable = comparison.detectable_size(
        difference, metric, GATE_LEVEL / test_count, test.max_drop
    )
    failed = p <= GATE_LEVEL
    claim = f"worse by more than {test.max_drop:g}" if test.max_drop else "worse"
    missed = (
        "These rows are too few to show any drop, however large."
        if detectable is None
        else f"A drop under {number_cell(detectable, metric)} could have been missed; one of that "
        f"size is caught in {POWER:.0%} of runs."
    )
    message = (
        f"{'It is' if failed else 'Not shown to be'} {claim}: {test}, 95% interval "
        f"{interval_cell(difference, metric)}, one-sided p {p_cell(p)}."
        f"{'' if failed else f' {missed}'}"
    )
    task, status = test.task.name, _status(not failed)
    return Check(
        task, metric.name, "drop", status, message, test.drop, test.max_drop, p, detectable
    )


def _require_decisions(tests: Sequence[_DropTest]) -> None:
    """Raise if a run chose its rows by a test other than this one, which would make it invalid."""
    decided = {test.task.name for test in tests if test.decision}
    for test in tests:
        task, decision = test.task, test.decision
        if not task.signature.stopped_early:
            continue
        if task.name not in decided:
            raise InputError(
                f"{task.name}: the run stopped early against another baseline, or other verdicts. "
                "Run it again with this baseline as baseline=, or without one. Its clips and "
                "verdicts are reused."
            )
        if decision and decision.result == "worse" and test.p > decision.level:
            raise InputError(
                f"{task.name}: the run stopped once {decision.metric} was shown to be worse, which "
                f"is too early to test --max_drop {test.max_drop:g}. Run it again without "
                "baseline=. Its clips and verdicts are reused."
            )


def _decided_check(test: _DropTest, decision: Decision, run: Run) -> Check:
    """Report the run's own test. A second one, at the full level, would fail too many runs."""
    status, said = _status(True), f"It is {decision.finding}"
    if decision.result == "worse" and test.p <= decision.level:
        status, said = "failed", said + (f" by more than {test.max_drop:g}" * bool(test.max_drop))
    elif decision.result == "worse":
        said = f"Not shown to be worse by more than {test.max_drop:g}"
    elif decision in run.record.cut_short:
        status, said = "failed", "The run ended before it could decide, so run it again"
    elif decision.result == "undecided" and decision.rows < decision.planned_rows:
        status, said = "skipped", "Not decided, since the run stopped when another test failed"
    message = (
        f"{said}: {test}. The run's own test ended after {decision.rows:,} of "
        f"{pluralize(decision.planned_rows, 'row')}."
    )
    return Check(test.task.name, decision.metric, "drop", status, message, test.drop, test.max_drop)


def _floor_checks(result: TaskResult, floors: Limits) -> Iterator[Check]:
    """Check the run's own scores, on all its rows at its last iteration."""
    task, last = result.task.name, result.iterations[-1]
    for metric in result.task.metrics:
        if (floor := floors.get((task, metric.name))) is None:
            continue
        value, passed, message = None, False, f"The run has no score{at_iteration(last)}."
        if score := result.score(Slice(metric.name, metric, last)):
            value, left_out = _worst_case(result, metric, last)
            passed = value >= floor if metric.higher_is_better else value <= floor
            found = f"{score.value:g}{at_iteration(last)}"
            if left_out:
                found += (
                    f", or {value:g} with its {pluralize(left_out, 'left-out row')} at the worst"
                )
            bound = "at least" if metric.higher_is_better else "at most"
            message = f"The score is {found}, and must be {bound} {floor:g}."
        yield Check(task, metric.name, "floor", _status(passed), message, value, floor)
    if (ceiling := floors.get((task, FAILURE_RATE))) is not None:
        rate = result.task.failure_rate
        message = f"The system failed on {rate:g}% of the clips, and may on at most {ceiling:g}%."
        yield Check(task, FAILURE_RATE, "floor", _status(rate <= ceiling), message, rate, ceiling)


def _worst_case(result: TaskResult, metric: Metric, iteration: Iteration) -> tuple[float, int]:
    """Return the score if each left-out row had the worst value, and the number of such rows."""
    values = result.values[metric.name, iteration]
    highest = max(metric.failure_value, *values.values()) if metric.high is None else metric.high
    worst = metric.low if metric.higher_is_better else highest
    # A covered row with no value is one that the metric does not apply to.
    covered = {o.item_id for o in result.task.outcomes if o.iteration == iteration and o.covered}
    items = [item for item in result.task.items if item.id in values or item.id not in covered]
    score = score_rows(metric, items, [values.get(item.id, worst) for item in items])
    return score.value, len(items) - len(values)


def _coverage_check(result: TaskResult, is_baseline: bool) -> Check:
    """Check that each iteration has enough verdicts, and that some row succeeded."""
    task, (percent, iteration) = result.task, lowest_coverage(result.task.outcomes)
    passed = percent >= task.min_coverage
    message = (
        f"{floor_percent(percent)}% of the {'baseline' if is_baseline else 'run'}'s clips"
        f"{at_iteration(iteration)} are covered, and {task.min_coverage:g}% of each iteration must "
        f"be. Its failure_rate is {failure_percent(task.failure_rate)}%."
    )
    if not passed:
        message += " Run it again to ask for the rest."
    elif problem := all_rows_failed(task.outcomes):
        passed, message = False, f"{message} {problem}"
    kind: CheckKind = "baseline_coverage" if is_baseline else "coverage"
    return Check(task.name, COVERAGE, kind, _status(passed), message, percent, task.min_coverage)


def _skipped(task: str, metric: str) -> Check:
    message = "Not tested, since no row has a score in both the run and the baseline."
    return Check(task, metric, "drop", "skipped", message)


def _status(passed: bool) -> Status:
    return "passed" if passed else "failed"
