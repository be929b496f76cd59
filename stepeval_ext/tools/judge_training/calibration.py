"""Weights for `edit_score` and `faith_score`, fitted to listeners' ratings of some runs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.rows import Row, normalize_name, read_rows
from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.results import TaskResult, results_by_task
from stepeval_ext.report.runs import Run
from stepeval_ext.stats import calibration
from stepeval_ext.stats.calibration import Correlation, correlation
from stepeval_ext.stats.means import Floats
from stepeval_ext.suites.critique.dataset import SOURCE
from stepeval_ext.suites.critique.scoring import SIGNAL_FAITH, WEIGHTS
from stepeval_ext.suites.critique.weights import (
    CAPTION_METRICS,
    DEFAULTS,
    EDIT_SCORE,
    FAITH_SCORE,
    Formula,
)

_MIN_CLIPS_PER_TERM = 3
# The second name of each column is the one that AuditScore uses.
_COLUMNS = {
    EDIT_SCORE: ("effectiveness", "relevance"),
    FAITH_SCORE: ("preservation", "faithfulness"),
}
_NAMES = tuple(name for names in _COLUMNS.values() for name in names)
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
_NO_RATING = re.compile(r"#?n/?a|nan|null|none|[-–—]", re.IGNORECASE)

ClipRatings = Mapping[tuple[str, str], float]
"""From 0 to 1, by system name and item id. Several ratings of one clip are averaged."""


def read_ratings(path: Path, results: Sequence[TaskResult], scale: str) -> dict[str, ClipRatings]:
    """Return the ratings for `edit_score` and for `faith_score`, where the file has them."""
    low, high = _parse_scale(scale)
    rows = read_rows(path, ("id", *_NAMES))
    columns = _columns(path, {normalize_name(name) for row in rows for name in row.fields})
    clips = {
        (_normalize(result.name), _normalize(item.id)): (result.name, item.id)
        for result in results
        for item in result.task.items
    }
    needs_system = len(results) > 1 or any(row.text("system") for row in rows)
    ratings = {score: defaultdict[tuple[str, str], list[float]](list) for score in columns}
    unmatched = []
    for row in rows:
        system = row.require("system") if needs_system else results[0].name
        clip = clips.get((_normalize(system), _normalize(row.require("id"))))
        if clip is None:
            unmatched.append(f"{system}/{row.require('id')} (line {row.line})")
            continue
        for score, column in columns.items():
            if (rating := _rating(row, column, low, high)) is not None:
                ratings[score][clip].append(rating)
    if unmatched:
        systems = ", ".join(result.name for result in results)
        problem = (
            f"{path}: no run has the clip of {pluralize(len(unmatched), 'row')}: "
            f"{format_list(unmatched)}. The runs' systems are {systems}"
        )
        if len(unmatched) == len(rows):
            raise InputError(f"{problem}. Use those names, and the manifest's ids.")
        warn(f"{problem}. Those rows are left out.")
    return {
        score: {clip: fmean(values) for clip, values in rated.items()}
        for score, rated in ratings.items()
        if rated or not any(ratings.values())
    }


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


def _normalize(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


@dataclass(frozen=True)
class RatingCorrelations:
    by_clip: Correlation | None
    by_system: Correlation | None


@dataclass(frozen=True)
class WeightsFit:
    formula: Formula
    """Fitted to all the clips."""
    clips: int
    sources: int
    systems: int
    left_out: int
    """Rated clips that lack a critique or a caption metric."""
    agreement: Mapping[str, RatingCorrelations]
    """For `calibrated` on held-out clips, and for each score that needs no fit on those clips."""


def critique_results(runs: Sequence[Run]) -> list[TaskResult]:
    """Return the runs' tasks that have caption metrics. They may differ only in their weights."""
    all_results = [result for results in results_by_task(runs).values() for result in results]
    results = [result for result in all_results if result.metrics.keys() & set(CAPTION_METRICS)]
    for run in runs:
        if sum(other.path.samefile(run.path) for other in runs) > 1:
            raise InputError(f"{run.path} is given twice. Give each run once.")
        if not any(result.run is run for result in results):
            raise InputError(
                f"{run.path} has no caption metrics. Give runs of audio_edit_critique with a judge."
            )
    for a, b in combinations(results, 2):
        if differences := [str(each) for each in mismatches(a, b) if each.part != WEIGHTS]:
            raise InputError(
                f"{a.name} and {b.name} cannot be fitted together, since their signatures differ "
                f"in {', '.join(differences)}. Run one of them again with the other's settings."
            )
    return results


