"""Listeners' ratings of audio edits, from listening tests and from files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.platforms import read_answer_rows
from stepeval_ext.io.rows import Row, name_key, normalize_name
from stepeval_ext.listening.key import read_key
from stepeval_ext.listening.rated import rated_clips
from stepeval_ext.report.results import TaskResult
from stepeval_ext.suites.critique.weights import EDIT_SCORE, FAITH_SCORE

# The second name of each column is the one that AuditScore uses.
_COLUMNS = {
    EDIT_SCORE: ("effectiveness", "relevance"),
    FAITH_SCORE: ("preservation", "faithfulness"),
}
_NAMES = tuple(name for names in _COLUMNS.values() for name in names)
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
_NO_RATING = re.compile(r"#?n/?a|nan|null|none|[-–—]", re.IGNORECASE)

ClipRatings = Mapping[tuple[str, str], Sequence[float]]
"""Each clip's ratings from 0 to 1, by system name and item id."""
_Rating = tuple[str, tuple[str, str], float]
"""A score's name, a clip and a rating."""


def read_ratings(
    paths: Sequence[Path], results: Sequence[TaskResult], scale: str
) -> dict[str, ClipRatings]:
    """Return the ratings for `edit_score` and for `faith_score`, where there are any."""
    low, high = _parse_scale(scale)
    ratings = {score: defaultdict[tuple[str, str], list[float]](list) for score in _COLUMNS}
    for path in {each.resolve(): each for each in paths}.values():
        found = _in_test(path, results) if path.is_dir() else _in_file(path, results, low, high)
        for score, clip, rating in found:
            ratings[score][clip].append(rating)
    if not any(ratings.values()):
        raise InputError(f"{paths[0]} has no ratings. Fill in effectiveness or preservation.")
    return {score: dict(rated) for score, rated in ratings.items() if rated}


def _in_test(folder: Path, results: Sequence[TaskResult]) -> Iterator[_Rating]:
    key = read_key(folder)
    metric = key.tasks[0].metric
    score = next((score for score, names in _COLUMNS.items() if metric.name in names), None)
    if score is None:
        raise InputError(
            f"The listeners of {folder} were asked for {metric.name}. Give a test made with --kind "
            "mos, and --aspect effectiveness or preservation."
        )
    # By the audio, since a run's name depends on the runs that are given with it.
    systems = {
        (outcome.item_id, outcome.clip.sha256): result.name
        for result in reversed(results)
        for outcome in result.task.outcomes
        if outcome.clip
    }
    clips, unmatched = rated_clips(folder, key), 0
    for clip in clips:
        assert clip.outcome.clip
        if (system := systems.get((clip.item.id, clip.outcome.clip.sha256))) is None:
            unmatched += 1
            continue
        for answer in clip.answers.values():
            yield score, (system, clip.item.id), (float(answer) - 1) / 4  # from 1 to 5
    problem = f"{folder}: no run has {pluralize(unmatched, 'rated clip')} of the test"
    if unmatched == len(clips):
        raise InputError(f"{problem}. Give the runs of {' and '.join(key.systems)}.")
    if unmatched:
        warn(f"{problem}. They are left out.")


def _in_file(
    path: Path, results: Sequence[TaskResult], low: float, high: float
) -> Iterator[_Rating]:
    rows = read_answer_rows(path, ("id", *_NAMES), _NAMES)
    columns = _columns(path, {normalize_name(name) for row in rows for name in row.fields})
    clips = {
        (name_key(result.name), name_key(item.id)): (result.name, item.id)
        for result in results
        for item in result.task.items
    }
    needs_system = len(results) > 1 or any(row.text("system") for row in rows)
    unmatched = []
    for row in rows:
        system = row.require("system") if needs_system else results[0].name
        clip = clips.get((name_key(system), name_key(row.require("id"))))
        if clip is None:
            unmatched.append(f"{system}/{row.require('id')} (line {row.line})")
            continue
        for score, column in columns.items():
            if (rating := _rating(row, column, low, high)) is not None:
                yield score, clip, rating
    if unmatched:
        systems = ", ".join(result.name for result in results)
        problem = (
            f"{path}: no run has the clip of {pluralize(len(unmatched), 'row')}: "
            f"{format_list(unmatched)}. The runs' systems are {systems}"
        )
        if len(unmatched) == len(rows):
            raise InputError(f"{problem}. Use those names, and the manifest's ids.")
        warn(f"{problem}. Those rows are left out.")


def _parse_scale(text: str) -> tuple[float, float]:
    match = re.fullmatch(rf"({_NUMBER})\s*[:-]\s*({_NUMBER})", text.strip())
    if not match or _number(match[1]) >= _number(match[2]):
        raise InputError(f"--scale is '{text}'. Give the worst and the best rating, as 1:5.")
    return _number(match[1]), _number(match[2])


def _rating(row: Row, column: str, low: float, high: float) -> float | None:
    """Return the row's rating scaled to 0 to 1, or None if it has none."""
    text = unicodedata.normalize("NFKC", row.text(column) or "")
    if not text or _NO_RATING.fullmatch(text):
        return None
    if not re.fullmatch(_NUMBER, text) or not low <= _number(text) <= high:
        raise row.error(
            f"'{column}' is '{text}'. Give a number from {low:g} to {high:g}, "
            "leave it empty, or name your scale with --scale."
        )
    return (_number(text) - low) / (high - low)


def _columns(path: Path, present: set[str]) -> dict[str, str]:
    columns = {}
    for score, names in _COLUMNS.items():
        if given := [name for name in names if name in present]:
            columns[score] = given[0]
        elif typo := nearest(names[0], present, cutoff=0.8):
            raise InputError(f"{path} has a column '{typo}'. Rename it to '{names[0]}'.")
    if not columns:
        raise InputError(f"{path} has no ratings. Add a column effectiveness or preservation.")
    return columns


def _number(text: str) -> float:
    return float(text.replace(",", "."))
