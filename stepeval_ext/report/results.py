"""One system's results on one task, and how the rows of several such results are paired."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.rows import name_key
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import failure_percent
from stepeval_ext.report.task_info import own_data
from stepeval_ext.stats.aggregate import (
    GroupedItems,
    Slice,
    any_row_succeeded,
    clip_rates,
    clip_sizes,
    coverage,
    iterations_of,
)
from stepeval_ext.stats.completeness import (
    all_rows_failed,
    distrust_of_judge,
    identical_clips,
    lost_rows,
    low_coverage,
    uneven_losses,
)
from stepeval_ext.stats.means import Floats
from stepeval_ext.stats.paired import PairedDifference

USUAL_PROTOCOLS = ("iterative", "none", UNKNOWN)
"""Under any other, the clips were not made as the task says."""


class Caveat(NamedTuple):
    """What a reader must know before trusting a score or a difference."""

    name: str
    """A word or two. The leaderboard's JSON uses it as a key."""
    text: str

    def __str__(self) -> str:
        return f"{self.name}. {self.text}"


@dataclass(frozen=True, eq=False)
class TaskResult:
    """One task of one run. It is computed from the outcomes, never from the stored scores."""

    name: str
    """The name to show for the system."""
    run: StoredRun
    task: TaskRecord

    @cached_property
    def values(self) -> Mapping[tuple[str, Iteration], Mapping[str, float]]:
        """The clips' values, by metric name and iteration, then by item id.

        Empty if no row succeeded, so that no report gives such a task a score.
        """
        if not any_row_succeeded(self.task.outcomes):
            return {}
        values: defaultdict[tuple[str, Iteration], dict[str, float]] = defaultdict(dict)
        for outcome in self.task.outcomes:
            for name, value in outcome.values.items():
                values[name, outcome.iteration][outcome.item_id] = value
        return dict(values)

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        """The metrics to compare for which some clip has a value, headline metrics first."""
        scored = {name for name, _ in self.values}
        ordered = sorted(self.task.metrics, key=lambda m: m.name not in self.task.headline)
        return {m.name: m for m in ordered if m.name in scored and not m.informational}

    @cached_property
    def iterations(self) -> list[Iteration]:
        return iterations_of(self.task.outcomes)

    @cached_property
    def coverage(self) -> float:
        return coverage(self.task.outcomes)

    @cached_property
    def grouped(self) -> GroupedItems:
        return GroupedItems(self.task.items)

    def column(self, part: Slice) -> Floats:
        """Return each item's value of the slice's metric at its iteration. NaN if it has none."""
        if (key := (part.metric.name, part.iteration_in(self.iterations))) not in self._columns:
            values = self.values.get(key, {})
            self._columns[key] = np.array(
                [values.get(i.id, np.nan) for i in self.task.items], float
            )
        return self._columns[key]

    @cached_property
    def _columns(self) -> dict[tuple[str, Iteration], Floats]:
        return {}

    def score(self, part: Slice) -> Score | None:
        return self.grouped.score(part, self.column(part), self.sizes(part))

    def sizes(self, part: Slice) -> Floats | None:
        iteration = part.iteration_in(self.iterations)
        clips = (each for each in self.task.outcomes if each.iteration == iteration)
        return clip_sizes(part.metric, self.task.items, clips)

    def scores_at(self, iteration: Iteration) -> dict[Metric, Score]:
        """Score each metric on all of this result's rows, as its run did."""
        parts = (Slice(name, metric, iteration) for name, metric in self.metrics.items())
        return {part.metric: score for part in parts if (score := self.score(part))}

    def final_scores(self) -> dict[Metric, Score]:
        """Score each metric at the last iteration, those to show with the headline too."""
        metrics = dict.fromkeys([*self.task.shown_metrics, *self.metrics.values()])
        parts = (Slice(metric.name, metric, self.iterations[-1]) for metric in metrics)
        return {part.metric: score for part in parts if (score := self.score(part))}

    def caveats(self) -> Iterator[Caveat]:
        """Yield each reason why this result cannot be ranked. Other reports warn of them."""
        task, rows = self.task, len(self.task.items)
        if task.signature.trial:
            yield Caveat("trial", "A trial's scores cannot rank systems.")
        if task.signature.stopped_early:
            yield Caveat(
                "stopped early",
                f"It was tested against a baseline, and ended after {rows:,} of the task's "
                f"{task.total_items:,} rows. Its score depends on when it stopped.",
            )
        elif rows < task.total_items:
            yield Caveat("partial", f"It has {rows:,} of the task's {task.total_items:,} rows.")
        if task.signature.mixed:
            models = " and ".join(task.signature.answered_by)
            yield Caveat("mixed", f"Its verdicts come from {models}.")
        if task.judged and (problem := low_coverage(task.outcomes, task.min_coverage)):
            yield Caveat("low coverage", f"It has {problem}.")
        elif self.run.kept_percent:
            yield Caveat("low coverage", lost_rows(self.run.kept_percent))
        if problem := all_rows_failed(task.outcomes):
            yield Caveat("no scores", problem)
        if problem := distrust_of_judge(task.metrics, task.outcomes):
            yield Caveat("untrusted judge", problem)

    def notes(self) -> Iterator[Caveat]:
        """Yield what else a reader should know about the clips. These do not prevent a ranking."""
        task = self.task
        if failed := sum(outcome.system_failed for outcome in task.outcomes):
            yield Caveat(
                "failures",
                f"The system failed on {failed:,} of {pluralize(len(task.outcomes), 'clip')} "
                f"(failure_rate {failure_percent(task.failure_rate)}%). They count against it.",
            )
        for text in uneven_losses(task.items, task.outcomes):
            yield Caveat("uneven losses", text)
        if identical := identical_clips(task):
            yield Caveat("identical clips", identical)

    def conditions(self) -> Iterator[str]:
        """Yield each way in which the clips were not made as the task says."""
        signature = self.task.signature
        if signature.protocol not in USUAL_PROTOCOLS:
            yield f"protocol {signature.protocol}"
        if signature.voices == "preset" and any(item.voice_audio for item in self.task.items):
            yield "preset voices"

    def warnings(self) -> list[str]:
        """Return the warnings to show beside these scores."""
        caveats = *self.caveats(), *self.notes()
        return [*(f"{self.name} on {self.task.name}: {c}" for c in caveats), *self.run.warnings]

    def document(self) -> dict[str, object]:
        """Return the entry for this result in a command's JSON."""
        return {
            "task": self.task.name,
            "system": self.name,
            "rows": len(self.task.items),
            "total_rows": self.task.total_items,
            "last_iteration": self.iterations[-1],
            "own_data": own_data(self.task),
            **clip_rates(self.task.outcomes),
        }


