"""A silent clip counts as a failed one. Else a judge could guess right, or a pause match well."""

from dataclasses import replace

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext, failure_values

_AUDIBILITY = MeasureSpec("audibility")


def unless_silent(criterion: Criterion) -> Criterion:
    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        if scoring.measure(MeasureRequest("audible", _AUDIBILITY, (clip,), placeholder=True)):
            return criterion.score(item, clip, scoring)
        return failure_values(criterion.metrics)

    return replace(criterion, score=score, measures=(*criterion.measures, _AUDIBILITY))
