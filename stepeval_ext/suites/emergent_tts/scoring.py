"""EmergentTTS-Eval's scores: the win rate against the baseline, and word error."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, lru_cache

from stepeval_ext import sdk
from stepeval_ext.suites.common import criteria, pairs
from stepeval_ext.suites.emergent_tts.dataset import DEPTH, DEPTHS, ORDERS, POSITION
from stepeval_ext.suites.emergent_tts.prompts import pair_question
from stepeval_ext.suites.emergent_tts.settings import EmergentTtsSettings

TIE_RATE = replace(pairs.WIN_RATE, name="tie_rate", informational=True)
_TIES = {pairs.WIN: 0.0, pairs.TIE: 100.0, pairs.LOSS: 0.0}
_TOKEN_ERROR = sdk.MeasureSpec("token_error")


def judge_metric(context: sdk.TaskContext, item_set: sdk.ItemSet) -> sdk.Scorecard:
    settings = EmergentTtsSettings.of(context.settings)
    asr = criteria.choose_model(settings, "asr_model", criteria.WHISPER_LARGE)
    criteria.note_differences_from_paper(context, (criteria.WER.name, asr, criteria.WHISPER_LARGE))
    question = pair_question(settings)
    judging = pairs.PairJudging(question, lambda item: item.details[POSITION] == "1")

    def rate(metric: sdk.Metric, values: Mapping[str, float] = pairs.POINTS) -> sdk.Criterion:
        judged = sdk.judged_criterion(metric, judging.request, lambda _, verdict: values[verdict])
        return replace(judged, missing_input=pairs.missing_baseline)

    # These make the same request, so a clip is judged only once.
    rates = [rate(pairs.WIN_RATE), rate(TIE_RATE, _TIES)]
    for depth in DEPTHS:
        metric = replace(pairs.WIN_RATE, name=f"win_rate_depth{depth}")
        rates.append(_only_where(DEPTH, depth, f"the depth {depth}", rate(metric)))
    flips = _only_where(ORDERS, "2", "been drawn for both orders", judging.order_flips())
    return sdk.Scorecard(
        (*rates, flips, _word_error(criteria.WerCriterion(asr, word_error=_TOKEN_ERROR))),
        headline=(pairs.WIN_RATE.name,),
        prompt_digest=question.prompt_digest,
        options={"asr_model": asr.name},
        judge_options=question.judge_options,
    )


def _only_where(key: str, value: str, lacks: str, criterion: sdk.Criterion) -> sdk.Criterion:
    def missing_input(item: sdk.Item) -> str | None:
        return criterion.missing_input(item) if item.details.get(key) == value else lacks

    return replace(criterion, missing_input=missing_input)


def _word_error(wer: criteria.WerCriterion) -> sdk.Criterion:
    def error_rate(item: sdk.Item, clip: sdk.Clip, scoring: sdk.ScoringContext) -> float:
        inputs = normalized(item.text), normalized(wer.transcript(item, clip, scoring)), item.lang
        return float(scoring.measure(sdk.MeasureRequest("wer", _TOKEN_ERROR, inputs, 0)))

    return criteria.value_criterion(
        (criteria.WER,),
        error_rate,
        measures=wer.measures,
        missing_input=lambda item: None if normalized(item.text) else "a reference text",
    )


@lru_cache(maxsize=4096)
def normalized(text: str) -> str:
    """Return the words that upstream counts. It drops fillers, and all that is in brackets."""
    text = re.sub(r"\s+", " ", re.sub(r"<\|.*?\|>", " ", text.lower()))
    words = _whisper_rules()(re.sub(" ([!,.?;:])", r"\1", text).lstrip(" ")).split()
    return " ".join(word.lower() for word in words if not all(map(_is_punctuation, word)))


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


@cache
def _whisper_rules() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    rules: Callable[[str], str] = EnglishTextNormalizer()
    return rules
