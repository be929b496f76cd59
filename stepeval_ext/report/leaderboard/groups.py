"""Splits a task's runs into groups that can be compared, and decides which group comes first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stepeval_ext.judges.gemini import DEFAULT_MODEL
from stepeval_ext.report.comparability import Mismatch, mismatches
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.results import CommonRows
from stepeval_ext.report.task_info import TaskInfo

KIND, ROWS, VERDICTS = "kind", "rows", "verdicts"
"""What may differ besides the parts of the signature."""
_Rows = frozenset[tuple[str, str, str]]


class Priority(NamedTuple):
    """A sort key. The least comes first, so no number of runs outweighs the data."""

    other_data: bool
    unconfirmed_data: bool
    cut_down: bool
    """Whether another group has all its rows, and more."""
    unwanted_judge: bool
    inexact_judge: bool
    """Whether its judge has more in its name than the user gave, such as an option."""
    one_language: bool
    minus_systems: int
    judged_file: bool
    not_default_judge: bool

    def same_until_size(self, other: "Priority") -> bool:
        """Whether the two agree in everything that counts before the number of systems."""
        end = self._fields.index("minus_systems")
        return self[:end] == other[:end]


@dataclass(frozen=True)
class Group:
    runs: Sequence[Candidate]
    """The newest first."""
    own_data: bool | None
    """Whether they ran on the benchmark's own data. None if that cannot be told."""
    priority: Priority


def comparable_groups(runs: Sequence[Candidate], info: TaskInfo, judge: str | None) -> list[Group]:
    """Return the groups by priority. Of equal groups, the one with the newest run comes first."""
    split = _split(sorted(runs, key=lambda each: each.age))
    all_rows = [_rows(members[0]) for members in split]
    groups = [_group(members, all_rows, info, judge) for members in split]
    first, *rest = sorted(groups, key=lambda group: group.priority)
    # A run can fit two groups, as one without measures does. It belongs in the first.
    chosen = [*first.runs]
    for run in (run for group in rest for run in group.runs):
        if not differences(run, chosen):
            chosen.append(run)
    rest = [replace(group, runs=[run for run in group.runs if run not in chosen]) for group in rest]
    first = replace(first, runs=sorted(chosen, key=lambda each: each.age))
    return [first, *(group for group in rest if group.runs)]


def _split(runs: Sequence[Candidate]) -> list[list[Candidate]]:
    groups: list[list[Candidate]] = []
    for run in runs:
        if members := next((each for each in groups if not differences(run, each)), None):
            members.append(run)
        else:
            groups.append([run])
    return groups


def _rows(run: Candidate) -> _Rows:
    return frozenset((item.speaker, item.label, item.text) for item in run.result.task.items)


def _group(
    runs: Sequence[Candidate], all_rows: Iterable[_Rows], info: TaskInfo, judge: str | None
) -> Group:
    run, rows = runs[0], _rows(runs[0])
    own_data = info.is_own_data(run.result.task.signature.data, run.task_rows)
    priority = Priority(
        other_data=own_data is False,
        unconfirmed_data=not own_data,
        cut_down=not own_data and any(rows < other for other in all_rows),
        unwanted_judge=judge is not None and not has_judge(run, judge),
        inexact_judge=judge not in (None, run.result.task.signature.judge),
        one_language=run.lang is not None,
        minus_systems=-len({each.system_id for each in runs}),
        judged_file=run.result.run.judged_file,
        not_default_judge=not has_judge(run, DEFAULT_MODEL),
    )
    return Group(runs, own_data, priority)


def has_judge(run: Candidate, wanted: str) -> bool:
    """Match the signature's whole `judge`, or some of its parts, such as the model."""
    return f":{wanted}:".casefold() in f":{run.result.task.signature.judge}:".casefold()


def differences(run: Candidate, others: Sequence[Candidate]) -> list[Mismatch]:
    """Return what keeps a run from being ranked with the others. Empty if nothing does."""
    # Check every one: a run with no verdicts can match two runs that do not match.
    return next(filter(None, (_differences(run, other) for other in others)), [])


def _differences(a: Candidate, b: Candidate) -> list[Mismatch]:
    if a.result.run.judged_file != b.result.run.judged_file:
        return [Mismatch(KIND, "", "")]
    if found := mismatches(a.result, b.result):
        return found
    if a.rows_digest != b.rows_digest or not CommonRows(a.result, b.result).complete:
        return [Mismatch(ROWS, "", "")]
    for one, other in ((a, b), (b, a)):
        name = one.recomputed_metric
        if name and name != other.recomputed_metric:
            # A run that did not score the metric needs no verdicts for it.
            outcomes = other.result.task.outcomes
            if any(name in outcome.values and not outcome.failure for outcome in outcomes):
                return [Mismatch(VERDICTS, a.recomputed_metric or "", b.recomputed_metric or "")]
    return []
