"""What a failed gate says about a judge that may have changed since the baseline."""

import shlex
from dataclasses import dataclass
from datetime import date

from stepeval_ext.core.record import TaskRecord
from stepeval_ext.report.gate.result import GateResult
from stepeval_ext.report.results import TaskResult

_LOCAL_JUDGES = ("acoustic", "classifier", "transformers")
_OLD_AFTER_DAYS = 7


@dataclass(frozen=True)
class DriftCheck:
    message: str
    command: str


def drift_check(gate: GateResult) -> DriftCheck | None:
    """Return how to test the judge, if a judged score dropped against much older verdicts."""
    for check in (check for check in gate.failures if check.check == "drop"):
        if check.value is None:  # it was not tested
            continue
        baseline, run = (result for result in gate.results if result.task.name == check.task)
        if check.metric not in run.task.judged_metrics:
            continue
        signature = baseline.task.signature
        judge = signature.judge.partition(":")[0]
        # A judged JSONL has no dates.
        if not signature.answered_by or judge in _LOCAL_JUDGES or baseline.run.judged_file:
            continue
        first, last = _days(baseline)[0], _days(run)[1]
        if (age := (last - first).days) < _OLD_AFTER_DAYS:
            continue
        # Each run gets new answers, and the same command resumes the same check.
        name = f"{run.run.record.written:%Y-%m-%dT%H-%M-%S}"
        words = ["stepeval", "rejudge", str(baseline.run.source(check.task).path), "--again", name]
        return DriftCheck(
            f"The baseline's verdicts go back to {first}, {age} days before this run's. The judge "
            "may have drifted since. This command asks it again about the baseline's clips, at the "
            f"usual price, and keeps the old verdicts.{_flags_to_add(baseline.task)}",
            shlex.join([*words, "--last_iteration", "-o", f"drift-{name}"]),
        )
    return None


def _flags_to_add(task: TaskRecord) -> str:
    """A record may be someone else's, so `rejudge` takes no address and no class from it."""
    settings = task.setup.settings
    if settings.get("judge_base_url"):
        return " Add the baseline's --judge_base_url."
    is_class = "judge" in settings and not str(settings["judge"]).isidentifier()
    return " Add the baseline's --judge." if is_class else ""


def _days(result: TaskResult) -> tuple[date, date]:
    """Return the days of the first and the last verdict. An older record has only its own."""
    written = result.run.source(result.task.name).record.written.date()
    return result.task.verdict_dates or (written, written)
