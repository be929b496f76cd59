"""Tests a run against its baseline after each wave of rows, and says when the answer is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.record import Decision, RunRecord, TaskRecord
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.console import notice, warn
from stepeval_ext.report.comparability import require_comparable
from stepeval_ext.report.gate.limits import GATE_LEVEL, parse_margins
from stepeval_ext.report.results import CommonRows, TaskResult, final_slice, match_items
from stepeval_ext.report.runs import StoredRun, read_run
from stepeval_ext.stats.completeness import at_iteration, low_coverage
from stepeval_ext.stats.sequential import Look, look_sizes

_UNFIT_BASELINE = ("stopped early", "mixed", "low coverage", "no scores", "untrusted judge")
_Rows = Mapping[str, Sequence[Item]]


@dataclass
class _TaskTest:
    baseline: TaskResult
    items: Sequence[Item]
    """The rows that both runs have, in the order of the waves."""
    decisions: dict[Metric, Decision]

    @property
    def sizes(self) -> tuple[int, ...]:
        # If each text is asked for in every label, a look takes whole texts.
        crossed = any(item.text_label != item.label for item in self.items)
        return look_sizes(len(self.items), len({i.label for i in self.items}) if crossed else 1)

    @property
    def undecided(self) -> list[Metric]:
        return [metric for metric, each in self.decisions.items() if each.result == "undecided"]


class EarlyStop:
    """The engine's `StoppingRule`: a group-sequential test of each headline metric.

    Args:
        settings: Those of each task that has a `baseline`, by the task's name.
        read: Reads a baseline.
    """

    def __init__(
        self, settings: Mapping[str, Settings], read: Callable[[Path], StoredRun] = read_run
    ) -> None:
        self._settings, self._tests = settings, dict[str, _TaskTest]()
        self._not_in_baseline: dict[str, int] = {}
        self._look = 0
        self._rows: _Rows = {}
        paths = dict.fromkeys(each.baseline for each in settings.values() if each.baseline)
        runs = {path: read(path) for path in paths}
        self._baselines = {
            task.name: TaskResult(f"the baseline {run.record.system}", run, task)
            for path, run in runs.items()
            for task in run.record.tasks
            if task.name in settings and settings[task.name].baseline == path
        }
        if not self._baselines:
            raise InputError(
                f"The baseline has none of this run's tasks ({', '.join(settings)}). Give a run "
                "of the same tasks, or leave baseline out."
            )
        for name in settings.keys() - self._baselines.keys():
            warn(f"the baseline lacks {name}, so it is run on all its rows, and not tested.")

    def rows_to_run(self, task: str, items: Sequence[Item], interleaved: bool) -> Sequence[Item]:
        """Return those of a task's rows that the baseline has, in the order of the waves."""
        if not (baseline := self._baselines.get(task)):
            return items
        shared = match_items(items, baseline.task.items)
        if 0 < len(shared) < len(items):
            warn(
                f"{task}: {baseline.name} has only {len(shared):,} of this run's "
                f"{len(items):,} rows, so only those are run."
            )
            self._not_in_baseline[task] = len(items) - len(shared)
            items = [item for item in items if item.id in shared]
        # The first rows of a file may be its easy ones, or all in one language.
        return items if interleaved else sorted(items, key=lambda item: digest(item.id))

    def first_wave(self, planned: RunRecord) -> _Rows:
        """Return each task's rows up to its first look, or raise if the run could not be tested."""
        self._plan(planned)
        self._rows = {task.name: task.items for task in planned.tasks}
        return self._wave()

    def next_wave(self, so_far: RunRecord) -> _Rows | None:
        """Test the rows so far, and return those up to the next look if that is needed."""
        going = self._going()
        for task in (task for task in so_far.tasks if task.name in going):
            self._test(going[task.name], _result(so_far, task))
        self._look += 1
        decisions = (each for test in going.values() for each in test.decisions.values())
        if any(each.result == "worse" for each in decisions) or not self._going():
            return None
        return self._wave()

    def with_decisions(self, record: RunRecord) -> RunRecord:
        """Return the finished run's record, with its decisions and the mark of an early stop."""

        def marked(task: TaskRecord) -> TaskRecord:
            if not (test := self._tests.get(task.name)):
                return task
            rows = CommonRows(test.baseline, _result(record, task))
            decisions = tuple(
                replace(each, values=values_digest(rows, metric))
                for metric, each in test.decisions.items()
            )
            signature = replace(task.signature, stopped_early=len(task.items) < len(test.items))
            lacking = self._not_in_baseline.get(task.name, 0)
            return replace(
                task, signature=signature, decisions=decisions, rows_not_in_baseline=lacking
            )

        return replace(record, tasks=tuple(map(marked, record.tasks)))

    def _plan(self, planned: RunRecord) -> None:
        """Raise now, before anything is paid for, if the run could not be tested."""
        tasks = [task for task in planned.tasks if task.name in self._settings]
        margins = parse_margins({t.name: self._settings[t.name].margin for t in tasks}, tasks)
        for task in (task for task in tasks if task.name in self._baselines):
            baseline, run = self._baselines[task.name], _result(planned, task)
            _require_fit(baseline, run)
            items = CommonRows(run, baseline).items
            scored = baseline.scores_at(baseline.iterations[-1])
            metrics = [
                metric
                for metric in task.metrics
                if metric.name in task.headline and metric.name in (m.name for m in scored)
            ]
            if not (items and metrics):
                raise InputError(
                    f"{task.name}: {baseline.name} has no headline score for any of this run's "
                    "rows. Run both with the same rows and metrics."
                )
            decisions = {
                metric: Decision(
                    metric=metric.name,
                    baseline=baseline.run.record.system,
                    margin=margins[task.name, metric.name],
                    planned_rows=len(items),
                )
                for metric in metrics
            }
            self._tests[task.name] = _TaskTest(baseline, items, decisions)

    def _going(self) -> dict[str, _TaskTest]:
        """Return the tests that need the present look."""
        tests = self._tests.items()
        return {name: t for name, t in tests if t.undecided and self._look < len(t.sizes)}

    def _wave(self) -> _Rows:
        more = {name: test.items[: test.sizes[self._look]] for name, test in self._going().items()}
        self._rows = {**self._rows, **more}
        return self._rows

    def _test(self, test: _TaskTest, run: TaskResult) -> None:
        require_comparable([test.baseline, run])  # the model that answers is known only now
        task, rows = run.task, CommonRows(test.baseline, run)
        test_count = sum(len(each.decisions) for each in self._tests.values())
        look = Look.at(self._look, test.sizes, GATE_LEVEL, test_count)
        # The rows that are left out may be the hard ones. Skipping a look keeps the levels valid.
        covered = not low_coverage(task.outcomes, task.min_coverage)
        for metric in test.undecided:
            decision = replace(test.decisions[metric], rows=len(task.items), level=look.worse_level)
            difference = rows.difference(final_slice(metric, rows.results))
            if covered and difference:
                result = look.decide(difference, metric.higher_is_better, decision.margin)
                decision = replace(decision, result=result)
            test.decisions[metric] = decision
            notice(f"{task.name}: {decision}")


