"""How close a clip is to its row's real recording."""

from collections.abc import Callable
from math import sqrt

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext
from stepeval_ext.suites.common.criteria import VOICE_SIMILARITY
from stepeval_ext.suites.instruct_audio.manifest import RECORDING

EMOTION_SIMILARITY = Metric(
    "emotion_similarity", True, low=-1, high=1, failure_value=0, options=("emotion_model",)
)
_SIGNED = ("distortion", "alignment")


def _distance(name: str, worst: float) -> Metric:
    return Metric(name, False, low=0, high=worst, failure_value=worst, options=_SIGNED)


# The worst values are ours. They lie well past what another speaker with other words gets.
LSD, MCD, MR = _distance("lsd", 6), _distance("mcd", 40), _distance("mr", 1)
F0_RMSE, MSEP = _distance("f0_rmse", 300), _distance("msep", 300**2)
F0_CORRELATION = Metric("f0_correlation", True, low=-1, high=1, failure_value=-1, options=_SIGNED)


def distortion_options(dtw: bool) -> dict[str, str]:
    """Raise the number with any change to the analysis or to the worst values."""
    return {"distortion": "16k-all-frames-2", "alignment": "dtw" if dtw else "none"}


def similarity_criteria(speaker: LocalModel, emotion: LocalModel) -> list[Criterion]:
    return [_similarity(VOICE_SIMILARITY, speaker), _similarity(EMOTION_SIMILARITY, emotion)]


def distortion_criteria(dtw: bool) -> list[Criterion]:
    options = (("dtw", dtw),)
    spectra = MeasureSpec("log_spectral_distance", options=options)
    world = MeasureSpec("distortions", options=options)
    return [
        _against_recording((LSD,), spectra, lambda found: {LSD.name: _whole(LSD, found)}),
        _against_recording((MCD, MSEP, MR, F0_RMSE, F0_CORRELATION), world, _world_values),
    ]


def _similarity(metric: Metric, model: LocalModel) -> Criterion:
    def values(cosine: MeasureValue) -> MetricValues:
        return {metric.name: metric.failure_value if cosine is None else cosine}

    return _against_recording((metric,), MeasureSpec(metric.name, model), values)


def _world_values(found: MeasureValue) -> MetricValues:
    values = {m.name: _whole(m, found) for m in (MCD, MSEP, MR, F0_CORRELATION) if m.name in found}
    return {F0_CORRELATION.name: None, **values, F0_RMSE.name: sqrt(values[MSEP.name])}


def _whole(metric: Metric, found: MeasureValue) -> float:
    """A frame with no partner counts as a failed clip does, and no clip counts as worse."""
    paired, worst = found[metric.name], metric.failure_value
    if paired is None:
        return worst
    value = float(paired + found["unpaired"] * (worst - paired))
    return value if metric.higher_is_better else min(value, worst)


def _against_recording(
    metrics: tuple[Metric, ...],
    spec: MeasureSpec,
    values: Callable[[MeasureValue], MetricValues],
) -> Criterion:
    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        parts = clip, item.inputs[RECORDING]
        return values(scoring.measure(MeasureRequest(spec.kind, spec, parts)))

    return Criterion(
        metrics,
        score,
        measures=(spec,),
        missing_input=lambda item: None if RECORDING in item.inputs else "a recording",
    )