def results_by_task(runs: Sequence[StoredRun]) -> dict[str, list[TaskResult]]:
    """Group the runs' results by task name, in the order of the runs."""
    by_task: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for name, run in zip(distinct_names(runs), runs, strict=True):
        for task in run.record.tasks:
            by_task[task.name].append(TaskResult(name, run, task))
    return dict(by_task)


def shared_iterations(results: Sequence[TaskResult]) -> list[Iteration]:
    return [n for n in results[0].iterations if all(n in each.iterations for each in results)]


def final_slice(metric: Metric, results: Iterable[TaskResult]) -> Slice:
    """Return the slice of each result's own last iteration."""
    return Slice.at_end(metric, {result.iterations[-1] for result in results})


class CommonRows:
    """The rows that all of some results have. It does not check their signatures."""

    def __init__(self, *results: TaskResult) -> None:
        self.results = results
        first, *others = results
        self._grouped = first.grouped
        self._positions = [np.arange(len(first.task.items))]
        """For each result, where it has each of `items`."""
        for result in others:
            items, theirs = self.items, result.task.items
            if tuple(theirs) == tuple(items):  # the usual case, and many times faster
                self._positions.append(np.arange(len(items)))
                continue
            matches = match_items(items, theirs)
            kept = [n for n, item in enumerate(items) if item.id in matches]
            position = {item.id: n for n, item in enumerate(theirs)}
            found = np.array([position[matches[items[n].id].id] for n in kept], dtype=np.intp)
            self._positions = [*(each[kept] for each in self._positions), found]
            self._grouped = GroupedItems([_fill_in(items[n], matches[items[n].id]) for n in kept])

    @property
    def items(self) -> Sequence[Item]:
        return self._grouped.items

    @property
    def ids(self) -> Iterator[tuple[str, ...]]:
        """For each of `items`, its id in each result."""
        located = zip(self.results, self._positions, strict=True)
        return zip(*([each.task.items[n].id for n in at] for each, at in located), strict=True)

    @property
    def complete(self) -> bool:
        """Whether all the results have the same rows."""
        return all(len(result.task.items) == len(self.items) for result in self.results)

    def scores(self, part: Slice) -> list[Score]:
        """Score each result on the rows that have a value in all. Empty if there is no such row."""
        columns = np.array(self._columns(part))
        columns[:, np.isnan(columns).any(axis=0)] = np.nan
        return [score for values in columns if (score := self._grouped.score(part, values))]

    def own_scores(self, part: Slice) -> list[Score | None]:
        """Score each result on those of the rows that it has a value for."""
        scores = []
        for result, at in zip(self.results, self._positions, strict=True):
            values, sizes = result.column(part)[at], result.sizes(part)
            scores.append(self._grouped.score(part, values, None if sizes is None else sizes[at]))
        return scores

    def pair(self, a: TaskResult, b: TaskResult) -> "CommonRows":
        """Return two of the results, on the rows that all have."""
        pair = copy(self)
        pair.results = a, b
        pair._positions = [self._positions[self.results.index(each)] for each in (a, b)]
        return pair

    def difference(self, part: Slice) -> PairedDifference | None:
        """Return the second result minus the first, on the rows that have a value in both."""
        return self._grouped.difference(part, *self._columns(part))

    def _columns(self, part: Slice) -> list[Floats]:
        located = zip(self.results, self._positions, strict=True)
        return [each.column(part)[positions] for each, positions in located]


