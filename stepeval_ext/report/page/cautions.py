"""What a reader must know before believing a score, or a difference between two."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from stepeval_ext.core.record import RunRecord
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.comparability import mismatches, unchecked
from stepeval_ext.report.page.lineup import Entry, Lineup, run_letter


@dataclass(frozen=True)
class Caution:
    badge: str
    text: str


def run_cautions(record: RunRecord) -> Iterator[Caution]:
    if record.trial:
        yield Caution(
            "Trial",
            "These are stepeval's own clips, edited by signal processing and judged by acoustic "
            "rules. The numbers rank nothing.",
        )
    if record.stopped:
        yield Caution("Stopped", f"The run ended before its last question: {record.stopped}")


def entry_cautions(entry: Entry) -> Iterator[Caution]:
    task = entry.task
    if not task.judged:
        yield Caution("Not judged", "No judge heard these clips.")
    if task.signature.mixed:
        yield Caution(
            "Mixed",
            f"{' and '.join(task.signature.answered_by)} each gave some of the verdicts, so the "
            "score does not compare with other runs.",
        )
    if task.low_coverage:
        yield Caution(
            "Low coverage",
            f"Only {floor_percent(task.coverage)}% of the clips have a verdict, where the run asked for "
            f"{task.min_coverage:g}%. The others are left out of the score.",
        )
    if len(task.items) < task.total_items:
        yield Caution(
            "Partial", f"It has {len(task.items):,} of the task's {task.total_items:,} rows."
        )
    for doubt in entry.stored.run.doubts:
        yield Caution("In doubt", doubt[0].upper() + doubt[1:])
    if any(
        name not in task.scores or not math.isclose(score.value, task.scores[name].value)
        for name, score in entry.stored.task.scores.items()
    ):
        yield Caution(
            "Altered",
            "The scores stored in the record do not follow from its outcomes. Those shown here "
            "are recomputed.",
        )


def pair_cautions(lineup: Lineup) -> Iterator[Caution]:
    """Each later run beside the first."""
    first, *others = lineup.entries
    for other in others:
        pair = f"{run_letter(first.run)} and {run_letter(other.run)}"
        if parts := mismatches(first.stored, other.stored):
            yield Caution(
                "Not comparable",
                f"The signatures of {pair} do not agree, so a difference between them need not "
                f"come from the systems. They differ in: {'; '.join(map(str, parts))}.",
            )
        for doubt in unchecked(first.stored, other.stored):
            yield Caution("Unchecked", f"{pair}, {doubt}")
        both = sum({first.run, other.run} <= {r for r, _ in x.outcomes} for x in lineup.rows)
        if both < max(len(first.task.items), len(other.task.items)):
            yield Caution(
                "Different rows",
                f"{pair} have {pluralize(both, 'row')} in common. Each score is over the run's own.",
            )
        if first.iterations[-1] != other.iterations[-1]:
            shared = set(first.iterations) & set(other.iterations)
            yield Caution(
                "Different iterations",
                f"{pair} end at different iterations" + ("." if shared else ", and share none."),
            )
