"""Seed-TTS's two metrics: word error rate, and the voice's similarity to its prompt."""

from stepeval_ext.sdk import Clip, Item, ItemSet, Scorecard, ScoringContext, TaskContext
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.cloning import Recognisers, cloning_scorecard
from stepeval_ext.suites.seed_tts.dataset import HARD, task_split

# One clip that repeats itself can dominate the mean. This says how many rows went badly wrong.
WER_ABOVE_50 = criteria.error_metric("wer_above_50", 100, "asr_model")


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    split = task_split(context)
    recognisers = Recognisers(context, [split.lang])
    wer = recognisers.wer

    def above_50(item: Item, clip: Clip, scoring: ScoringContext) -> float:
        return 100.0 * (wer.error_rate(item, clip, scoring) > 50)

    share = criteria.value_criterion(
        (WER_ABOVE_50,), above_50, measures=wer.measures, missing_input=wer.missing_input
    )
    own = [wer.criterion(), share] if split is HARD else [wer.criterion()]
    return cloning_scorecard(context, recognisers, criteria.SEED_TTS_VERIFIER, *own)