def fit_weights(score: str, results: Sequence[TaskResult], ratings: ClipRatings) -> WeightsFit:
    """Fit the weights of `score` to the ratings, and cross-validate them by source clip."""
    names = [name for name in CAPTION_METRICS if all(name in each.metrics for each in results)]
    # A failed or silent clip has no critique, and scores 0 whatever the weights.
    values = {
        (result.name, outcome.item_id): outcome.values
        for result in results
        for outcome in result.task.outcomes
        if outcome.verdicts and outcome.values.keys() >= set(names)
    }
    clips = sorted(values.keys() & ratings.keys())
    source_of = _source_groups(results)
    sources, systems = [source_of[item] for _, item in clips], [system for system, _ in clips]
    min_clips = _MIN_CLIPS_PER_TERM * (len(names) + 1)
    if len(clips) < min_clips or len(set(sources)) < calibration.FOLDS:
        raise InputError(
            f"{score} has {pluralize(len(clips), 'rated clip')} with a critique, from "
            f"{pluralize(len(set(sources)), 'source clip')}. Rate at least {min_clips}, from "
            f"{calibration.FOLDS} source clips or more."
        )
    targets = np.array([ratings[clip] for clip in clips])
    if not np.ptp(targets):
        raise InputError(f"Every rating for {score} is the same. Rate good and bad edits.")
    features = np.array([[values[clip][name] for name in names] for clip in clips])

    scores = {"calibrated": calibration.cross_val_predict(features, targets, sources)}
    if DEFAULTS[score].weights.keys() <= set(names):
        scores["default"] = np.array([DEFAULTS[score](values[clip]) for clip in clips])
    if score == FAITH_SCORE and all(SIGNAL_FAITH.name in values[clip] for clip in clips):
        scores[SIGNAL_FAITH.name] = np.array([values[clip][SIGNAL_FAITH.name] for clip in clips])
    agreement = {name: _correlations(each, targets, systems) for name, each in scores.items()}
    bias, weights = calibration.fit_sigmoid(features, targets)
    rounded = {name: round(float(w), 4) for name, w in zip(names, weights, strict=True)}
    counts = len(clips), len(set(sources)), len(set(systems)), len(ratings) - len(clips)
    return WeightsFit(Formula(round(bias, 4), rounded), *counts, agreement)


def _correlations(scores: Floats, targets: Floats, systems: list[str]) -> RatingCorrelations:
    means = (calibration.group_means(values, systems) for values in (scores, targets))
    return RatingCorrelations(correlation(scores, targets), correlation(*means))


def _source_groups(results: Sequence[TaskResult]) -> dict[str, int]:
    """Return a group number for each item id. A group shares an original clip or a `source`."""
    items = {item.id: item for result in results for item in result.task.items}
    linked = DisjointSet(items)
    for item in items.values():
        keys = [("audio", clip.sha256) for clip in item.inputs.values()]
        if SOURCE in item.details:
            keys.append((SOURCE, item.details[SOURCE]))
        for key in keys:
            linked.add(key)
            linked.merge(item.id, key)
    groups = sorted(sorted(group & items.keys()) for group in linked.subsets())
    return {item_id: number for number, group in enumerate(groups) for item_id in group}
