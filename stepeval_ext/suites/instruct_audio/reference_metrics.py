"""The metrics that compare a clip with its row's real recording."""

from collections.abc import Callable
from math import sqrt

from stepeval_ext.sdk import (
    Clip,
    Criterion,
    Item,
    LocalModel,
    MeasureRequest,
    MeasureSpec,
    MeasureValue,
    Metric,
    MetricValues,
    ScoringContext,
)
from stepeval_ext.suites.common.criteria import VOICE_SIMILARITY, error_metric, quality_metric
from stepeval_ext.suites.instruct_audio.dataset import RECORDING

EMOTION_SIMILARITY = quality_metric("emotion_similarity", -1, 1, "emotion_model")
_OPTIONS = ("distortion", "alignment")

# The worst values are ours. They are well above what another speaker with other words gets.
_LSD = error_metric("lsd", 6, *_OPTIONS)  # log-spectral distance
_MCD = error_metric("mcd", 40, *_OPTIONS)  # mel-cepstral distortion
_MR = error_metric("mr", 1, *_OPTIONS)  # the share of frames that are voiced in only one of the two
_MSEP = error_metric("msep", 300**2, *_OPTIONS)  # mean squared error of pitch
_F0_RMSE = error_metric("f0_rmse", 300, *_OPTIONS)
_F0_CORRELATION = Metric(
    "f0_correlation", higher_is_better=True, low=-1, high=1, failure_value=-1, options=_OPTIONS
)
DISTORTIONS = {each.name for each in (_LSD, _MCD, _MR, _MSEP, _F0_RMSE, _F0_CORRELATION)}


def distortion_options(dtw: bool) -> dict[str, str]:
    """Return the signature's options for the distortion metrics."""
    # Increase the last number after any change to the analysis or to the worst values.
    return {"distortion": "16k-all-frames-2", "alignment": "dtw" if dtw else "none"}


def reference_criteria(speaker: LocalModel, emotion: LocalModel, dtw: bool) -> list[Criterion]:
    """Return the criteria for the two similarities and for the distortions."""
    spectral = MeasureSpec("log_spectral_distance", options=(("dtw", dtw),))
    distortions = MeasureSpec("distortions", options=(("dtw", dtw),))
    from_distortions = _MCD, _MSEP, _MR, _F0_RMSE, _F0_CORRELATION
    return [
        _similarity_criterion(VOICE_SIMILARITY, speaker),
        _similarity_criterion(EMOTION_SIMILARITY, emotion),
        _recording_criterion(
            (_LSD,), spectral, lambda lsd: {_LSD.name: _over_all_frames(_LSD, lsd)}
        ),
        _recording_criterion(from_distortions, distortions, _distortion_values),
    ]


def _similarity_criterion(metric: Metric, model: LocalModel) -> Criterion:
    def values(cosine: MeasureValue) -> MetricValues:
        return {metric.name: metric.failure_value if cosine is None else cosine}

    return _recording_criterion((metric,), MeasureSpec(metric.name, model), values)


def _distortion_values(measured: MeasureValue) -> MetricValues:
    values = {metric.name: _over_all_frames(metric, measured) for metric in (_MCD, _MSEP, _MR)}
    # There is no correlation if the recording has no voiced frame.
    has_pitch = _F0_CORRELATION.name in measured
    correlation = _over_all_frames(_F0_CORRELATION, measured) if has_pitch else None
    return {**values, _F0_RMSE.name: sqrt(values[_MSEP.name]), _F0_CORRELATION.name: correlation}


def _over_all_frames(metric: Metric, measured: MeasureValue) -> float:
    """Combine the paired frames' value with the failure value for the unpaired frames.

    The result is never worse than the failure value.
    """
    paired, worst = measured[metric.name], metric.failure_value
    if paired is None:
        return worst
    value = float(paired + measured["unpaired"] * (worst - paired))
    return max(value, worst) if metric.higher_is_better else min(value, worst)


def _recording_criterion(
    metrics: tuple[Metric, ...], spec: MeasureSpec, values: Callable[[MeasureValue], MetricValues]
) -> Criterion:
    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        inputs = clip, item.inputs[RECORDING]
        return values(scoring.measure(MeasureRequest(spec.kind, spec, inputs)))

    return Criterion(
        metrics,
        score,
        measures=(spec,),
        missing_input=lambda item: None if RECORDING in item.inputs else "a recording",
    )
