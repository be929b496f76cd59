"""The errors of speed, volume and pitch: how far a clip is from what its instruction asks."""

from dataclasses import replace

from stepeval_ext import sdk
from stepeval_ext.sdk import Clip, Item, MeasureRequest, MeasureSpec, ScoringContext
from stepeval_ext.suites.common.criteria import error_metric
from stepeval_ext.suites.ming_edit.dataset import missing_original

METRICS = {
    "speed": replace(error_metric("duration_error", 100, margin=1), high=None),
    "volume": replace(error_metric("level_error", 100, margin=1), high=None),
    "pitch": error_metric("pitch_error", 12, margin=0.25),
}
AUDIBLE = MeasureSpec("audibility")
_MEASURES = {"volume": MeasureSpec("level"), "pitch": MeasureSpec("pitch")}


def is_audible(clip: Clip, scoring: ScoringContext) -> bool:
    return bool(scoring.measure(MeasureRequest("audible", AUDIBLE, (clip,), placeholder=True)))


def criterion(kind: str) -> sdk.Criterion:
    metric, spec = METRICS[kind], _MEASURES.get(kind)

    def measure(name: str, clip: Clip, scoring: ScoringContext) -> sdk.MeasureValue:
        return scoring.measure(MeasureRequest(name, spec, (clip,))) if spec else clip.seconds

    def error(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        amount = sdk.asked_amount(item.details[sdk.INSTRUCTION], kind)
        before = measure(f"original {kind}", item.inputs[sdk.ORIGINAL], scoring)
        if amount is None or not before:  # a whispered original has no pitch to shift
            return None
        after = measure(kind, clip, scoring)
        if after is None or not is_audible(clip, scoring):
            return metric.failure_value
        if kind == "pitch":
            return float(min(abs(after - before - amount), metric.failure_value))
        wanted = before / amount if kind == "speed" else before * amount
        return float(100 * abs(after - wanted) / before)

    return sdk.Criterion(
        (metric,),
        lambda *scored: {metric.name: error(*scored)},
        measures=(AUDIBLE, spec) if spec else (AUDIBLE,),
        missing_input=missing_original,
    )
