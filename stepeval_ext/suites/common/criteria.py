"""Whether a clip keeps its words and its voice, for every suite that asks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, ScoringContext
from stepeval_ext.core.settings import SuiteSettings
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import notice
from stepeval_ext.services.local_models import find_model

WER = Metric("wer", False, low=0, high=None, failure_value=100, options=("asr_model",))
VOICE_SIMILARITY = Metric(
    "voice_similarity", True, low=-1, high=1, failure_value=0, options=("speaker_model",)
)
WHISPER_LARGE = "openai/whisper-large-v3"
PARAFORMER = "paraformer-zh"
WAVLM_VERIFIER = "microsoft/wavlm-base-plus-sv"
# A folder called paraformer-zh is a clone from the Hugging Face hub, and another model.
_FOLDERS = {PARAFORMER: "speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"}
_WORD_ERROR = MeasureSpec("word_error")


def chosen_model(settings: SuiteSettings, setting: str, default: str) -> LocalModel:
    if given := getattr(settings, setting):
        return find_model(setting, given, settings.cache_dir)
    return LocalModel(setting, default)


def recogniser_of_seed_tts(lang: str) -> str:
    return PARAFORMER if lang == "zh" else WHISPER_LARGE


def note_other_models(
    context: TaskContext, *uses: tuple[str, LocalModel, str], also: str = ""
) -> None:
    """One line, if any model is not the paper's. A use is a metric, its model and the paper's.

    `also` is any further reason why figures do not compare.
    """
    others = [
        f"{metric} uses {model.path or model.name}, not {papers}"
        for metric, model, papers in uses
        if metric not in context.settings.skip_metrics and not _is_named(model, papers)
    ]
    if said := "; ".join(filter(None, [*others, also])):
        notice(f"{context.name}: these figures do not compare with the paper's: {said}.")


def _is_named(model: LocalModel, name: str) -> bool:
    """A copy on disk is known by the last part of its path, as `git clone` leaves it."""
    if model.path:
        return model.path.name == _FOLDERS.get(name, name.rpartition("/")[2])
    return model.name.partition("@")[0].lower() == name.lower()


def input_clip(path: Path) -> Clip:
    """A recording that comes with the task. A fault in it is the user's to mend."""
    clip = inspect_clip(path)
    if not isinstance(clip, Clip):
        raise InputError(f"{path} is spoilt ({clip}). Replace it with a whole recording.")
    return clip


def has_words(text: str) -> bool:
    return bool(re.search(r"[^\W_]", text))


def straight_apostrophes(text: str) -> str:
    """Editors curl them, and recognisers do not. A closing quotation mark is left as it is."""
    return re.sub("(?<=[A-Za-z])’(?=[A-Za-z])", "'", text)


def language_of(item: Item) -> str:
    """A row that names none is Chinese if it has Chinese characters, and else left open."""
    return item.lang or ("zh" if re.search("[\u4e00-\u9fff]", item.text) else "")


@dataclass(frozen=True)
class WerCriterion:
    model: LocalModel
    reference: Callable[[Item], str] = lambda item: item.text
    by_language: Mapping[str, LocalModel] = field(default_factory=dict)
    """Models that take the place of `model` for some languages."""

    @property
    def recogniser(self) -> MeasureSpec:
        return MeasureSpec("transcript", self.model)

    @property
    def measures(self) -> tuple[MeasureSpec, ...]:
        others = (MeasureSpec("transcript", model) for model in self.by_language.values())
        return *dict.fromkeys((self.recogniser, *others)), _WORD_ERROR

    def transcript(self, item: Item, clip: Clip, scoring: ScoringContext) -> str:
        guess = item.text or f"A reply of about the usual length, to the row {item.id}."
        lang = language_of(item)
        recogniser = MeasureSpec("transcript", self.by_language.get(lang, self.model))
        return str(scoring.measure(MeasureRequest("transcript", recogniser, (clip, lang), guess)))

    def error(self, item: Item, clip: Clip, scoring: ScoringContext) -> float:
        parts = self.reference(item), self.transcript(item, clip, scoring), language_of(item)
        return float(
            scoring.measure(MeasureRequest(WER.name, _WORD_ERROR, parts, placeholder=0)) or 0
        )

    def missing_input(self, item: Item) -> str | None:
        return None if has_words(self.reference(item)) else "a text with words"

    def criterion(self) -> Criterion:
        def score(item: Item, clip: Clip, scoring: ScoringContext) -> Mapping[str, float]:
            return {WER.name: self.error(item, clip, scoring)}

        return Criterion((WER,), score, measures=self.measures, missing_input=self.missing_input)


@dataclass(frozen=True)
class SpeakerSimilarityCriterion:
    model: LocalModel
    _read: Callable[[Path], Clip] = field(default_factory=lambda: cache(input_clip))

    @property
    def spec(self) -> MeasureSpec:
        return MeasureSpec("voice_similarity", self.model)

    def similarity(self, item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        """To the item's `voice_audio`. None for a clip with no voice."""
        assert item.voice_audio
        known = (each for each in item.inputs.values() if each.path == item.voice_audio)
        parts = clip, next(known, None) or self._read(item.voice_audio)
        found = scoring.measure(MeasureRequest(VOICE_SIMILARITY.name, self.spec, parts))
        return None if found is None else float(found)


def voice_criterion(model: LocalModel) -> Criterion:
    """Against the item's `voice_audio`. A clip with no voice counts as a failed one."""
    voice = SpeakerSimilarityCriterion(model)

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> Mapping[str, float]:
        name, similarity = VOICE_SIMILARITY.name, voice.similarity(item, clip, scoring)
        return {name: VOICE_SIMILARITY.failure_value if similarity is None else similarity}

    return Criterion(
        (VOICE_SIMILARITY,),
        score,
        measures=(voice.spec,),
        missing_input=lambda item: None if item.voice_audio else "a prompt audio",
    )
