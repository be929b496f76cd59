"""The two usual kinds of metric."""

from stepeval_ext.core.outcomes import Metric


def quality_metric(name: str, low: float, high: float, *options: str) -> Metric:
    """Define a metric for which higher is better. A failed clip gets `low`, but not less than 0."""
    return Metric(
        name, higher_is_better=True, low=low, high=high, failure_value=max(low, 0), options=options
    )


def error_metric(name: str, worst: float, *options: str) -> Metric:
    """Define a metric from 0 to `worst` for which lower is better. A failed clip gets `worst`."""
    return Metric(
        name, higher_is_better=False, low=0, high=worst, failure_value=worst, options=options
    )
