"""Writes the result of `stepeval rejudge` as text and as a JSON document."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.console import format_list, pluralize
from stepeval_ext.rejudge.changes import (
    RankingChange,
    ScoreChange,
    ranking_changes,
    score_changes,
    significant,
)
from stepeval_ext.rejudge.run import Rejudged
from stepeval_ext.report.formats import Block, Table
from stepeval_ext.report.summary import spending_line
from stepeval_ext.report.tables import failure_lines, interval_cell, number_cell
from stepeval_ext.stats.completeness import at_iteration, at_slice


@dataclass(frozen=True)
class Report:
    result: Rejudged
    output: Path
    scores: Sequence[ScoreChange]
    rankings: Sequence[RankingChange]
    drifted: Sequence[ScoreChange] | None
    """None unless the same judge was asked again, and gave enough verdicts."""

    @classmethod
    def of(cls, result: Rejudged, output: Path, same_judge: bool) -> "Report":
        scores, complete = list(score_changes(result.runs)), not result.incomplete
        rankings = list(ranking_changes(result.runs, output)) if complete else []
        drifted = significant(scores) if same_judge and complete else None
        return cls(result, output, scores, rankings, drifted)

    def warnings(self) -> Iterator[str]:
        for run in self.result.runs:
            yield from run.old.warnings
        for new in dict.fromkeys(change.new for change in self.scores):
            title = f"{new.name} on {new.task.name}"
            yield from failure_lines(title, (o for o in new.task.outcomes if not o.covered))
            yield from (f"{title}: {caveat}" for caveat in new.caveats())

    def blocks(self) -> Iterator[Block]:
        for task in dict.fromkeys(change.new.task.name for change in self.scores):
            changes = [change for change in self.scores if change.new.task.name == task]
            headings = ["system", "metric", "before", "after", "change", "95% interval"]
            rows = [[*headings, "rows changed"], *map(_score_row, changes)]
            old, new = (
                _judges([c.old.task for c in changes]),
                _judges([c.new.task for c in changes]),
            )
            yield Table(f"{task}, from {old} to {new}", rows, text_columns=2)
            for each in (each for each in self.rankings if each.task == task):
                ranks = [
                    [r.system, str(r.before or "none"), str(r.after or "none")] for r in each.ranks
                ]
                moved = sum(rank.before != rank.after for rank in each.ranks)
                title = (
                    f"Ranking by {each.part.name}{at_slice(each.part)}: "
                    f"{moved or 'none'} of {pluralize(len(ranks), 'rank')} changed"
                )
                yield Table(title, [["system", "rank before", "rank after"], *ranks])
        if carried := sorted({task for run in self.result.runs for task in run.carried_over}):
            yield f"Carried over, with no judge: {', '.join(carried)}"
        if self.drifted:
            names = format_list([f"{c.new.task.name} {c.part.name}" for c in self.drifted])
            yield (
                f"The judge has drifted: on the same clips, it now gives another {names}. Use "
                f"{self.output} as the baseline."
            )
        elif self.drifted is not None:
            yield "No drift is shown. One within the intervals above could have been missed."
        elif not self.result.spending.answers and all(
            c.old.task.signature.judge == c.new.task.signature.judge for c in self.scores
        ):
            yield "The judge is the same, so its stored verdicts were used. See --again."
        yield spending_line(self.result.spending)
        yield f"wrote {pluralize(len(self.result.runs), 'run')} in {self.output}"

    def document(self) -> dict[str, Any]:
        spent = self.result.spending
        return {
            "output": str(self.output),
            "complete": not self.result.incomplete,
            "runs": [
                {"from": str(r.old.path), "to": str(r.new.path), "carried_over": r.carried_over}
                for r in self.result.runs
            ],
            "scores": list(map(_score_entry, self.scores)),
            "rankings": [
                {"task": each.task, **_part(each), "ranks": list(map(asdict, each.ranks))}
                for each in self.rankings
            ],
            "drifted": None if self.drifted is None else bool(self.drifted),
            "skipped": {str(path): message for path, message in self.result.skipped.items()},
            "calls": spent.answers,
            "reused": spent.reused,
            "usd": spent.usd,
            "warnings": list(self.warnings()),
        }


def _judges(tasks: Sequence[TaskRecord]) -> str:
    """Name the judges, the models that answered in their place, and the days of the verdicts."""
    names = {
        judge if model in judge.split(":") else f"{judge} as {model}"
        for judge, models in ((t.signature.judge, t.signature.answered_by) for t in tasks)
        for model in models
    }
    days = sorted(day for task in tasks for day in task.verdict_dates or ())
    span = " to ".join(map(str, dict.fromkeys(days[:1] + days[-1:])))
    return (" and ".join(sorted(names)) or "no verdicts") + (f" ({span})" if span else "")


def _score_row(change: ScoreChange) -> list[str]:
    metric, difference = change.part.metric, change.difference
    return [
        change.new.name,
        f"{metric.name}{at_iteration(change.part.iteration)}",
        *(number_cell(s.value if s else None, metric) for s in (change.before, change.after)),
        number_cell(difference.value if difference else None, metric, "+"),
        interval_cell(difference, metric) if difference else "",
        f"{change.changed_rows:,} of {difference.rows if difference else 0:,}",
    ]


def _part(change: ScoreChange | RankingChange) -> dict[str, object]:
    return {"metric": change.part.name, "iteration": change.part.iteration}


def _score_entry(change: ScoreChange) -> dict[str, object]:
    def side(task: TaskRecord, value: float | None) -> dict[str, object]:
        dates = task.verdict_dates and [str(day) for day in task.verdict_dates]
        return {"value": value, "judge": task.signature.judge, "verdict_dates": dates}

    paired = change.difference
    return {
        "run": str(change.new.run.path),
        "system": change.new.name,
        "task": change.new.task.name,
        **_part(change),
        "before": side(change.old.task, change.before.value if change.before else None),
        "after": side(change.new.task, change.after.value if change.after else None),
        "change": paired
        and {name: getattr(paired, name) for name in ("value", "low", "high", "p")},
        "rows": paired.rows if paired else 0,
        "rows_changed": change.changed_rows,
    }
