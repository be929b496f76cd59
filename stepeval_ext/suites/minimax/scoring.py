"""Errors are pooled within each language, and the languages are then averaged."""

from dataclasses import replace

from stepeval_ext.sdk import (
    Clip,
    Criterion,
    Item,
    ItemSet,
    MeasureRequest,
    MeasureSpec,
    Scorecard,
    ScoringContext,
    TaskContext,
)
from stepeval_ext.suites.common import cloning, criteria
from stepeval_ext.suites.minimax import text as text_rules
from stepeval_ext.suites.minimax.dataset import LANGUAGES

# What each metric counts. Reports may differ in their units, so all three are given.
_COUNTED = {criteria.WER.name: "units", "word_error": "words", "character_error": "characters"}
_TOKEN_ERROR = MeasureSpec("token_error")


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    recognisers = cloning.Recognisers(context, LANGUAGES)
    errors = (_pooled_error(name, recognisers.wer) for name in _COUNTED)
    scorecard = cloning.cloning_scorecard(context, recognisers, criteria.SEED_TTS_VERIFIER, *errors)
    return cloning.averaged_over_languages(scorecard)


def _pooled_error(name: str, wer: criteria.WerCriterion) -> Criterion:
    counted = _COUNTED[name]

    def missing_input(item: Item) -> str | None:
        can_count = counted in text_rules.splits(item.lang)
        return wer.missing_input(item) if can_count else "spaces between its words"

    def error_rate(item: Item, clip: Clip, scoring: ScoringContext) -> float:
        split = text_rules.splits(item.lang)[counted]
        texts = item.text, wer.transcript(item, clip, scoring)
        inputs = *(" ".join(split(text, item.lang)) for text in texts), item.lang
        return float(scoring.measure(MeasureRequest(name, _TOKEN_ERROR, inputs, 0)) or 0)

    return criteria.value_criterion(
        (replace(criteria.WER, name=name, weighted_by=counted),),
        error_rate,
        measures=(*wer.measures, _TOKEN_ERROR),
        missing_input=missing_input,
    )
