"""The scorecards of the speech task and the music task, and the accuracy of each attribute."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from stepeval_ext.sdk import (
    SKIP,
    Clip,
    Criterion,
    Item,
    ItemSet,
    MeasureRequest,
    MeasureSpec,
    MetricValues,
    Scorecard,
    ScoringContext,
    TaskContext,
    failure_values,
    notice,
)
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.criteria import quality_metric
from stepeval_ext.suites.common.text import straighten_apostrophes
from stepeval_ext.suites.instruct_audio import reference_metrics
from stepeval_ext.suites.instruct_audio.attributes import CONTROL_ACCURACY, SPEECH
from stepeval_ext.suites.instruct_audio.dataset import RECORDING, read_options
from stepeval_ext.suites.instruct_audio.prompts import AttributePrompt
from stepeval_ext.suites.instruct_audio.settings import InstructAudioSettings
from stepeval_ext.suites.instruct_audio.songeval import songeval_criterion

_RESEMBLYZER, _EMOTION2VEC = "resemblyzer", criteria.EMOTION2VEC
_AUDIBILITY = MeasureSpec("audibility")
_TURN_MARK = re.compile(r"\[(s|spk|speaker) ?\d+\]", re.IGNORECASE)


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    options, items = read_options(context), item_set.items
    # The judge is offered all the usual categories, even if the manifest asks for only one.
    attributes = [
        each.extended(item.details[each.name] for item in items if each.name in item.details)
        for each in options.attributes
    ]
    build = _speech_scorecard if options.subset == SPEECH else _music_scorecard
    return build(context, AttributePrompt(options.subset, attributes), items)


def _music_scorecard(
    context: TaskContext, prompt: AttributePrompt, items: Sequence[Item]
) -> Scorecard:
    criteria.note_differences_from_paper(context, also=_judge_note(context, prompt, items))
    songeval, source = songeval_criterion(InstructAudioSettings.of(context.settings))
    return Scorecard(
        (*_accuracy_criteria(prompt), _fail_if_silent(songeval)),
        headline=(CONTROL_ACCURACY,),
        prompt_digest=prompt.digest,
        options={"songeval": source},
        scores_speech=False,
    )


def _speech_scorecard(
    context: TaskContext, prompt: AttributePrompt, items: Sequence[Item]
) -> Scorecard:
    settings = InstructAudioSettings.of(context.settings)
    paper_asr = {item.lang: criteria.seed_tts_recogniser(item.lang) for item in items}
    asr = {
        name: criteria.choose_model(settings, "asr_model", name)
        for name in sorted({*paper_asr.values()})
    }
    by_language = {lang: asr[name] for lang, name in paper_asr.items()}
    speaker = criteria.choose_model(settings, "speaker_model", _RESEMBLYZER)
    emotion = criteria.choose_model(settings, "emotion_model", _EMOTION2VEC)
    wer = criteria.WerCriterion(by_language[items[0].lang], _spoken_text, by_language)
    against_recording = reference_metrics.reference_criteria(speaker, emotion, settings.dtw)

    uses = [(criteria.WER.name, model, name) for name, model in asr.items()]
    if has_recordings := any(RECORDING in item.inputs for item in items):
        uses.append((criteria.VOICE_SIMILARITY.name, speaker, _RESEMBLYZER))
        uses.append((reference_metrics.EMOTION_SIMILARITY.name, emotion, _EMOTION2VEC))
    criteria.note_differences_from_paper(context, *uses, also=_judge_note(context, prompt, items))
    distortions = reference_metrics.DISTORTIONS.difference(settings.skip_metrics)
    if has_recordings and distortions and not settings.dtw:
        notice(
            f"{context.name}: a difference in length from the recording counts as distortion. "
            "To align the two first, set dtw=true."
        )

    return Scorecard(
        (wer.criterion(), *_accuracy_criteria(prompt), *map(_fail_if_silent, against_recording)),
        headline=(criteria.WER.name,),
        prompt_digest=prompt.digest,
        options={
            "asr_model": "+".join(dict.fromkeys(model.name for model in asr.values())),
            "speaker_model": speaker.name,
            "emotion_model": emotion.name,
            **reference_metrics.distortion_options(settings.dtw),
        },
    )


def _spoken_text(item: Item) -> str:
    return straighten_apostrophes(_TURN_MARK.sub(" ", item.text))


def _judge_note(context: TaskContext, prompt: AttributePrompt, items: Sequence[Item]) -> str:
    """Return why the accuracies do not compare with the paper's, or "" if there will be none."""
    has_targets = any(each.name in item.details for each in prompt.attributes for item in items)
    judged = has_targets and context.settings.judge != SKIP
    return "the accuracies are by a model, not by listeners" if judged else ""


def _accuracy_criteria(prompt: AttributePrompt) -> list[Criterion]:
    names = [attribute.name for attribute in prompt.attributes]
    by_attribute = [_accuracy_criterion(a.metric, [a.name], prompt) for a in prompt.attributes]
    return [_accuracy_criterion(CONTROL_ACCURACY, names, prompt), *by_attribute]


def _accuracy_criterion(name: str, attributes: Sequence[str], prompt: AttributePrompt) -> Criterion:
    """Build a criterion for the percent of a row's `attributes` that match their targets."""

    def targets(item: Item) -> dict[str, str]:
        return {each: item.details[each] for each in attributes if each in item.details}

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        labels = json.loads(scoring.verdict(prompt.request(clip)).value)
        return {name: 100 * fmean(labels[each] == target for each, target in targets(item).items())}

    def missing_input(item: Item) -> str | None:
        return None if targets(item) else "a value for the attribute"

    metric = quality_metric(name, 0, 100, margin=5)
    return _fail_if_silent(
        Criterion((metric,), score, uses_judge=True, missing_input=missing_input)
    )


def _fail_if_silent(criterion: Criterion) -> Criterion:
    """Count a silent clip as failed, since a judge could guess right or a pause could match."""

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        if scoring.measure(MeasureRequest("audible", _AUDIBILITY, (clip,), placeholder=True)):
            return criterion.score(item, clip, scoring)
        return failure_values(criterion.metrics)

    return replace(criterion, score=score, measures=(*criterion.measures, _AUDIBILITY))
