"""The part of a score's variance that comes from which listeners took the test."""

import numpy as np
from scipy.sparse import csc_array

from stepeval_ext.stats.means import Codes, Floats, factorize

_LISTENERS_AT_ONCE = 100  # bounds the memory


class ListenerVariance:
    """What listeners add to the variance of a weighted sum of answers, beyond a variance by text.

    It is the covariance between one listener's answers on different texts, as in two-way
    clustering (Cameron, Gelbach and Miller, 2011). Residuals understate it, so it is scaled by the
    method of moments.

    Args:
        weights: One for each answer, as are all the arguments. In a difference of two scores,
            those of the first are negative.
        groups: Answers of one group have the same expected value, but for their listeners.
    """

    def __init__(self, weights: Floats, listeners: Codes, texts: Codes, groups: Codes) -> None:
        self._weights, self._groups = weights, factorize(groups)
        listeners = factorize(listeners)
        self._sizes = np.bincount(self._groups)[self._groups]
        self._listener_in_group = factorize(listeners * len(groups) + self._groups)
        self._sum_by_listener = _summing_matrix(listeners)
        self._sum_by_group = _summing_matrix(self._groups)
        self._sum_by_cell = _summing_matrix(factorize(listeners * (texts.max() + 1) + texts))

        # What the sum should be, and what it is, if listeners' effects have a variance of 1.
        size, count = abs(weights), listeners.max() + 1
        wanted = _squares(self._sum_by_listener @ size) - _squares(self._sum_by_cell @ size)
        tolerance = 1e-9 * _squares(size)
        self._scale, self.df = 0.0, 1.0
        self.is_estimable = bool(count > 1)
        """False if the answers cannot tell listeners apart, as with one for each language."""
        if wanted <= tolerance:  # nobody heard two texts, so the variance by text has it all
            return
        batches = np.array_split(np.arange(count), count // _LISTENERS_AT_ONCE + 1)
        sums = [self._pair_sum(size, 1.0 * (listeners[:, None] == each)) for each in batches]
        expected = sum(total for total, _ in sums)
        self.is_estimable = expected > tolerance
        if self.is_estimable:
            covariance = sum(effects @ effects.T for _, effects in sums)
            self._scale = wanted / expected
            self.df = float(np.trace(covariance) ** 2 / np.square(covariance).sum())

    def of(self, values: Floats) -> tuple[float, float]:
        """Return an unbiased estimate, which can be negative, and the mean square that it is from.

        The mean square is the estimate plus the answers' noise.
        """
        total, effects = self._pair_sum(self._weights, values[:, None])
        return self._scale * total, self._scale * _squares(effects)

    def _pair_sum(self, weights: Floats, columns: Floats) -> tuple[float, Floats]:
        """Sum the products of weighted residuals, over the pairs with one listener and two texts.

        Also return each listener's total of them.
        """
        groups, sizes, shared = self._groups, self._sizes, self._listener_in_group
        residuals = columns - (self._sum_by_group @ columns)[groups] / sizes[:, None]
        weighted = weights[:, None] * residuals
        totals = self._sum_by_listener @ weighted
        products = _squares(totals) - _squares(self._sum_by_cell @ weighted)
        # Subtracting a group's mean correlates its residuals. This removes that bias.
        pairs = np.bincount(groups, weights * (np.bincount(shared, weights)[shared] - weights))
        bias = pairs[groups] / (sizes * np.maximum(sizes - 1, 1))
        return products + float((bias @ np.square(residuals)).sum()), totals


def _summing_matrix(codes: Codes) -> csc_array:
    return csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _squares(values: Floats) -> float:
    return float(np.vdot(values, values))
