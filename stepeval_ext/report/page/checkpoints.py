"""Finds runs that differ in one number, such as a training step, to plot them against it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.page.aligned import RunColumn
from stepeval_ext.report.results import CommonRows

MIN_STEPS = 3
"""A line through two scores says no more than their difference does."""
_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_WORD_BEFORE = re.compile(r"([^\W\d_]+)[\W_]*$")


@dataclass(frozen=True)
class Checkpoints:
    axis: str
    """What the number is called: its argument, or the word before it, as in `step_2000.pt`."""
    steps: Sequence[float]
    """In increasing order."""
    columns: Sequence[RunColumn]
    """The run of each step."""

    def position(self, step: float) -> float:
        """Return where a step lies, from 0 at the first to 1 at the last."""
        return (step - self.steps[0]) / (self.steps[-1] - self.steps[0])


def find_checkpoints(columns: Sequence[RunColumn]) -> Iterator[Checkpoints]:
    """Yield each series among one task's runs. Its runs are comparable, and have the same rows."""
    by_pattern: defaultdict[str, dict[RunColumn, list[tuple[str, float]]]] = defaultdict(dict)
    for column in columns:
        record = column.run.record
        texts = {key: str(value) for key, value in sorted(record.defining_arguments.items())}
        texts["name"] = record.system
        words = {key: _NUMBER.split(text)[::2] for key, text in texts.items()}
        pattern = repr([words, column.task.signature.protocol])
        by_pattern[pattern][column] = [n for pair in texts.items() for n in _numbers(*pair)]
    for members in by_pattern.values():
        # The same number may be in several places, such as a path and the name.
        varying: dict[tuple[float, ...], str] = {}
        for place in zip(*members.values(), strict=True):
            if len(set(steps := tuple(number for _, number in place))) > 1:
                varying.setdefault(steps, place[0][0])
        if len(varying) != 1 or len(members) < MIN_STEPS:
            continue
        ((steps, axis),) = varying.items()
        pairs = combinations(members, 2)
        if len(set(steps)) == len(steps) and all(_comparable(*pair) for pair in pairs):
            by_step = dict(zip(steps, members, strict=True))
            yield Checkpoints(axis, sorted(by_step), [by_step[step] for step in sorted(by_step)])


def _numbers(key: str, text: str) -> Iterator[tuple[str, float]]:
    parts = _NUMBER.split(text)
    for before, number in zip(parts[::2], parts[1::2], strict=False):
        word = _WORD_BEFORE.search(before[-40:])
        yield word[1] if word and len(word[1]) > 1 else key, float(number)


def _comparable(a: RunColumn, b: RunColumn) -> bool:
    return not mismatches(a, b) and CommonRows(a, b).complete
