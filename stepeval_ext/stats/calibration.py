"""Fitting a sigmoid to ratings, with grouped cross-validation and correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from scipy.stats import rankdata

from stepeval_ext.stats.means import Floats

FOLDS = 5
_MIN_POINTS = 3
# Caption metrics are collinear. Without a ridge penalty, their weights could grow and cancel.
_RIDGE = 0.01
_EPSILON = 1e-9


@dataclass(frozen=True)
class Correlation:
    linear: float
    rank: float


def fit_sigmoid(features: Floats, targets: Floats) -> tuple[float, Floats]:
    """Return the least-squares bias and weights, for targets from 0 to 1."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    scale = np.divide(1, std, out=np.zeros_like(std), where=std > _EPSILON)
    z_scores = (features - mean) * scale

    def residuals(params: Floats) -> Floats:
        errors = expit(params[0] + z_scores @ params[1:]) - targets
        return np.concatenate([errors, np.sqrt(_RIDGE) * params[1:]])

    params = least_squares(residuals, np.zeros(features.shape[1] + 1)).x
    weights = params[1:] * scale
    return float(params[0] - mean @ weights), weights


def cross_val_predict(features: Floats, targets: Floats, groups: Sequence[int]) -> Floats:
    """Predict each row from a fit that excludes its group."""
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    scores = np.empty(len(targets))
    for fold in np.unique(folds):
        held_out = folds == fold
        bias, weights = fit_sigmoid(features[~held_out], targets[~held_out])
        scores[held_out] = expit(bias + features[held_out] @ weights)
    return scores


def correlation(x: Floats, y: Floats) -> Correlation | None:
    """Return Pearson's and Spearman's correlations, or None for a constant or under 3 points."""
    if len(x) < _MIN_POINTS or min(np.ptp(x), np.ptp(y)) < _EPSILON:
        return None
    ranks = rankdata([x, y], axis=1)
    return Correlation(float(np.corrcoef(x, y)[0, 1]), float(np.corrcoef(ranks)[0, 1]))


def group_means(values: Floats, groups: Sequence[str]) -> Floats:
    index = np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.bincount(index, values) / np.bincount(index))
