"""Seed-TTS's two metrics: word error rate, and the voice's similarity to its prompt."""

from stepeval_ext.sdk import ItemSet, Scorecard, TaskContext
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.seed_tts.dataset import task_language
from stepeval_ext.suites.seed_tts.settings import SeedTtsSettings

_PAPER_SPEAKER_MODEL = "wavlm_large_finetune.pth"


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = SeedTtsSettings.of(context.settings)
    paper_asr = criteria.seed_tts_recogniser(task_language(context))
    asr = criteria.choose_model(settings, "asr_model", paper_asr)
    speaker = criteria.choose_model(settings, "speaker_model", criteria.WAVLM_VERIFIER)
    uses = [
        (criteria.WER.name, asr, paper_asr),
        (criteria.VOICE_SIMILARITY.name, speaker, _PAPER_SPEAKER_MODEL),
    ]
    criteria.note_differences_from_paper(context, *uses)
    wer, voice = criteria.WerCriterion(asr), criteria.SpeakerSimilarityCriterion(speaker)
    return Scorecard(
        (wer.criterion(), voice.criterion()),
        headline=tuple(metric for metric, _, _ in uses),
        prompt_digest="none",
        options={"asr_model": asr.name, "speaker_model": speaker.name},
    )