def values_digest(rows: CommonRows, metric: Metric) -> str:
    """Return a hash of the values of a baseline and a run. A decision holds only for these."""
    baseline, run = (r.values.get((metric.name, r.iterations[-1]), {}) for r in rows.results)
    # As floats, since a record that is read again has 100.0 where the run had 100.
    pairs = ((y, baseline[x], run[y]) for x, y in rows.ids if x in baseline and y in run)
    return digest(sorted((row, float(old), float(new)) for row, old, new in pairs))


def _result(record: RunRecord, task: TaskRecord) -> TaskResult:
    return TaskResult("this run", StoredRun(Path(), record), task)


def _require_fit(baseline: TaskResult, run: TaskResult) -> None:
    name, ends = run.task.name, {baseline.iterations[-1], run.iterations[-1]}
    if not run.task.judged:
        raise InputError(f"{name} has no metric without a judge. Name a judge, or no baseline.")
    for caveat in (each for each in baseline.caveats() if each.name in _UNFIT_BASELINE):
        raise InputError(
            f"{name}: {baseline.run.path} cannot be a baseline: {caveat} Give a complete run."
        )
    same_protocol = baseline.task.signature.protocol == run.task.signature.protocol
    if same_protocol and len(ends) > 1 and None not in ends:
        raise InputError(
            f"{name}: {baseline.name} ends{at_iteration(baseline.iterations[-1])}, and this run"
            f"{at_iteration(run.iterations[-1])}. "
            f"Give iters={baseline.iterations[-1]}, or another baseline."
        )
    require_comparable([baseline, run])
