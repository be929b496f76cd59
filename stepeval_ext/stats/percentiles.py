"""A percentile of clustered values, and its 95% interval."""

import numpy as np
from scipy.special import ndtri

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.means import Codes, Floats, clustered_estimate, korn_graubard

_TAIL = 0.025


def clustered_percentile(
    values: Floats, percentile: float, strata: Codes, clusters: Codes
) -> Score:
    """Return NumPy's percentile, with Woodruff's interval and the standard error that it implies.

    That is the interval of the share of values below the percentile, turned into values.
    """
    share, count = percentile / 100, len(values)
    value = float(np.quantile(values, share))
    below = clustered_estimate(1.0 * (values <= value), np.full(count, 1 / count), strata, clusters)
    # With few clusters, the true percentile may well be outside all the values.
    if below.stderr is None or max(share, 1 - share) ** below.effective_clusters > _TAIL:
        return Score(value, None, None, None, count)
    size = min(share * (1 - share) / below.stderr**2, count) if below.stderr else count
    low, high = map(float, np.quantile(values, korn_graubard(share, size, below.df)))
    return Score(value, (high - low) / (2 * float(ndtri(1 - _TAIL))), low, high, count)
