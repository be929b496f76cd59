"""Chooses the clips to embed first, so that a page of limited size shows every error type."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.report.page import charts
from stepeval_ext.report.page.aligned import AlignedRuns, ReportRow
from stepeval_ext.report.page.audio import AudioFileCache


@dataclass(frozen=True)
class Example:
    row: ReportRow
    outcomes: Sequence[Outcome]
    """One clip, or the two clips on which two runs differ."""

    @property
    def files(self) -> list[Clip]:
        return [outcome.clip for outcome in self.outcomes if outcome.clip]


@dataclass(frozen=True)
class ErrorGroup:
    """Rows with the same label and the same result, or that failed for the same cause."""

    is_error: bool
    """False for a group of right or unscored clips."""
    examples: Sequence[Example]


def error_groups(tasks: Sequence[AlignedRuns]) -> list[ErrorGroup]:
    """Group the rows of all tasks. Errors come first, and larger groups before smaller ones."""
    groups = [group for aligned in tasks for group in _task_groups(aligned)]
    return sorted(groups, key=lambda group: (not group.is_error, -len(group.examples)))


def files_by_priority(groups: Sequence[ErrorGroup], cache: AudioFileCache) -> Iterator[Clip]:
    """Yield an example of each group, then the rest of those rows, then more of each in turn."""

    def playable(example: Example) -> bool:
        return bool(example.files) and all(map(cache.digest, example.files))

    first_examples: list[Example] = []
    chosen: set[Clip] = set()
    for group in groups:
        # A clip on which two runs differ is also an example of one run's error.
        already_chosen = (e for e in group.examples if e.files and chosen.issuperset(e.files))
        if first := next(chain(already_chosen, filter(playable, group.examples)), None):
            first_examples.append(first)
            chosen.update(first.files)
            yield from first.files
    yield from (each.file for first in first_examples for each in cache.inputs(first.row))
    turns = zip_longest(*(group.examples for group in groups))
    for example in (*first_examples, *(example for turn in turns for example in turn if example)):
        yield from example.files
        yield from cache.row_files(example.row)


def _task_groups(aligned: AlignedRuns) -> Iterator[ErrorGroup]:
    metric, initial = next(iter(aligned.metrics), None), aligned.initial_iteration
    groups: defaultdict[tuple[bool, Hashable], list[Example]] = defaultdict(list)
    # Shuffle, or every example would be of the first speaker and the first text.
    rows = random.Random(0).sample(aligned.rows, len(aligned.rows))
    for column in aligned.columns:
        iteration = initial if initial in column.iterations else column.iterations[-1]
        questions = charts.categorical_questions(charts.clips_at(column, iteration))
        for row in rows:
            outcome = row.outcomes.get((column.number, iteration))
            if outcome is None:
                groups[False, None].append(Example(row, ()))
                continue
            result = charts.grade(metric, outcome) if metric else "unscored"
            verdicts = [outcome.verdicts[q].value for q in questions if q in outcome.verdicts]
            failure = outcome.failure if charts.has_failed(metric, outcome) else None
            key = (column.number, failure.cause if failure else (row.item.label, result, *verdicts))
            groups[result not in ("right", "unscored"), key].append(Example(row, [outcome]))
            before = row.outcomes.get((aligned.columns[0].number, iteration))
            if metric and before and (direction := charts.change(metric, before, outcome)):
                pair = Example(row, [before, outcome])
                groups[True, (column.number, row.item.label, direction)].append(pair)

    def worst_first(example: Example) -> float:
        if metric is None:
            return 0
        values = (o.values[metric.name] for o in example.outcomes if metric.name in o.values)
        return min((charts.quality(metric, value) for value in values), default=0)

    for (is_error, _), examples in groups.items():
        yield ErrorGroup(is_error, sorted(examples, key=worst_first))
