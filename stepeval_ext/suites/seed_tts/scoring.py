"""Seed-TTS's two metrics: word error rate, and the voice's similarity to its prompt."""

from stepeval_ext.core.items import ItemSet
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.suites.common.criteria import (
    VOICE_SIMILARITY,
    WAVLM_VERIFIER,
    WER,
    SpeakerSimilarityCriterion,
    WerCriterion,
    choose_model,
    note_other_models,
    seed_tts_recogniser,
)
from stepeval_ext.suites.seed_tts.dataset import task_language
from stepeval_ext.suites.seed_tts.settings import SeedTtsSettings

_PAPER_SPEAKER_MODEL = "wavlm_large_finetune.pth"


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = SeedTtsSettings.of(context.settings)
    paper_asr = seed_tts_recogniser(task_language(context))
    asr = choose_model(settings, "asr_model", paper_asr)
    speaker = choose_model(settings, "speaker_model", WAVLM_VERIFIER)
    uses = [(WER.name, asr, paper_asr)]
    if any(item.voice_audio for item in item_set.items):
        uses.append((VOICE_SIMILARITY.name, speaker, _PAPER_SPEAKER_MODEL))
    note_other_models(context, *uses)
    return Scorecard(
        (WerCriterion(asr).criterion(), SpeakerSimilarityCriterion(speaker).criterion()),
        headline=tuple(metric for metric, _, _ in uses),
        prompt_digest="none",
        options={"asr_model": asr.name, "speaker_model": speaker.name},
    )
