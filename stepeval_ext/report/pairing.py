"""The rows that entries have in common, their scores on those, and the paired test."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.report.results import TaskResult
from stepeval_ext.stats.aggregate import Slice, paired_difference, score_rows
from stepeval_ext.stats.paired import PairedDifference


class CommonRows:
    """Matches the rows once, for any number of slices. It does not check the signatures."""

    def __init__(self, *entries: TaskResult) -> None:
        self.entries = entries
        first, *others = entries
        self.items = list(first.task.items)
        self.ids = [[item.id] for item in self.items]
        """For each of `items`, its id in each entry."""
        for entry in others:
            if list(entry.task.items) == self.items:  # the usual case, and many times quicker
                self.ids = [[*ids, ids[0]] for ids in self.ids]
                continue
            twins = matched(self.items, entry.task.items)
            self.ids = [[*ids, twins[ids[0]].id] for ids in self.ids if ids[0] in twins]
            self.items = [_fuller(item, twins[item.id]) for item in self.items if item.id in twins]

    @property
    def complete(self) -> bool:
        """Whether no entry has a row that another lacks."""
        return all(len(entry.task.items) == len(self.items) for entry in self.entries)

    def scores(self, part: Slice) -> list[Score]:
        """Each entry's, on the rows that have a value in all. Empty if there are none."""
        items, columns = self._valued(part)
        return [score_rows(part.metric, items, values) for values in columns]

    def difference(self, part: Slice) -> PairedDifference | None:
        """Of two entries: the second less the first, on the rows that have a value in both."""
        items, columns = self._valued(part)
        return paired_difference(part.metric, items, *columns) if items else None

    def _valued(self, part: Slice) -> tuple[list[Item], list[tuple[float, ...]]]:
        known = [entry.values.get((part.metric.name, part.iteration), {}) for entry in self.entries]
        items, rows = [], []
        for item, ids in zip(self.items, self.ids, strict=True):
            if part.holds(item):
                row = [values[i] for values, i in zip(known, ids, strict=True) if i in values]
                if len(row) == len(ids):
                    items.append(item)
                    rows.append(row)
        return items, list(zip(*rows, strict=True))


def detectable(
    found: PairedDifference, metric: Metric, level: float, margin: float = 0
) -> float | None:
    """The true difference that a one-sided test beyond `margin` finds. At most the whole range."""
    if (size := found.detectable(level)) is None:
        return None
    return margin + size if metric.high is None else min(margin + size, metric.high - metric.low)


def shared_iterations(entries: Sequence[TaskResult]) -> list[Iteration]:
    return [n for n in entries[0].iterations if all(n in e.iterations for e in entries)]


def matched(ours: Sequence[Item], theirs: Sequence[Item]) -> dict[str, Item]:
    """Their item for each of our ids that has one: by id, else by speaker, label and text."""
    left = {item.id: item for item in theirs}
    twins = {i.id: left.pop(i.id) for i in ours if i.id in left and _agree(i, left[i.id])}
    # Rows that repeat a text are the same request, so it is no matter which meets which.
    waiting: defaultdict[tuple[str, ...], list[Item]] = defaultdict(list)
    for item in left.values():
        waiting[_content(item)].append(item)
    for item in ours:
        if item.id not in twins and item.text and (same := waiting[_content(item)]):
            twins[item.id] = same.pop(0)
    return twins


def _content(item: Item) -> tuple[str, ...]:
    text = " ".join(unicodedata.normalize("NFC", item.text).split())
    return item.speaker.lower(), item.label.lower(), text


def _agree(one: Item, other: Item) -> bool:
    """An id alone is not enough: a judged JSONL may have only a file's name for one."""
    return one == other or all(
        not x or not y or _words(x) == _words(y)
        for x, y in zip(_content(one), _content(other), strict=True)
    )


def _words(text: str) -> str:
    """Without the punctuation that an editor may have changed."""
    return "".join(filter(str.isalnum, text))


def _fuller(one: Item, other: Item) -> Item:
    """With the text and language from whichever has them, since errors are clustered on those."""
    if one.text and one.lang:
        return one
    return replace(one, text=one.text or other.text, lang=one.lang or other.lang)
