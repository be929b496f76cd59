"""Chooses the clips to embed first, since a page has room for only a few hundred."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.report.page import charts
from stepeval_ext.report.page.aligned import AlignedRuns, ReportRow
from stepeval_ext.report.page.audio import AudioFileCache

# So many of the commonest mistakes of each run on each task get so many rows before any other.
_MAIN_MISTAKES, _ROWS_OF_EACH = 5, 3


@dataclass(frozen=True)
class Example:
    row: ReportRow
    run: int
    outcomes: Sequence[Outcome]
    """One clip, or the two clips on which two runs differ."""

    @property
    def files(self) -> list[Clip]:
        return [outcome.clip for outcome in self.outcomes if outcome.clip]

    @property
    def every_iteration(self) -> list[Clip]:
        return [o.clip for (run, _), o in self.row.outcomes.items() if run == self.run and o.clip]


@dataclass(frozen=True)
class ErrorGroup:
    """Rows with the same label and the same result, or that failed for the same cause."""

    task: str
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

    The lists are: the mistakes, each at every iteration; one clip of each group; and the rows
    that differ.
    """
    chosen: set[Clip] = set()

    def playable(example: Example) -> bool:
        return bool(example.files) and all(map(cache.digest, example.files))

    def clips(examples: Iterable[Example], whole: bool = False) -> Iterator[list[Clip]]:
        for example in examples:
            files = [*example.files, *(example.every_iteration if whole else ())]
            if not chosen.issuperset(files) and playable(example):
                yield [*files, *(each.file for each in cache.inputs(example.row))]

    def one_of_each() -> Iterator[Example]:
        for group in groups:
            # A clip on which two runs differ is also an example of one run's error.
            if not any(each.files and chosen.issuperset(each.files) for each in group.examples):
                yield from islice(filter(playable, group.examples), 1)

    mistakes = [group for group in groups if group.is_error and not group.is_difference]
    differences = [group for group in groups if group.is_difference]
    lists = (
        clips(chain(_main_mistakes(mistakes, playable), _interleave(mistakes, 1)), whole=True),
        clips(one_of_each()),
        clips(_interleave(differences, 1)),
    )
    waiting = deque(lists)
    while waiting:
        if files := next(current := waiting.popleft(), None):
            chosen.update(files)
            yield from files
            waiting.append(current)
    for example in _interleave(groups, 0):
        yield from example.files
        yield from cache.row_files(example.row)


def _main_mistakes(
    mistakes: Sequence[ErrorGroup], playable: Callable[[Example], bool]
) -> list[Example]:
    """Return a few rows of each. A commoner mistake is one row ahead of the next."""
    places = Counter[tuple[str, int]]()
    ranked: list[tuple[int, Example]] = []
    for group in mistakes:
        place = places[key := (group.task, group.examples[0].run)]
        if place < _MAIN_MISTAKES:
            examples = list(islice(filter(playable, group.examples), _ROWS_OF_EACH))
            ranked += enumerate(examples, start=place)
            places[key] += bool(examples)
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])]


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
                groups[False, None].append(Example(row, column.number, ()))
                continue
            result = charts.grade(metric, outcome) if metric else "unscored"
            verdicts = [outcome.verdicts[q].value for q in questions if q in outcome.verdicts]
            failure = outcome.failure if charts.has_failed(metric, outcome) else None
            key = (column.number, failure.cause if failure else (row.item.label, result, *verdicts))
            is_error = result not in ("right", "unscored")
            groups[is_error, key].append(Example(row, column.number, [outcome]))
            before = row.outcomes.get((aligned.columns[0].number, iteration))
            if metric and before and (direction := charts.change(metric, before, outcome)):
                pair = Example(row, column.number, [before, outcome])
                groups[True, (column.number, row.item.label, direction)].append(pair)

    def worst_first(example: Example) -> float:
        if metric is None:
            return 0
        values = (o.values[metric.name] for o in example.outcomes if metric.name in o.values)
        return min((charts.quality(metric, value) for value in values), default=0)

    for (is_error, _), examples in groups.items():
        yield ErrorGroup(aligned.name, is_error, sorted(examples, key=worst_first))
