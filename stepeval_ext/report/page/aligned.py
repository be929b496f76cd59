"""Aligns a report's runs by task and by row, and finds the caveats to show with their scores."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import RunRecord
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.records import damaged_record_error
from stepeval_ext.report.comparability import mismatches, same_clips, unchecked_warnings
from stepeval_ext.report.page.unchanged import UnchangedEdit, mark_unchanged
from stepeval_ext.report.results import Caveat, TaskResult, match_items, shared_iterations
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.stats.aggregate import score_all


@dataclass(frozen=True, eq=False)
class RunColumn(TaskResult):
    """One run's results on a task."""

    number: int
    """The run's index among the report's runs."""

    def failed_rows(self, fault: str) -> int:
        """Count the rows with a clip that failed by this fault, at any iteration."""
        failed = (o for o in self.task.outcomes if o.failure and o.failure.fault == fault)
        return len({outcome.item_id for outcome in failed})

    def caveats(self) -> Iterator[Caveat]:
        task = self.task
        if not task.judged:
            yield Caveat("not judged", "These clips were not judged.")
        # `run_caveats` marks a trial, once for the whole run.
        yield from (each for each in super().caveats() if each.name != "trial")
        yield from self.notes()
        if unchanged := sum(isinstance(each, UnchangedEdit) for each in task.outcomes):
            yield Caveat(
                "unchanged edits",
                f"{pluralize(unchanged, 'edit')} changed nothing. The scores count such a clip "
                "like any other, but it is not marked as right.",
            )
        for warning in self.run.warnings:
            yield Caveat("may mislead", warning[0].upper() + warning[1:])
        scores = score_all(task.metrics, task.items, task.outcomes)
        if self.values and any(
            name not in scores or not math.isclose(stored.value, scores[name].value)
            for name, stored in task.scores.items()
        ):
            yield Caveat(
                "altered",
                "The scores stored in the record do not follow from its outcomes. Those shown "
                "here are recomputed.",
            )


@dataclass(frozen=True, eq=False)
class ReportRow:
    item: Item
    voices: list[Path] = field(default_factory=list)
    """The path of the prompt voice in each run."""
    inputs: dict[str, list[Clip]] = field(default_factory=dict)
    """Each run's copy of the recordings that come with the row, by name."""
    outcomes: dict[tuple[int, Iteration], Outcome] = field(default_factory=dict)
    """By run and iteration."""


class AlignedRuns:
    """All the runs' results on one task."""

    def __init__(self, name: str, columns: Sequence[RunColumn]) -> None:
        self.name, self.columns, self.rows = name, columns, _align_rows(columns)
        metrics: dict[str, Metric] = {}
        for metric in (metric for column in columns for metric in column.metrics.values()):
            metrics.setdefault(metric.name, metric)
        headline = {name for column in columns for name in column.task.headline}
        self.metrics = sorted(metrics.values(), key=lambda metric: metric.name not in headline)
        """The metrics for which some clip has a value, headline metrics first."""
        iterations = {n for column in columns for n in column.iterations}
        self.iterations = sorted(iterations, key=lambda n: -1 if n is None else n)
        self.initial_iteration = (shared_iterations(columns) or columns[0].iterations)[-1]
        """The iteration that the page shows first: the last that the runs share, if any."""

    def caveats(self) -> Iterator[Caveat]:
        """Yield the caveats about comparing each later run with the first."""
        first, *others = self.columns
        for other in others:
            pair = f"{first.name} and {other.name}"
            if parts := mismatches(first, other):
                yield Caveat(
                    "not comparable",
                    f"The signatures of {pair} do not agree, so a difference between them need "
                    f"not come from the systems. They differ in: {'; '.join(map(str, parts))}.",
                )
            for warning in unchecked_warnings(first, other):
                yield Caveat("unchecked", f"{pair}, {warning}")
            if same := same_clips(first, other):
                yield Caveat("same clips", same)
            both = sum(
                {first.number, other.number} <= {r for r, _ in x.outcomes} for x in self.rows
            )
            if both < max(len(first.task.items), len(other.task.items)):
                yield Caveat(
                    "different rows",
                    f"{pair} have {pluralize(both, 'row')} in common. "
                    "Each run is scored on its own rows.",
                )
            if first.iterations[-1] != other.iterations[-1]:
                shared = set(first.iterations) & set(other.iterations)
                ending = "." if shared else ", and share none."
                yield Caveat("different iterations", f"{pair} end at different iterations{ending}")


def run_letter(run: int) -> str:
    return chr(ord("A") + run) if run < 26 else str(run + 1)


def align_runs(runs: Sequence[StoredRun]) -> list[AlignedRuns]:
    by_task: defaultdict[str, list[RunColumn]] = defaultdict(list)
    for number, run in enumerate(runs):
        if not run.record.tasks:
            raise damaged_record_error(run.path, "it has no task")
        for task in map(mark_unchanged, run.record.tasks):
            by_task[task.name].append(RunColumn(run_letter(number), run, task, number))
    return [AlignedRuns(name, columns) for name, columns in by_task.items()]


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
            own[outcome.item_id].outcomes[column.number, outcome.iteration] = outcome
        earlier.append((column.task.items, own))
    return rows


def run_caveats(record: RunRecord) -> Iterator[Caveat]:
    if record.trial:
        yield Caveat(
            "trial",
            "These are stepeval's own clips, edited by signal processing and judged by acoustic "
            "rules. The scores cannot rank systems.",
        )
    if record.stopped:
        yield Caveat("stopped", f"The run ended before its last question: {record.stopped}")
