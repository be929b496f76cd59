"""Which candidates may be ranked, and why the others may not."""

from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.settings import DEFAULT_MIN_COVERAGE
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import unranked_because
from stepeval_ext.report.leaderboard.candidates import Apart, Candidate
from stepeval_ext.report.leaderboard.disputes import disputes
from stepeval_ext.report.results import TaskResult

INCONSISTENT, DISPUTED = "inconsistent", "disputed"


def held_to(candidate: Candidate, min_coverage: float | None) -> Candidate:
    """A record may ask more of itself than is usual, but it cannot lower its own bar."""
    task = candidate.entry.task
    if min_coverage is None:
        min_coverage = max(DEFAULT_MIN_COVERAGE, task.min_coverage)
    entry = replace(candidate.entry, task=replace(task, min_coverage=min_coverage))
    return replace(candidate, entry=entry)


def screen(candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[Apart]]:
    eligible, apart, disputed = [], [], disputes(candidates)
    for each in candidates:
        if each.contradictions:
            apart.append(Apart(each, (INCONSISTENT,), " ".join(each.contradictions)))
        elif each in disputed:
            apart.append(Apart(each, (DISPUTED,), " ".join(disputed[each])))
        elif reasons := unranked_because(each.entry):
            message = " ".join(_explained(reason, each.entry) for reason in reasons)
            apart.append(Apart(each, tuple(reasons), message))
        else:
            eligible.append(each)
    return eligible, apart


def _explained(reason: str, entry: TaskResult) -> str:
    task, covered = entry.task, floor_percent(entry.coverage)
    return {
        "trial": "A trial's numbers rank nothing.",
        "partial": f"It has {len(task.items):,} of the task's {task.total_items:,} rows.",
        "mixed": f"Its verdicts come from {' and '.join(task.signature.answered_by)}.",
        "low coverage": f"{covered}% of its clips have a verdict, and {task.min_coverage:g}% must.",
        "no scores": "No clip was scored, as in a shard, under --predict_only or with judge=skip.",
    }.get(reason, "")