def match_items(ours: Sequence[Item], theirs: Sequence[Item]) -> dict[str, Item]:
    """Map our ids to their items. Items match by id, or else by speaker, label and text."""
    unmatched = {item.id: item for item in theirs}
    matches = {}
    for item in ours:
        # An id alone is not enough, because a judged JSONL may use a file's name as the id.
        if item.id in unmatched and _same_content(item, unmatched[item.id]):
            matches[item.id] = unmatched.pop(item.id)
    if not unmatched or len(matches) == len(ours):
        return matches
    # Rows with the same content are the same request, so they can be matched in any order.
    by_content: defaultdict[tuple[str, ...], list[Item]] = defaultdict(list)
    for item in unmatched.values():
        by_content[_content(item)].append(item)
    for item in ours:
        if item.id not in matches and item.text and (same := by_content[_content(item)]):
            matches[item.id] = same.pop(0)
    return matches


def _content(item: Item) -> tuple[str, ...]:
    text = " ".join(unicodedata.normalize("NFC", item.text).split())
    return name_key(item.speaker), name_key(item.label), text


def _same_content(one: Item, other: Item) -> bool:
    """Compare the fields that both have. Punctuation is ignored, since editors may change it."""
    return one == other or all(
        not x or not y or list(filter(str.isalnum, x)) == list(filter(str.isalnum, y))
        for x, y in zip(_content(one), _content(other), strict=True)
    )


def _fill_in(item: Item, match: Item) -> Item:
    """Copy a missing text or language from `match`, because errors are clustered on those."""
    if item.text and item.lang:
        return item
    return replace(item, text=item.text or match.text, lang=item.lang or match.lang)
