"""Fitting a sigmoid to ratings, and how well scores follow ratings that the fit has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from scipy.stats import rankdata

from stepeval_ext.stats.means import Floats

FOLDS = 5
FEWEST_POINTS = 3
# Caption metrics move together, and without this their weights could grow against each other.
_RIDGE = 0.01
_CONSTANT = 1e-9


@dataclass(frozen=True)
class Correlation:
    linear: float
    rank: float


def fit_sigmoid(features: Floats, targets: Floats) -> tuple[float, Floats]:
    """The bias and weights, by least squares, for targets from 0 to 1."""
    centre, spread = features.mean(axis=0), features.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > _CONSTANT)
    standard = (features - centre) * scale

    def residuals(terms: Floats) -> Floats:
        misses = expit(terms[0] + standard @ terms[1:]) - targets
        return np.concatenate([misses, np.sqrt(_RIDGE) * terms[1:]])

    terms = least_squares(residuals, np.zeros(features.shape[1] + 1)).x
    weights = terms[1:] * scale
    return float(terms[0] - centre @ weights), weights


def cross_val_predict(features: Floats, targets: Floats, groups: Sequence[int]) -> Floats:
    """Each row's score by a fit that saw no row of its group."""
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    scores = np.empty(len(targets))
    for fold in np.unique(folds):
        out = folds == fold
        bias, weights = fit_sigmoid(features[~out], targets[~out])
        scores[out] = expit(bias + features[out] @ weights)
    return scores


def correlation(one: Floats, other: Floats) -> Correlation | None:
    """Pearson's and Spearman's. None for a constant, and for two points, which always align."""
    if len(one) < FEWEST_POINTS or min(np.ptp(one), np.ptp(other)) < _CONSTANT:
        return None
    ranks = rankdata([one, other], axis=1)
    return Correlation(float(np.corrcoef(one, other)[0, 1]), float(np.corrcoef(ranks)[0, 1]))


def means_by(values: Floats, groups: Sequence[str]) -> Floats:
    index = np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.bincount(index, values) / np.bincount(index))
