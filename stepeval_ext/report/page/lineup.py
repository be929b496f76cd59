"""The runs of a report, lined up by task and by row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.report import results as compared
from stepeval_ext.report.pairing import matched
from stepeval_ext.report.runs import Run
from stepeval_ext.stats.aggregate import coverage, score_all


@dataclass(frozen=True)
class Entry:
    """One run's part in a task."""

    run: int
    """Its place among the runs that were given."""
    task: TaskRecord
    """With the scores and the coverage recomputed from its outcomes."""
    stored: compared.TaskResult
    iterations: Sequence[Iteration]


@dataclass(frozen=True, eq=False)
class Row:
    item: Item
    voices: list[Path] = field(default_factory=list)
    """Where each run had the prompt voice."""
    inputs: dict[str, list[Clip]] = field(default_factory=dict)
    """Likewise, each recording that comes with the row, by name."""
    outcomes: dict[tuple[int, Iteration], Outcome] = field(default_factory=dict)
    """By run and iteration."""


@dataclass(frozen=True)
class Lineup:
    name: str
    entries: Sequence[Entry]
    rows: Sequence[Row]
    metrics: Sequence[Metric]
    """Those that some clip has a value for, the headline first."""
    iterations: Sequence[Iteration]

    @property
    def shared_iterations(self) -> list[Iteration]:
        return [n for n in self.iterations if all(n in e.iterations for e in self.entries)]

    @property
    def opening_iteration(self) -> Iteration:
        return (self.shared_iterations or self.entries[0].iterations)[-1]


def run_letter(run: int) -> str:
    return chr(ord("A") + run) if run < 26 else str(run + 1)


def line_up(runs: Sequence[Run]) -> list[Lineup]:
    by_task: defaultdict[str, list[Entry]] = defaultdict(list)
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
            stored = compared.TaskResult(run_letter(number), run, task)
            by_task[task.name].append(Entry(number, scored, stored, stored.iterations))
    return [_lineup(name, entries) for name, entries in by_task.items()]


def _lineup(name: str, entries: Sequence[Entry]) -> Lineup:
    metrics: dict[str, Metric] = {}
    for task in (entry.task for entry in entries):
        valued = {name for outcome in task.outcomes for name in outcome.values}
        metrics |= {m.name: m for m in task.metrics if m.name in valued - metrics.keys()}
    headline = {name for entry in entries for name in entry.task.headline}
    iterations = {n for entry in entries for n in entry.iterations}
    return Lineup(
        name,
        entries,
        _rows(entries),
        sorted(metrics.values(), key=lambda metric: metric.name not in headline),
        sorted(iterations, key=lambda n: -1 if n is None else n),
    )


def _rows(entries: Sequence[Entry]) -> list[Row]:
    rows: list[Row] = []
    earlier: list[tuple[Sequence[Item], dict[str, Row]]] = []
    for entry in entries:
        own: dict[str, Row] = {}
        for items, theirs in earlier:
            taken = set(own.values())
            free = [item for item in items if theirs[item.id] not in taken]
            twins = matched(free, [item for item in entry.task.items if item.id not in own])
            own |= {twin.id: theirs[their_id] for their_id, twin in twins.items()}
        for item in entry.task.items:
            if item.id not in own:
                own[item.id] = Row(item)
                rows.append(own[item.id])
            if item.voice_audio:
                own[item.id].voices.append(item.voice_audio)
            for name, clip in item.inputs.items():
                own[item.id].inputs.setdefault(name, []).append(clip)
        for outcome in entry.task.outcomes:
            own[outcome.item_id].outcomes[entry.run, outcome.iteration] = outcome
        earlier.append((entry.task.items, own))
    return rows
