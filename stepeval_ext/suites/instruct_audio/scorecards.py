"""What each of the two tasks is scored by."""

import re
from collections.abc import Sequence

from stepeval_ext.core.items import Item, ItemSet
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.console import notice
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.instruct_audio import aesthetics, likeness
from stepeval_ext.suites.instruct_audio.attributes import SPEECH
from stepeval_ext.suites.instruct_audio.categories import on_offer
from stepeval_ext.suites.instruct_audio.control import CONTROL_ACCURACY, Control
from stepeval_ext.suites.instruct_audio.manifest import RECORDING
from stepeval_ext.suites.instruct_audio.options import read_options
from stepeval_ext.suites.instruct_audio.settings import InstructAudioSettings
from stepeval_ext.suites.instruct_audio.silence import unless_silent

RESEMBLYZER, EMOTION2VEC = "resemblyzer", "emotion2vec/emotion2vec_plus_large"
_TURN = re.compile(r"\[(s|spk|speaker) ?\d+\]", re.IGNORECASE)


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    options, items = read_options(context), item_set.items
    control = Control(options.subset, [on_offer(each, items) for each in options.attributes])
    if options.subset == SPEECH:
        return _speech(context, control, items)
    criteria.note_other_models(context, also=_judges_part(context, control, items))
    songeval, source = aesthetics.songeval_criterion(InstructAudioSettings.of(context.settings))
    every = *control.criteria(), unless_silent(songeval)
    signed = {aesthetics.SETTING: source}
    return Scorecard(every, (CONTROL_ACCURACY,), control.prompt_digest, signed)


def _speech(context: TaskContext, control: Control, items: Sequence[Item]) -> Scorecard:
    settings = InstructAudioSettings.of(context.settings)
    papers = {item.lang: criteria.recogniser_of_seed_tts(item.lang) for item in items}
    needed = sorted({*papers.values()})
    asr = {name: criteria.chosen_model(settings, "asr_model", name) for name in needed}
    by_language = {lang: asr[name] for lang, name in papers.items()}
    speaker = criteria.chosen_model(settings, "speaker_model", RESEMBLYZER)
    emotion = criteria.chosen_model(settings, "emotion_model", EMOTION2VEC)
    words = criteria.WerCriterion(by_language[items[0].lang], _spoken, by_language)
    near = likeness.similarity_criteria(speaker, emotion)
    near += likeness.distortion_criteria(settings.dtw)
    card = Scorecard(
        (words.criterion(), *control.criteria(), *map(unless_silent, near)),
        (criteria.WER.name,),
        control.prompt_digest,
        {"asr_model": "+".join(dict.fromkeys(model.name for model in asr.values()))}
        | {model.setting: model.name for model in (speaker, emotion)}
        | likeness.distortion_options(settings.dtw),
    )
    uses = [(criteria.WER.name, model, name) for name, model in asr.items()]
    if recorded := any(RECORDING in item.inputs for item in items):
        uses.append((criteria.VOICE_SIMILARITY.name, speaker, RESEMBLYZER))
        uses.append((likeness.EMOTION_SIMILARITY.name, emotion, EMOTION2VEC))
    criteria.note_other_models(context, *uses, also=_judges_part(context, control, items))
    distorted = {m.name for m in card.metrics if "alignment" in m.options} - {
        *settings.skip_metrics
    }
    if distorted and not settings.dtw and recorded:
        notice(
            f"{context.name}: a difference in length from the recording counts as distortion. "
            "To align the two first, set dtw=true."
        )
    return card


def _spoken(item: Item) -> str:
    return criteria.straight_apostrophes(_TURN.sub(" ", item.text))


def _judges_part(context: TaskContext, control: Control, items: Sequence[Item]) -> str:
    asked = any(each.name in item.details for each in control.attributes for item in items)
    judged = asked and context.settings.judge != SKIP
    return "the accuracies are by a model, not by listeners" if judged else ""
