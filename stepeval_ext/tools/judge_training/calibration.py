"""Weights for `edit_score` and `faith_score`, fitted to listeners' ratings of some runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.results import TaskResult, results_by_task
from stepeval_ext.report.runs import Run
from stepeval_ext.stats import calibration
from stepeval_ext.stats.calibration import Correlation
from stepeval_ext.suites.critique.dataset import SOURCE
from stepeval_ext.suites.critique.scoring import SIGNAL_FAITH, WEIGHTS
from stepeval_ext.suites.critique.weights import CAPTION_METRICS, DEFAULTS, FAITH_SCORE, Formula
from stepeval_ext.tools.judge_training.ratings import Ratings

_CLIPS_FOR_EACH_TERM = 3


@dataclass(frozen=True)
class Agreement:
    by_clip: Correlation | None
    by_system: Correlation | None


@dataclass(frozen=True)
class Fit:
    formula: Formula
    """Fitted to all the clips."""
    clips: int
    sources: int
    systems: int
    left_out: int
    """Rated clips that lack a critique or a caption metric."""
    agreement: Mapping[str, Agreement]
    """Of `calibrated`, on held-out clips, and of what needs no fit, on the same clips."""


def critiqued(runs: Sequence[Run]) -> list[TaskResult]:
    """Each run's task with caption metrics. They may differ in their weights, and nothing else."""
    every = [entry for entries in results_by_task(runs).values() for entry in entries]
    entries = [entry for entry in every if entry.metrics.keys() & set(CAPTION_METRICS)]
    for run in runs:
        if sum(other.path.samefile(run.path) for other in runs) > 1:
            raise InputError(f"{run.path} is given twice. Give each run once.")
        if not any(entry.run is run for entry in entries):
            raise InputError(
                f"{run.path} has no caption metrics. Give runs of audio_edit_critique with a judge."
            )
    for a, b in combinations(entries, 2):
        if found := [str(each) for each in mismatches(a, b) if each.part != WEIGHTS]:
            raise InputError(
                f"{a.name} and {b.name} cannot be fitted together, since their signatures differ "
                f"in {', '.join(found)}. Run one of them again with the other's settings."
            )
    return entries


def fit(score: str, entries: Sequence[TaskResult], ratings: Ratings) -> Fit:
    names = [name for name in CAPTION_METRICS if all(name in e.metrics for e in entries)]
    # A failed or silent clip has no critique, and scores 0 whatever the weights.
    values = {
        (entry.name, outcome.item_id): outcome.values
        for entry in entries
        for outcome in entry.task.outcomes
        if outcome.verdicts and outcome.values.keys() >= set(names)
    }
    clips = sorted(values.keys() & ratings.keys())
    source_of = _sources(entries)
    sources, systems = [source_of[item] for _, item in clips], [system for system, _ in clips]
    fewest = _CLIPS_FOR_EACH_TERM * (len(names) + 1)
    if len(clips) < fewest or len(set(sources)) < calibration.FOLDS:
        raise InputError(
            f"{score} has {pluralize(len(clips), 'rated clip')} with a critique, from "
            f"{pluralize(len(set(sources)), 'source clip')}. Rate at least {fewest}, from "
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
    agreement = {
        name: Agreement(
            calibration.correlation(found, targets),
            calibration.correlation(*(calibration.means_by(v, systems) for v in (found, targets))),
        )
        for name, found in scores.items()
    }
    bias, weights = calibration.fit_sigmoid(features, targets)
    rounded = {name: round(float(w), 4) for name, w in zip(names, weights, strict=True)}
    counts = len(clips), len(set(sources)), len(set(systems)), len(ratings) - len(clips)
    return Fit(Formula(round(bias, 4), rounded), *counts, agreement)


def _sources(entries: Sequence[TaskResult]) -> dict[str, int]:
    """By item id. Rows have one number if they share an original's bytes, or their `source`."""
    items = {item.id: item for entry in entries for item in entry.task.items}
    linked = DisjointSet(items)
    for item in items.values():
        marks = [("audio", clip.sha256) for clip in item.inputs.values()]
        if SOURCE in item.details:
            marks.append((SOURCE, item.details[SOURCE]))
        for mark in marks:
            linked.add(mark)
            linked.merge(item.id, mark)
    groups = sorted(sorted(group & items.keys()) for group in linked.subsets())
    return {item_id: number for number, group in enumerate(groups) for item_id in group}
