"""The metrics that compare a clip with its row's real recording."""

from collections.abc import Callable
from math import sqrt

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec, MeasureValue
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext
from stepeval_ext.suites.instruct_audio.dataset import RECORDING

EMOTION_SIMILARITY = Metric(
    "emotion_similarity",
    higher_is_better=True,
    low=-1,
    high=1,
    failure_value=0,
    options=("emotion_model",),
)
_OPTIONS = ("distortion", "alignment")


def _distance(name: str, worst: float) -> Metric:
    return Metric(
        name, higher_is_better=False, low=0, high=worst, failure_value=worst, options=_OPTIONS
    )


# The worst values are ours. They are well above what another speaker with other words gets.
_LSD = _distance("lsd", 6)  # log-spectral distance
_MCD = _distance("mcd", 40)  # mel-cepstral distortion
_MR = _distance("mr", 1)  # the share of frames that are voiced in only one of the two
_MSEP = _distance("msep", 300**2)  # mean squared error of pitch
_F0_RMSE = _distance("f0_rmse", 300)
_F0_CORRELATION = Metric(
    "f0_correlation", higher_is_better=True, low=-1, high=1, failure_value=-1, options=_OPTIONS
)


def distortion_options(dtw: bool) -> dict[str, str]:
    """Return the signature's options for the distortion metrics."""
    # Increase the last number after any change to the analysis or to the worst values.
    return {"distortion": "16k-all-frames-2", "alignment": "dtw" if dtw else "none"}


def similarity_criterion(metric: Metric, model: LocalModel) -> Criterion:
    """Build a criterion for the cosine of two embeddings, by the measure of the metric's name."""

    def values(cosine: MeasureValue) -> MetricValues:
        return {metric.name: metric.failure_value if cosine is None else cosine}

    return _against_recording((metric,), MeasureSpec(metric.name, model), values)


def distortion_criteria(dtw: bool) -> list[Criterion]:
    options = (("dtw", dtw),)
    spectral = MeasureSpec("log_spectral_distance", options=options)
    distortions = MeasureSpec("distortions", options=options)
    return [
        _against_recording((_LSD,), spectral, _spectral_values),
        _against_recording(
            (_MCD, _MSEP, _MR, _F0_RMSE, _F0_CORRELATION), distortions, _distortion_values
        ),
    ]


def _spectral_values(measured: MeasureValue) -> MetricValues:
    return {_LSD.name: _over_all_frames(_LSD, measured)}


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


def _against_recording(
    metrics: tuple[Metric, ...],
    spec: MeasureSpec,
    values: Callable[[MeasureValue], MetricValues],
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
