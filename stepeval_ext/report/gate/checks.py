"""Decides whether a run passes: no significant drop, every floor met, and enough coverage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import Decision, TaskRecord
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.report.comparability import require_comparable
from stepeval_ext.report.compare import comparison
from stepeval_ext.report.gate.early_stop import values_digest
from stepeval_ext.report.gate.floors import floor_checks, worst_value
from stepeval_ext.report.gate.limits import GATE_LEVEL, Limits
from stepeval_ext.report.gate.result import Check, CheckKind, GateResult, Undecided, status_of
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.results import CommonRows, TaskResult, final_slice, results_by_task
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import failure_percent, interval_cell, number_cell, p_cell
from stepeval_ext.stats.aggregate import (
    COVERAGE,
    GroupedItems,
    Slice,
    lowest_coverage,
)
from stepeval_ext.stats.completeness import all_rows_failed, at_iteration, lost_rows
from stepeval_ext.stats.paired import POWER, PairedDifference, holm_adjust


@dataclass(frozen=True)
class GateRules:
    max_drops: Limits = field(default_factory=dict)
    floors: Limits = field(default_factory=dict)
    outdated: Mapping[str, str] = field(default_factory=dict)
    """Why a task's record is not of the build under test, by the task's name."""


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

    def has_enough_rows(self, level: float) -> bool:
        """Whether a run with the worst value in every row would fail at `level`."""
        if self.difference.detectable(level) is None:
            return False
        if self.drop <= self.max_drop:
            return True
        # A poor baseline has few rows to lose, however many it has.
        baseline, metric = self.rows.results[0], self.part.metric
        values = baseline.values[metric.name, baseline.iterations[-1]]
        worst = worst_value(metric, values.values())
        column = np.array([values.get(ids[0], np.nan) for ids in self.rows.ids])
        fall = GroupedItems(self.rows.items).difference(
            self.part, column, np.full(len(column), worst)
        )
        return fall is not None and 0.5**fall.discordant <= level

    def __str__(self) -> str:
        metric, difference = self.part.metric, self.difference
        before, after = (number_cell(score.value, metric) for score in self.rows.scores(self.part))
        if self.part.own_last:
            old, new = (at_iteration(each.iterations[-1]) for each in self.rows.results)
            change = f"{before}{old} to {after}{new}"
        else:
            change = f"{before} to {after}"
        return (
            f"{change} on {pluralize(difference.rows, 'row')}"
            f"{at_iteration(self.part.iteration)}, a difference of "
            f"{number_cell(difference.value, metric, '+')}"
        )


def run_gate(run: StoredRun, baseline: StoredRun, rules: GateRules) -> GateResult:
    """Check `run` against `baseline`. Raise an InputError if it neither fails nor can pass."""
    by_task = results_by_task([baseline, run])
    tests: list[_DropTest] = []
    checks: list[Check] = []
    for task, results in by_task.items():
        if reason := rules.outdated.get(task) or _lacking(results, run):
            checks += [Check(task, m, "drop", "failed", reason) for m in results[0].task.headline]
            continue
        _require_fit(results)
        coverages = [
            _coverage_check(each, is_baseline=each is not results[-1]) for each in reversed(results)
        ]
        named = {metric for name, metric in rules.max_drops if name == task}
        gated = named.union(*(each.task.headline for each in results))
        incomplete = any(check.status == "failed" for check in coverages)
        task_tests = [t for t in _drop_tests(results, rules) if t.part.name in gated]
        tests += task_tests
        for metric in sorted(gated - {test.part.name for test in task_tests}):
            checks.append(_untested(results, metric, metric in named, incomplete))
        checks += [*floor_checks(results[-1], rules.floors), *coverages]
    _require_decisions(tests)
    corrected = zip(tests, holm_adjust([test.p for test in tests]), strict=True)
    drops = [_checked(test, p, len(tests), run, rules.floors) for test, p in corrected]
    baseline_name, run_name = distinct_names([baseline, run])
    every = [result for results in by_task.values() for result in results]
    warnings = comparison.all_warnings(by_task)
    gate = GateResult(run_name, baseline_name, every, drops + checks, warnings)
    if gate.failures:
        return gate
    if not drops:
        raise InputError(
            "No headline metric has a score in both runs, so nothing was tested. Run both with a "
            "judge, or name a metric that they have, as --max_drop METRIC=0."
        )
    if undecided := [check for check in gate.checks if isinstance(check, Undecided)]:
        raise InputError(" ".join(f"{c.task}, {c.name}: {c.message}" for c in undecided))
    return gate


def _lacking(results: Sequence[TaskResult], run: StoredRun) -> str | None:
    """Say which task, or which languages, labels, speakers or clips, only the baseline has."""
    if results[-1].run is not run:
        return "The run lacks this task of the baseline. Run it too, or leave it out with --tasks."
    task = results[-1].task
    for name, chosen in {"lang": {i.lang for i in task.items}, **task.signature.row_filter}.items():
        if lacking := {getattr(item, name, "") for item in results[0].task.items} - {"", *chosen}:
            return (
                f"The run's setting {name} left out the baseline's {format_list(sorted(lacking))}. "
                "Run both on the same rows. Their clips and verdicts are reused."
            )
    if task.only_present and (
        count := len(results[0].task.items) - len(CommonRows(*results).items)
    ):
        return (
            f"The run has only_present, and lacks {pluralize(count, 'row')} of the baseline. Add "
            "their clips, or count them as wrong with allow_missing=true in its place."
        )
    return None


def _require_fit(results: Sequence[TaskResult]) -> None:
    require_comparable(list(results))
    task = results[0].task.name
    for result in results:
        if result.task.signature.mixed:
            raise InputError(
                f"{task}: {result.name} is mixed, so it cannot be gated. "
                f"{dict(result.caveats())['mixed']} "
                "Judge it again with one model, by `stepeval rejudge`."
            )
        if distrust := dict(result.caveats()).get("untrusted judge"):
            raise InputError(f"{task}: {result.name} cannot be gated. {distrust}")
    if len(results) > 1 and results[0].task.signature.stopped_early:
        raise InputError(
            f"{task}: the baseline {results[0].name} stopped early, so its score depends on "
            "when it stopped. Run it again without baseline=. Its clips and verdicts are reused."
        )


def _drop_tests(results: Sequence[TaskResult], rules: GateRules) -> list[_DropTest]:
    """Return a test of the final scores, for each metric that both runs scored on some row."""
    if len(results) == 1 or comparison.is_unscored(results):
        return []
    (baseline, run), rows = results, CommonRows(*results)
    if not rows.items:
        raise comparison.no_common_rows_error(baseline, run)
    parts = [final_slice(metric, results) for metric in run.metrics.values()]
    return [
        _DropTest(rows, part, difference, rules.max_drops.get((run.task.name, part.name), 0))
        for part in parts
        if (difference := rows.difference(part))
    ]


def _untested(results: Sequence[TaskResult], metric: str, named: bool, incomplete: bool) -> Check:
    """Only a metric that the baseline lacks may go untested. Low coverage has its own check."""
    task, message = results[0].task.name, "no row has a score in both the run and the baseline."
    if len(results) == 1 or incomplete:
        return Check(task, metric, "drop", "skipped", f"Not tested, since {message}")
    if metric in results[0].metrics:
        remedy = "Run it with the baseline's metrics, or leave the task out with --tasks."
        return Check(task, metric, "drop", "failed", f"The run lacks it: {message} {remedy}")
    if named and metric not in results[-1].task.headline:
        remedy = "Make the baseline again with this metric, or leave it out of --max_drop."
        return Undecided(task, metric, "drop", "skipped", f"Not tested, since {message} {remedy}")
    return Check(task, metric, "drop", "skipped", f"Not tested, since {message}")


def _checked(test: _DropTest, p: float, test_count: int, run: StoredRun, floors: Limits) -> Check:
    """Return the test's check. One that no drop could have failed does not pass."""
    if decision := test.decision:
        check, level = _decided_check(test, decision, run), decision.level
        if decision.result != "undecided":
            return check
    else:
        check, level = _drop_check(test, p, test_count), GATE_LEVEL / test_count
    if check.status != "passed" or test.has_enough_rows(level):
        return check
    message = f"These rows are too few to show any drop, however large: {test}."
    skipped = check.task, check.metric, check.check
    if (check.task, check.metric) in floors:
        return Check(*skipped, "skipped", message, test.drop, test.max_drop)
    remedy = f"Run more rows, or add --floor {check.task}.{check.metric}=N."
    return Undecided(*skipped, "skipped", f"{message} {remedy}", test.drop, test.max_drop)


