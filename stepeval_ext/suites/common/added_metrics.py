"""The metrics that `add_metrics` gives to any task that makes speech."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import (
    Criterion,
    MetricValues,
    Scorecard,
    ScoringContext,
    failure_values,
)
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.console import notice
from stepeval_ext.suites.common.criteria import value_criterion

_DNSMOS = MeasureSpec("dnsmos")
_DNSMOS_RATINGS = {
    "dnsmos": "ovrl",
    "dnsmos_sig": "sig",
    "dnsmos_bak": "bak",
    "dnsmos_p808": "p808",
}
_UTMOS_MODEL = LocalModel("utmos_model", "utmos22_strong")
_UTMOS = MeasureSpec("utmos", _UTMOS_MODEL)


@dataclass(frozen=True)
class AddedMetrics:
    criterion: Criterion
    options: Mapping[str, str] = field(default_factory=dict)
    """Their models, for the signature."""


def _rating(name: str, option: str) -> Metric:
    """A failed clip gets the lowest rating, 1. A predictor is not bound to the scale."""
    return Metric(name, True, low=0, high=None, failure_value=1, options=(option,), margin=0.05)


_DNSMOS_METRICS = tuple(_rating(name, "dnsmos_model") for name in _DNSMOS_RATINGS)


def _dnsmos(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
    ratings = scoring.measure(MeasureRequest("dnsmos", _DNSMOS, (clip,)))
    if ratings is None:
        return failure_values(_DNSMOS_METRICS)
    return {name: ratings[key] for name, key in _DNSMOS_RATINGS.items()}


def _utmos(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
    rating = scoring.measure(MeasureRequest("utmos", _UTMOS, (clip,)))
    return None if rating is None else float(rating)


def _timed(name: str, **aggregation: Any) -> Metric:
    """Runs on different machines differ in speed anyway, so no command tests or ranks it."""
    return Metric(name, False, 0, None, 0, informational=True, timed=True, **aggregation)


_RTF = _timed("rtf", weighted_by="clip_seconds")
_SLOWEST = _timed("first_audio_p95", percentile=95)
_FIRST_AUDIO = _timed("first_audio", percentile=50, shown_with=(_SLOWEST.name,)), _SLOWEST


def _rtf(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
    """Weighted by the clips' lengths, the mean is all the time taken over all the audio."""
    factor = clip.timing.seconds / clip.seconds if clip.timing else None
    return {_RTF.name: factor, _RTF.weighted_by: clip.seconds}


def _first_audio(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
    return {each.name: clip.timing.first_audio if clip.timing else None for each in _FIRST_AUDIO}


ADDED_METRICS = {
    "dnsmos": AddedMetrics(
        Criterion(_DNSMOS_METRICS, _dnsmos, measures=(_DNSMOS,)),
        {"dnsmos_model": "speechmos-0.0.1.1"},
    ),
    "utmos": AddedMetrics(
        value_criterion((_rating("utmos", _UTMOS_MODEL.setting),), _utmos, measures=(_UTMOS,)),
        {_UTMOS_MODEL.setting: _UTMOS_MODEL.name},
    ),
    "rtf": AddedMetrics(Criterion((_RTF,), _rtf)),
    "first_audio": AddedMetrics(Criterion(_FIRST_AUDIO, _first_audio)),
}
"""By the names that `add_metrics` takes."""


def with_added_metrics(scorecard: Scorecard, context: TaskContext) -> Scorecard:
    """Return the scorecard with those of the metrics asked for that it does not have."""
    asked = context.settings.add_metrics
    for name in asked:
        if name not in ADDED_METRICS:
            raise InputError(f"add_metrics does not take '{name}'. {suggest(name, ADDED_METRICS)}")
    if asked and not scorecard.scores_speech:
        notice(f"{context.name}: skipping add_metrics: its clips are not speech.")
        return scorecard
    own = {metric.name for metric in scorecard.metrics}
    # In the table's order, so that the order of the names does not change the signature.
    for added in (each for name, each in ADDED_METRICS.items() if name in asked):
        if metrics := tuple(each for each in added.criterion.metrics if each.name not in own):
            scorecard = replace(
                scorecard,
                criteria=(*scorecard.criteria, replace(added.criterion, metrics=metrics)),
                options={**scorecard.options, **added.options},
            )
    return scorecard
