"""Splits a task's runs into groups that can be compared, and puts the groups in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepeval_ext.report.comparability import Mismatch, mismatches
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.results import CommonRows
from stepeval_ext.report.task_info import TaskInfo

KIND, ROWS = "kind", "rows"
"""What may differ besides the parts of the signature."""


@dataclass(frozen=True)
class Group:
    runs: Sequence[Candidate]
    """The newest first."""
    info: TaskInfo
    other_judge: bool
    """Whether the user chose a judge, and this group has another."""

    @property
    def own_data(self) -> bool | None:
        """Whether they ran on the benchmark's own data. None if that cannot be told."""
        run = self.runs[0]
        return self.info.is_own_data(run.result.task.signature.data, run.task_rows)

    @property
    def judge(self) -> str:
        return self.runs[0].result.task.signature.judge

    @property
    def subset(self) -> bool:
        """Whether they all ran the same part of the rows, and not all of them."""
        return all(run.partial for run in self.runs)

    @property
    def systems(self) -> int:
        return len({run.system_id for run in self.runs})

    @property
    def data_order(self) -> tuple[bool, int, int]:
        rows = len(self.runs[0].result.task.items)
        return self.subset, (True, None, False).index(self.own_data), -rows

    @property
    def order(self) -> tuple[object, ...]:
        """Whole runs, own data and more rows come first, then the chosen judge and more systems."""
        return self.data_order, self.other_judge, -self.systems, self.runs[0].age


def comparable_groups(
    runs: Sequence[Candidate], info: TaskInfo, judge: str | None
) -> Iterator[Group]:
    """Yield the groups in their order."""
    judges = matching_judges(runs, judge)

    def group(members: Sequence[Candidate]) -> Group:
        other_judge = bool(judge) and members[0].result.task.signature.judge not in judges
        return Group(sorted(members, key=lambda each: each.age), info, other_judge)

    waiting = _split(sorted(runs, key=lambda each: each.age))
    while waiting:
        first, *rest = sorted(waiting, key=lambda members: group(members).order)
        # A run can fit two groups, as one without measures does. It belongs in the earlier.
        for run in (run for members in rest for run in members):
            if not differences(run, first):
                first.append(run)
        yield group(first)
        waiting = [left for members in rest if (left := [x for x in members if x not in first])]


def _split(runs: Sequence[Candidate]) -> list[list[Candidate]]:
    groups: list[list[Candidate]] = []
    for run in runs:
        if members := next((each for each in groups if not differences(run, each)), None):
            members.append(run)
        else:
            groups.append([run])
    return groups


def matching_judges(runs: Sequence[Candidate], wanted: str | None) -> set[str]:
    """Return the judge of that name, or else those that have it as a part, such as the model."""
    judges = {run.result.task.signature.judge for run in runs}
    partly = {each for each in judges if f":{wanted}:".casefold() in f":{each}:".casefold()}
    return judges & {wanted} or partly


def differences(run: Candidate, others: Sequence[Candidate]) -> list[Mismatch]:
    """Return what keeps a run from being ranked with the others. Empty if nothing does."""
    # Check every one: a run with no measures can match two runs that do not match.
    return next(filter(None, (_differences(run, other) for other in others)), [])


def _differences(a: Candidate, b: Candidate) -> list[Mismatch]:
    if a.result.run.judged_file == b.result.run.judged_file:
        if found := mismatches(a.result, b.result):
            return found
        if a.rows_digest != b.rows_digest or not CommonRows(a.result, b.result).complete:
            return [Mismatch(ROWS, "", "")]
    return [] if _kind(a) == _kind(b) else [Mismatch(KIND, _kind(a), _kind(b))]


def _kind(run: Candidate) -> str:
    if run.result.run.judged_file:
        return "a file of verdicts alone"
    return f"a record {'with' if run.result.task.signature.answered_by else 'without'} verdicts"