def _drop_check(test: _DropTest, p: float, test_count: int) -> Check:
    """Describe a test whose `p` was corrected for `test_count` tests."""
    metric, difference = test.part.metric, test.difference
    detectable = comparison.detectable_size(
        difference, metric, GATE_LEVEL / test_count, test.max_drop
    )
    failed = p <= GATE_LEVEL
    claim = f"worse by more than {test.max_drop:g}" if test.max_drop else "worse"
    message = (
        f"{'It is' if failed else 'Not shown to be'} {claim}: {test}, 95% interval "
        f"{interval_cell(difference, metric)}, one-sided p {p_cell(p)}."
        f"{'' if failed else _missed(detectable, metric)}"
    )
    task, status = test.task.name, status_of(not failed)
    return Check(
        task, metric.name, "drop", status, message, test.drop, test.max_drop, p, detectable
    )


def _missed(detectable: float | None, metric: Metric) -> str:
    return (
        f" A drop under {number_cell(detectable, metric)} could have been missed; one of that size "
        f"is caught in {POWER:.0%} of runs."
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


def _decided_check(test: _DropTest, decision: Decision, run: StoredRun) -> Check:
    """Report the run's own test. A second one, at the full level, would fail too many runs."""
    status, said = status_of(True), f"It is {decision.finding}"
    if decision.result == "worse" and test.p <= decision.level:
        status, said = "failed", said + (f" by more than {test.max_drop:g}" * bool(test.max_drop))
    elif decision.result == "worse":
        said = f"Not shown to be worse by more than {test.max_drop:g}"
    elif decision in run.record.cut_short:
        status, said = "failed", "The run ended before it could decide, so run it again"
    elif decision.result == "undecided" and decision.rows < decision.planned_rows:
        message = (
            f"Not decided, since the run stopped when another test failed: {test}. To decide it, "
            "run it again without baseline=."
        )
        subject = test.task.name, decision.metric
        return Undecided(*subject, "drop", "skipped", message, test.drop, test.max_drop)
    elif decision.result == "undecided" and test.p <= decision.level:
        # The run skipped its last look for low coverage, which --min_coverage may accept.
        status, said = "failed", "It is worse"
    message = (
        f"{said}: {test}. The run's own test ended after {decision.rows:,} of "
        f"{pluralize(decision.planned_rows, 'row')}."
    )
    if status == "passed" and decision.result == "undecided":
        metric = test.part.metric
        size = comparison.detectable_size(test.difference, metric, decision.level, test.max_drop)
        message += _missed(size, metric)
    return Check(test.task.name, decision.metric, "drop", status, message, test.drop, test.max_drop)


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
    elif kept := result.run.kept_percent:
        passed, percent, message = False, kept, lost_rows(kept)
    elif problem := all_rows_failed(task.outcomes):
        passed, message = False, f"{message} {problem}"
    kind: CheckKind = "baseline_coverage" if is_baseline else "coverage"
    return Check(task.name, COVERAGE, kind, status_of(passed), message, percent, task.min_coverage)
