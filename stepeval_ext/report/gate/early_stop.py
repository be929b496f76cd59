"""Tests a run against its baseline after each wave of rows, and says when the answer is known."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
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
from stepeval_ext.stats.sequential import look_levels, look_sizes

_UNFIT_BASELINE = ("stopped early", "mixed", "low coverage", "no scores", "untrusted judge")


@dataclass
class _TaskTest:
    baseline: TaskResult
    items: Sequence[Item]
    """The rows that both runs have, in the order of the waves."""
    decisions: dict[Metric, Decision]

    @property
    def sizes(self) -> tuple[int, ...]:
        return look_sizes(len(self.items))

    @property
    def undecided(self) -> list[Metric]:
        return [metric for metric, each in self.decisions.items() if each.result == "undecided"]


class EarlyStop:
    """A group-sequential test of each headline metric, in two directions.

    A metric is worse if a drop above zero is shown. That level is divided among all the metrics,
    since any one of them fails the gate. It is not worse if the drop is shown to be under its
    margin. That needs no correction, since every metric must pass.

    Args:
        settings: Those of each task that has a `baseline`, by the task's name.
        read: Reads a baseline.
    """

    def __init__(
        self, settings: Mapping[str, Settings], read: Callable[[Path], StoredRun] = read_run
    ) -> None:
        self._settings, self._tests = settings, dict[str, _TaskTest]()
        self._not_in_baseline: dict[str, int] = {}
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

    def waves(
        self, planned: RunRecord, so_far: Callable[[], RunRecord | None]
    ) -> Iterator[Mapping[str, Sequence[Item]]]:
        """Check the plan now, and return each task's rows up to each look that is needed.

        Args:
            planned: The run with its `rows_to_run`, before any is made or judged.
            so_far: Waits for the rows that were yielded. Gives None if the run cannot go on.
        """
        self._plan(planned)
        return self._waves({task.name: task.items for task in planned.tasks}, so_far)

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

    def _waves(
        self, rows: dict[str, Sequence[Item]], so_far: Callable[[], RunRecord | None]
    ) -> Iterator[Mapping[str, Sequence[Item]]]:
        for look in count():
            going = {
                name: test
                for name, test in self._tests.items()
                if test.undecided and look < len(test.sizes)
            }
            if not going:
                return
            rows |= {name: test.items[: test.sizes[look]] for name, test in going.items()}
            yield rows
            if not (record := so_far()):
                return
            for task in (task for task in record.tasks if task.name in going):
                self._look(going[task.name], _result(record, task), look)
            if any(d.result == "worse" for test in going.values() for d in test.decisions.values()):
                return

    def _look(self, test: _TaskTest, run: TaskResult, look: int) -> None:
        require_comparable([test.baseline, run])  # the model that answers is known only now
        task, rows = run.task, CommonRows(test.baseline, run)
        test_count = sum(len(each.decisions) for each in self._tests.values())
        worse_level = look_levels(test.sizes, GATE_LEVEL / test_count)[look]
        pass_level = look_levels(test.sizes, GATE_LEVEL)[look]
        # The rows that are left out may be the hard ones. Skipping a look keeps the levels valid.
        covered = not low_coverage(task.outcomes, task.min_coverage)
        for metric in test.undecided:
            decision = replace(test.decisions[metric], rows=len(task.items), level=worse_level)
            difference = rows.difference(final_slice(metric, rows.results))
            if covered and difference:
                better = 1 if metric.higher_is_better else -1
                if difference.non_inferiority_p(better, decision.margin) <= pass_level:
                    decision = replace(decision, result="not_worse")
                elif difference.one_sided_p(-better) <= worse_level:
                    decision = replace(decision, result="worse")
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
