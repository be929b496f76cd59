"""CV3-Eval's metrics. Upstream scores each language apart, and a task's score is their mean."""

from dataclasses import replace

from stepeval_ext.sdk import ItemSet, MeasureSpec, Scorecard, TaskContext
from stepeval_ext.suites.common import cloning, criteria
from stepeval_ext.suites.common.added_metrics import ADDED_METRICS
from stepeval_ext.suites.cv3.emotion import emotion_scorecard
from stepeval_ext.suites.cv3.subsets import EMOTION, task_subset

SPEAKER_MODEL = "iic/speech_eres2net_sv_en_voxceleb_16k"
# Seed-TTS's rules, with Korean also counted by character.
_WORD_ERROR = MeasureSpec("word_error", options=(("by_character", ("ko",)),))
# Upstream calls OpenAI's package, which decodes again when a transcript looks wrong.
_DECODING = "fallback"
_WER = replace(criteria.WER, options=(*criteria.WER.options, "asr_decoding"))
# Upstream averages the last column of DNSMOS's table, which is P.808 and not OVRL.
_QUALITY = "dnsmos_p808"


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    subset = task_subset(context)
    recognisers = cloning.Recognisers(context, subset.languages)
    if subset.folder == EMOTION:
        return emotion_scorecard(context, recognisers)
    errors = replace(
        recognisers.wer, word_error=_WORD_ERROR, asr_options=(("decoding", _DECODING),)
    )
    wer = replace(errors.criterion(), metrics=(_WER,))
    dnsmos = ADDED_METRICS["dnsmos"]
    p808 = tuple(metric for metric in dnsmos.criterion.metrics if metric.name == _QUALITY)
    quality = replace(dnsmos.criterion, metrics=p808)
    scorecard = cloning.cloning_scorecard(context, recognisers, SPEAKER_MODEL, wer, quality)
    options = {**scorecard.options, "asr_decoding": _DECODING, **dnsmos.options}
    return cloning.averaged_over_languages(replace(scorecard, options=options))
