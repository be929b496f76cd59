"""Chooses the clips to embed first, since a page has room for only a few hundred."""

import random
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.report.page import charts
from stepeval_ext.report.page.aligned import AlignedRuns, ReportRow
from stepeval_ext.report.page.audio import AudioFileCache

_WHOLE_ROWS = 3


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

    @property
    def is_difference(self) -> bool:
        return len(self.examples[0].outcomes) > 1


def error_groups(tasks: Sequence[AlignedRuns]) -> list[ErrorGroup]:
    """Group the rows of all tasks. Errors come first, and larger groups before smaller ones."""
    groups = [group for aligned in tasks for group in _task_groups(aligned)]
    return sorted(groups, key=lambda group: (not group.is_error, -len(group.examples)))


def files_by_priority(groups: Sequence[ErrorGroup], cache: AudioFileCache) -> Iterator[Clip]:
    """Take examples in turn from three lists, and then yield the rest, as whole rows.

    The lists are: one of each group; the mistakes, mostly the commonest; and the rows that differ.
    """
    chosen: set[Clip] = set()

    def playable(example: Example) -> bool:
        return bool(example.files) and all(map(cache.digest, example.files))

    def clips(examples: Iterable[Example]) -> Iterator[list[Clip]]:
        for example in examples:
            if not chosen.issuperset(example.files) and playable(example):
                yield [*example.files, *(each.file for each in cache.inputs(example.row))]

    def one_of_each() -> Iterator[list[Clip]]:
        first_examples = []
        for group in groups:
            # A clip on which two runs differ is also an example of one run's error.
            already_chosen = (e for e in group.examples if e.files and chosen.issuperset(e.files))
            if first := next(chain(already_chosen, filter(playable, group.examples)), None):
                first_examples.append(first)
                yield from clips([first])
        yield from (cache.row_files(first.row) for first in first_examples[:_WHOLE_ROWS])

    mistakes = [group for group in groups if group.is_error and not group.is_difference]
    differences = [group for group in groups if group.is_difference]
    lists = one_of_each(), clips(_interleave(mistakes, 2)), clips(_interleave(differences, 1))
    waiting = deque(lists)
    while waiting:
        if files := next(current := waiting.popleft(), None):
            chosen.update(files)
            yield from files
            waiting.append(current)
    for example in _interleave(groups, 0):
        yield from example.files
        yield from cache.row_files(example.row)


def _interleave(groups: Sequence[ErrorGroup], power: int) -> list[Example]:
    """Order the examples so that a group's share of any first N follows its size to `power`."""
    ranked = (
        (n / len(group.examples) ** power, example)
        for group in groups
        for n, example in enumerate(group.examples, start=1)
    )
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])]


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
