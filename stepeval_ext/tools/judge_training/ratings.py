"""Listeners' ratings of edits, matched to the clips of some runs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.rows import Row, plain_name, read_rows
from stepeval_ext.report.results import TaskResult
from stepeval_ext.suites.critique.weights import EDIT_SCORE, FAITH_SCORE

# The second name of each is AuditScore's.
COLUMNS = {
    EDIT_SCORE: ("effectiveness", "relevance"),
    FAITH_SCORE: ("preservation", "faithfulness"),
}
_NAMES = tuple(name for names in COLUMNS.values() for name in names)
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
_NO_RATING = re.compile(r"#?n/?a|nan|null|none|[-–—]", re.IGNORECASE)

Ratings = Mapping[tuple[str, str], float]
"""From 0 to 1, by an entry's name and an item's id. Several of one clip are averaged."""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> "Scale":
        match = re.fullmatch(rf"({_NUMBER})\s*[:-]\s*({_NUMBER})", text.strip())
        if not match or _number(match[1]) >= _number(match[2]):
            raise InputError(f"--scale is '{text}'. Give the worst and the best rating, as 1:5.")
        return cls(_number(match[1]), _number(match[2]))

    def share(self, row: Row, column: str) -> float | None:
        text = unicodedata.normalize("NFKC", row.text(column) or "")
        if not text or _NO_RATING.fullmatch(text):
            return None
        if not re.fullmatch(_NUMBER, text) or not self.low <= _number(text) <= self.high:
            raise row.error(
                f"'{column}' is '{text}'. Give a number from {self.low:g} to {self.high:g}, "
                "leave it empty, or name your scale with --scale."
            )
        return (_number(text) - self.low) / (self.high - self.low)


def read_ratings(path: Path, entries: Sequence[TaskResult], scale: Scale) -> dict[str, Ratings]:
    """By the score that they are for."""
    rows = read_rows(path, ("id", *_NAMES))
    columns = _columns(path, {plain_name(name) for row in rows for name in row.fields})
    clips = {
        (_plain(entry.name), _plain(item.id)): (entry.name, item.id)
        for entry in entries
        for item in entry.task.items
    }
    named = len(entries) > 1 or any(row.text("system") for row in rows)
    found = {score: defaultdict[tuple[str, str], list[float]](list) for score in columns}
    strays = []
    for row in rows:
        system = row.require("system") if named else entries[0].name
        clip = clips.get((_plain(system), _plain(row.require("id"))))
        if clip is None:
            strays.append(f"{system}/{row.require('id')} (line {row.line})")
            continue
        for score, column in columns.items():
            if (share := scale.share(row, column)) is not None:
                found[score][clip].append(share)
    if strays:
        problem = (
            f"{path}: no run has the clip of {pluralize(len(strays), 'row')}: {format_list(strays)}. "
            f"The runs' systems are {', '.join(entry.name for entry in entries)}"
        )
        if len(strays) == len(rows):
            raise InputError(f"{problem}. Use those names, and the manifest's ids.")
        warn(f"{problem}. Those rows are left out.")
    return {
        score: {clip: fmean(shares) for clip, shares in rated.items()}
        for score, rated in found.items()
        if rated or not any(found.values())
    }


def _columns(path: Path, present: set[str]) -> dict[str, str]:
    columns = {}
    for score, names in COLUMNS.items():
        if given := [name for name in names if name in present]:
            columns[score] = given[0]
        elif slip := nearest(names[0], present, cutoff=0.8):
            raise InputError(f"{path} has a column '{slip}'. Rename it to '{names[0]}'.")
    if not columns:
        raise InputError(f"{path} has no ratings. Add a column effectiveness or preservation.")
    return columns


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).lower().split())
