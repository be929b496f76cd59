"""Aligns a report's runs by task and by row, and finds the caveats to show with their scores."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.io.console import floor_percent, pluralize
from stepeval_ext.report.comparability import mismatches, unchecked_warnings
from stepeval_ext.report.results import TaskResult, match_items, shared_iterations
from stepeval_ext.report.runs import Run
from stepeval_ext.stats.aggregate import coverage, score_all


@dataclass(frozen=True)
class RunColumn:
    """One run's results on a task."""

    run: int
    """The run's index among the report's runs."""
    task: TaskRecord
    """The task's record, with its scores and coverage recomputed from the outcomes."""
    stored: TaskResult

    @property
    def iterations(self) -> list[Iteration]:
        return self.stored.iterations


@dataclass(frozen=True, eq=False)
class ReportRow:
    item: Item
    voices: list[Path] = field(default_factory=list)
    """The path of the prompt voice in each run."""
    inputs: dict[str, list[Clip]] = field(default_factory=dict)
    """Each run's copy of the recordings that come with the row, by name."""
    outcomes: dict[tuple[int, Iteration], Outcome] = field(default_factory=dict)
    """By run and iteration."""


@dataclass(frozen=True)
class AlignedRuns:
    """All the runs' results on one task."""

    name: str
    columns: Sequence[RunColumn]
    rows: Sequence[ReportRow]
    metrics: Sequence[Metric]
    """The metrics for which some clip has a value, headline metrics first."""
    iterations: Sequence[Iteration]

    @property
    def initial_iteration(self) -> Iteration:
        """The iteration that the page shows first: the last that the runs share, if any."""
        shared = shared_iterations([column.stored for column in self.columns])
        return (shared or self.columns[0].iterations)[-1]


@dataclass(frozen=True)
class Caveat:
    """What a reader must know before trusting a score or a difference."""

    badge: str
    text: str


def run_letter(run: int) -> str:
    return chr(ord("A") + run) if run < 26 else str(run + 1)


def align_runs(runs: Sequence[Run]) -> list[AlignedRuns]:
    by_task: defaultdict[str, list[RunColumn]] = defaultdict(list)
    for number, run in enumerate(runs):
        if not run.record.tasks:
            raise InputError(
                f"{run.path} is not a whole run record: it has no task. "
                "Give a record_*.json file as a run wrote it."
            )
        for task in run.record.tasks:
            scored = replace(
                task,
                scores=score_all(task.metrics, task.items, task.outcomes),
                coverage=coverage(task.outcomes),
            )
            stored = TaskResult(run_letter(number), run, task)
            by_task[task.name].append(RunColumn(number, scored, stored))
    return [_align_task(name, columns) for name, columns in by_task.items()]


def _align_task(name: str, columns: Sequence[RunColumn]) -> AlignedRuns:
    metrics: dict[str, Metric] = {}
    for task in (column.task for column in columns):
        scored = {name for outcome in task.outcomes for name in outcome.values}
        metrics |= {m.name: m for m in task.metrics if m.name in scored - metrics.keys()}
    headline = {name for column in columns for name in column.task.headline}
    iterations = {n for column in columns for n in column.iterations}
    return AlignedRuns(
        name,
        columns,
        _align_rows(columns),
        sorted(metrics.values(), key=lambda metric: metric.name not in headline),
        sorted(iterations, key=lambda n: -1 if n is None else n),
    )


def _align_rows(columns: Sequence[RunColumn]) -> list[ReportRow]:
    """Put each run's item in the row of a matching earlier item, or else in a new row."""
    rows: list[ReportRow] = []
    earlier: list[tuple[Sequence[Item], dict[str, ReportRow]]] = []
    for column in columns:
        own: dict[str, ReportRow] = {}
        for items, theirs in earlier:
            used = set(own.values())
            free = [item for item in items if theirs[item.id] not in used]
            matches = match_items(free, [item for item in column.task.items if item.id not in own])
            own |= {match.id: theirs[their_id] for their_id, match in matches.items()}
        for item in column.task.items:
            if item.id not in own:
                own[item.id] = ReportRow(item)
                rows.append(own[item.id])
            if item.voice_audio:
                own[item.id].voices.append(item.voice_audio)
            for name, clip in item.inputs.items():
                own[item.id].inputs.setdefault(name, []).append(clip)
        for outcome in column.task.outcomes:
            own[outcome.item_id].outcomes[column.run, outcome.iteration] = outcome
        earlier.append((column.task.items, own))
    return rows


def run_caveats(record: RunRecord) -> Iterator[Caveat]:
    if record.trial:
        yield Caveat(
            "Trial",
            "These are stepeval's own clips, edited by signal processing and judged by acoustic "
            "rules. The numbers rank nothing.",
        )
    if record.stopped:
        yield Caveat("Stopped", f"The run ended before its last question: {record.stopped}")


def column_caveats(column: RunColumn) -> Iterator[Caveat]:
    task = column.task
    if not task.judged:
        yield Caveat("Not judged", "These clips were not judged.")
    if task.signature.mixed:
        yield Caveat(
            "Mixed",
            f"{' and '.join(task.signature.answered_by)} each gave some of the verdicts, so the "
            "score does not compare with other runs.",
        )
    if task.low_coverage:
        yield Caveat(
            "Low coverage",
            f"Only {floor_percent(task.coverage)}% of the clips have a verdict, where the run "
            f"asked for {task.min_coverage:g}%. The others are left out of the score.",
        )
    if len(task.items) < task.total_items:
        yield Caveat(
            "Partial", f"It has {len(task.items):,} of the task's {task.total_items:,} rows."
        )
    for warning in column.stored.run.warnings:
        yield Caveat("May mislead", warning[0].upper() + warning[1:])
    if any(
        name not in task.scores or not math.isclose(score.value, task.scores[name].value)
        for name, score in column.stored.task.scores.items()
    ):
        yield Caveat(
            "Altered",
            "The scores stored in the record do not follow from its outcomes. Those shown here "
            "are recomputed.",
        )


def pair_caveats(aligned: AlignedRuns) -> Iterator[Caveat]:
    """Yield the caveats about comparing each later run with the first."""
    first, *others = aligned.columns
    for other in others:
        pair = f"{run_letter(first.run)} and {run_letter(other.run)}"
        if parts := mismatches(first.stored, other.stored):
            yield Caveat(
                "Not comparable",
                f"The signatures of {pair} do not agree, so a difference between them need not "
                f"come from the systems. They differ in: {'; '.join(map(str, parts))}.",
            )
        for warning in unchecked_warnings(first.stored, other.stored):
            yield Caveat("Unchecked", f"{pair}, {warning}")
        both = sum({first.run, other.run} <= {r for r, _ in x.outcomes} for x in aligned.rows)
        if both < max(len(first.task.items), len(other.task.items)):
            yield Caveat(
                "Different rows",
                f"{pair} have {pluralize(both, 'row')} in common. "
                "Each run is scored on its own rows.",
            )
        if first.iterations[-1] != other.iterations[-1]:
            shared = set(first.iterations) & set(other.iterations)
            yield Caveat(
                "Different iterations",
                f"{pair} end at different iterations" + ("." if shared else ", and share none."),
            )
