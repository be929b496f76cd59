"""CV3-Eval's metrics. Upstream scores each language apart, and a task's score is their mean."""

from dataclasses import replace

from stepeval_ext.sdk import (
    Clip,
    Item,
    ItemSet,
    MeasureRequest,
    MeasureSpec,
    Metric,
    Scorecard,
    ScoringContext,
    TaskContext,
)
from stepeval_ext.suites.common import cloning, criteria
from stepeval_ext.suites.cv3.emotion import emotion_scorecard
from stepeval_ext.suites.cv3.subsets import EMOTION, task_subset

SPEAKER_MODEL = "iic/speech_eres2net_sv_en_voxceleb_16k"
# Seed-TTS's rules, with Korean also counted by character.
WORD_ERROR = MeasureSpec("word_error", options=(("by_character", ("ko",)),))
# A failed clip gets the lowest rating, 1. The predictor itself is not bound to the scale.
DNSMOS_P808 = Metric("dnsmos_p808", True, low=0, high=None, failure_value=1, margin=0.05)
_DNSMOS = MeasureSpec("dnsmos")


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    subset = task_subset(context)
    recognisers = cloning.Recognisers(context, subset.languages)
    if subset.folder == EMOTION:
        return emotion_scorecard(context, recognisers)
    wer = replace(recognisers.wer, word_error=WORD_ERROR).criterion()
    quality = criteria.value_criterion((DNSMOS_P808,), _p808, measures=(_DNSMOS,))
    scorecard = cloning.cloning_scorecard(context, recognisers, SPEAKER_MODEL, wer, quality)
    return cloning.averaged_over_languages(scorecard)


def _p808(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
    """Upstream averages the last column of DNSMOS's table, which is P.808 and not OVRL."""
    values = scoring.measure(MeasureRequest("dnsmos", _DNSMOS, (clip,)))
    return None if values is None else float(values["p808"])
