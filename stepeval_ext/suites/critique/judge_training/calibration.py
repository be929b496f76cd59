"""Weights for `edit_score` and `faith_score`, fitted to listeners' ratings of some runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Score
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.results import TaskResult, results_by_task
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.stats import calibration
from stepeval_ext.stats.agreement import krippendorff_alpha
from stepeval_ext.stats.calibration import Correlation, correlation
from stepeval_ext.stats.means import Floats
from stepeval_ext.suites.critique.dataset import SOURCE
from stepeval_ext.suites.critique.judge_training.ratings import ClipRatings
from stepeval_ext.suites.critique.scoring import SIGNAL_FAITH, WEIGHTS
from stepeval_ext.suites.critique.weights import (
    CAPTION_METRICS,
    DEFAULTS,
    FAITH_SCORE,
    Formula,
)

_MIN_CLIPS_PER_TERM = 3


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
    listeners_alpha: Score | None
    """Krippendorff's alpha among a clip's ratings. None if each clip has only one."""


def critique_results(runs: Sequence[StoredRun]) -> list[TaskResult]:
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
    targets = np.array([fmean(ratings[clip]) for clip in clips])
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
    written = [[str(rating) for rating in ratings[clip]] for clip in clips]
    alpha = krippendorff_alpha(written, sources, numeric=True)
    return WeightsFit(Formula(round(bias, 4), rounded), *counts, agreement, alpha)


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
