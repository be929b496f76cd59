"""AudioRole's four measures, each as a mean over turns and as a mean over characters."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, Scorecard, ScoringContext
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.suites.audiorole import rubrics
from stepeval_ext.suites.audiorole.settings import AudioRoleSettings
from stepeval_ext.suites.common import criteria

AQ = Metric("aq", True, low=0, high=10, failure_value=0, options=("aesthetics_model", "aq_axis"))
CQ = Metric("cq", True, low=0, high=2, failure_value=0, options=("asr_model",))
# Another speaker can be further than 1, so only 2 keeps silence from gaining.
AP = Metric("ap", False, low=0, high=2, failure_value=2, options=("speaker_model",))
CP = Metric("cp", True, low=0, high=2, failure_value=0, options=("asr_model",))

_AUDIOBOX = "facebook/audiobox-aesthetics"
_WHISPER_TURBO = "openai/whisper-large-v3-turbo"
_WESPEAKER = "pyannote/wespeaker-voxceleb-resnet34-LM"
_AXIS = "PQ"

Value = Callable[[Item, Clip, ScoringContext], float | None]
"""None for an answer with no sound, voice or words, which counts as a failed one."""


def scorecard(context: TaskContext) -> Scorecard:
    settings = AudioRoleSettings.of(context.settings)
    audiobox = criteria.chosen_model(settings, "aesthetics_model", _AUDIOBOX)
    words = criteria.WerCriterion(criteria.chosen_model(settings, "asr_model", _WHISPER_TURBO))
    voice = criteria.SpeakerSimilarityCriterion(
        criteria.chosen_model(settings, "speaker_model", _WESPEAKER)
    )
    aesthetics = MeasureSpec("aesthetics", audiobox)
    uses = [(AQ.name, audiobox, _AUDIOBOX), (AP.name, voice.model, _WESPEAKER)]
    if settings.judge == SKIP:
        criteria.note_other_models(context, *uses)
    else:
        uses.append((CQ.name, words.model, _WHISPER_TURBO))
        criteria.note_other_models(context, *uses, also="cq and cp use stepeval's own rubrics")

    def aq(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        axes = scoring.measure(MeasureRequest("aesthetics", aesthetics, (clip,)))
        return None if axes is None else min(max(float(axes[_AXIS]), 0), 10)

    def ap(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        similarity = voice.similarity(item, clip, scoring)
        return None if similarity is None else 1 - similarity

    def cq(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        if not criteria.has_words(said := words.transcript(item, clip, scoring)):
            return None
        return float(scoring.verdict(rubrics.content_quality(item, said)).value)

    def cp(item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        if not criteria.has_words(words.transcript(item, clip, scoring)):
            return None
        return float(scoring.verdict(rubrics.content_personalization(item, clip)).value)

    return Scorecard(
        (
            _criterion(AP, ap, voice.spec),
            _criterion(AQ, aq, aesthetics),
            _criterion(CP, cp, words.recogniser, uses_judge=True),
            _criterion(CQ, cq, words.recogniser, uses_judge=True),
        ),
        headline=(AP.name,),
        prompt_digest=rubrics.DIGEST,
        options={
            "speaker_model": voice.model.name,
            "aesthetics_model": audiobox.name,
            "aq_axis": _AXIS,
            "asr_model": words.model.name,
        },
    )


def _criterion(
    metric: Metric, value: Value, needs: MeasureSpec, uses_judge: bool = False
) -> Criterion:
    by_character = replace(metric, name=f"{metric.name}_by_character", averaged_over=("label",))

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> Mapping[str, float]:
        found = value(item, clip, scoring)
        names = metric.name, by_character.name
        return dict.fromkeys(names, metric.failure_value if found is None else found)

    return Criterion((metric, by_character), score, uses_judge, (needs,))
