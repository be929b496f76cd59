"""What a gate found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stepeval_ext.report.results import TaskResult
from stepeval_ext.stats.aggregate import COVERAGE

CheckKind = Literal["drop", "floor", "coverage", "baseline_coverage"]
Status = Literal["passed", "failed", "skipped"]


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


class Undecided(Check):
    """A skipped check that the gate cannot pass without. Its message gives the remedy."""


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


def status_of(passed: bool) -> Status:
    return "passed" if passed else "failed"
