"""AudioRole's four metrics, each as a mean over turns and as a mean over characters."""

from dataclasses import replace

from stepeval_ext.sdk import (
    SKIP,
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
from stepeval_ext.suites.audiorole import prompts
from stepeval_ext.suites.audiorole.settings import AudioRoleSettings
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.criteria import error_metric, quality_metric, value_criterion
from stepeval_ext.suites.common.text import has_words

# The paper's names: acoustic (A) or content (C), then quality (Q) or personalization (P).
AQ = quality_metric("aq", 0, 10, "aesthetics_model", "aq_axis")
CQ = quality_metric("cq", 0, 2, "asr_model")
# The distance to another speaker can exceed 1, so a failure value under 2 would reward silence.
AP = error_metric("ap", 2, "speaker_model", margin=0.01)
CP = quality_metric("cp", 0, 2, "asr_model")

_AUDIOBOX = "facebook/audiobox-aesthetics"
_WHISPER_TURBO = "openai/whisper-large-v3-turbo"
_WESPEAKER = "pyannote/wespeaker-voxceleb-resnet34-LM"
_AQ_AXIS = "PQ"


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    settings = AudioRoleSettings.of(context.settings)
    audiobox = criteria.choose_model(settings, "aesthetics_model", _AUDIOBOX)
    asr = criteria.choose_model(settings, "asr_model", _WHISPER_TURBO)
    speaker = criteria.choose_model(settings, "speaker_model", _WESPEAKER)
    uses = [(AQ.name, audiobox, _AUDIOBOX), (AP.name, speaker, _WESPEAKER)]
    if judged := settings.judge != SKIP:
        uses.append((CQ.name, asr, _WHISPER_TURBO))
    note = "cq and cp use stepeval's own rubrics" if judged else ""
    criteria.note_differences_from_paper(context, *uses, also=note)

    aesthetics = MeasureSpec("aesthetics", audiobox)
    wer, voice = criteria.WerCriterion(asr), criteria.SpeakerSimilarityCriterion(speaker)

    def aq(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        axes = scoring.measure(MeasureRequest("aesthetics", aesthetics, (clip,)))
        return None if axes is None else min(max(float(axes[_AQ_AXIS]), 0), 10)

    def ap(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        similarity = voice.similarity(item, clip, scoring)
        return None if similarity is None else 1 - similarity

    def cq(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        if not has_words(transcript := wer.transcript(item, clip, scoring)):
            return None
        return float(scoring.verdict(prompts.content_quality(item, transcript)).value)

    def cp(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        if not has_words(wer.transcript(item, clip, scoring)):
            return None
        return float(scoring.verdict(prompts.content_personalization(item, clip)).value)

    transcriber = (wer.recogniser,)
    four = (
        value_criterion(_with_by_character(AP), ap, measures=(voice.spec,)),
        value_criterion(_with_by_character(AQ), aq, measures=(aesthetics,)),
        value_criterion(_with_by_character(CP), cp, measures=transcriber, uses_judge=True),
        value_criterion(_with_by_character(CQ), cq, measures=transcriber, uses_judge=True),
    )
    return Scorecard(
        tuple(replace(criterion, missing_input=_missing_input) for criterion in four),
        headline=(AP.name,),
        prompt_digest=prompts.PROMPT_DIGEST,
        options={
            "speaker_model": speaker.name,
            "aesthetics_model": audiobox.name,
            "aq_axis": _AQ_AXIS,
            "asr_model": asr.name,
        },
    )


def _missing_input(item: Item) -> str | None:
    return None if item.voice_audio else "a voice prompt"


def _with_by_character(metric: Metric) -> tuple[Metric, Metric]:
    """Return the metric, and the same as a mean over characters."""
    return metric, replace(metric, name=f"{metric.name}_by_character", averaged_over=("label",))
