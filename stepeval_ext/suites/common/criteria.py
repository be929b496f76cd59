"""The metrics and criteria that several suites have, and the choice of their models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import FULL_PRECISION, LocalModel, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext
from stepeval_ext.core.settings import SuiteSettings
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import notice
from stepeval_ext.services import recognisers
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.text import has_words, script_language


def quality_metric(name: str, low: float, high: float, *options: str, margin: float = 0) -> Metric:
    """Define a metric for which higher is better. A failed clip gets `low`, but not less than 0."""
    return Metric(name, True, low, high, failure_value=max(low, 0), options=options, margin=margin)


def error_metric(name: str, worst: float, *options: str, margin: float = 0) -> Metric:
    """Define a metric from 0 to `worst` for which lower is better. A failed clip gets `worst`."""
    return Metric(name, False, 0, worst, failure_value=worst, options=options, margin=margin)


WER = replace(error_metric("wer", 100, "asr_model", margin=0.5), high=None)
VOICE_SIMILARITY = quality_metric("voice_similarity", -1, 1, "speaker_model", margin=0.01)
WHISPER_LARGE = "openai/whisper-large-v3"
PARAFORMER = "paraformer-zh"
WAVLM_VERIFIER = "microsoft/wavlm-base-plus-sv"
SEED_TTS_VERIFIER = "bezzam/wavlm_large_finetune_seed_tts_eval"
EMOTION2VEC = "emotion2vec/emotion2vec_plus_large"
_NAMES_ON_DISK = {
    # A folder called paraformer-zh comes from the Hugging Face hub, where that is another model.
    PARAFORMER: ["speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"],
    SEED_TTS_VERIFIER: ["wavlm_large_finetune.pth", "wavlm_large_finetune_seed_tts_eval"],
}
_WORD_ERROR = MeasureSpec("word_error")


def value_criterion(
    metrics: tuple[Metric, ...],
    value: Callable[[Item, Clip, ScoringContext], float | None],
    **options: Any,
) -> Criterion:
    """Build a criterion that gives one value to all of `metrics`. `options` go to `Criterion`.

    `value` returns None for a clip with no sound, voice or words, which counts as failed.
    """

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        found = value(item, clip, scoring)
        return {each.name: each.failure_value if found is None else found for each in metrics}

    return Criterion(metrics, score, **options)


def choose_model(settings: SuiteSettings, setting: str, default: str) -> LocalModel:
    """Return the model that the user gave in `setting`, or else the default."""
    given, model = getattr(settings, setting), LocalModel(setting, default)
    if setting == recognisers.SETTING:
        model = recognisers.find_recogniser(given, settings.cache_dir) if given else model
        return recognisers.at_precision(model, getattr(settings, "asr_precision", FULL_PRECISION))
    return find_model(setting, given, settings.cache_dir) if given else model


def seed_tts_recogniser(lang: str) -> str:
    """Return the name of the model that seed-tts-eval uses to transcribe a language."""
    return PARAFORMER if lang == "zh" else WHISPER_LARGE


def note_differences_from_paper(
    context: TaskContext, *uses: tuple[str, LocalModel, str], also: str = ""
) -> None:
    """Print one line if the task's figures do not compare with the paper's.

    Args:
        context: The task.
        uses: For each metric: its name, the model in use, and the name of the paper's model.
        also: A further reason why the figures do not compare, if there is one.
    """
    others: dict[str, list[str]] = {}
    for metric, model, paper_model in uses:
        if metric not in context.settings.skip_metrics and not _is_named(model, paper_model):
            others.setdefault(f"{metric} uses {model.path or model.name}", []).append(paper_model)
    reasons = [f"{use}, not {' and '.join(papers)}" for use, papers in others.items()]
    if listed := "; ".join(filter(None, [*reasons, also])):
        notice(f"{context.name}: these figures do not compare with the paper's: {listed}.")


def _is_named(model: LocalModel, name: str) -> bool:
    if model.path:
        # `git clone` names the folder after the last part of the model's name.
        return model.path.name in _NAMES_ON_DISK.get(name, [name.rpartition("/")[2]])
    return model.name.partition("@")[0].lower() == name.lower()


def input_clip(path: Path) -> Clip:
    """Read a recording that comes with the task. A bad one is an error in the user's input."""
    clip = inspect_clip(path, allow_silence=True)
    if not isinstance(clip, Clip):
        raise InputError(f"{path} is corrupt ({clip}). Replace it with a complete recording.")
    return clip


def _spoken_language(item: Item) -> str:
    """Return the item's language, or "" to let the recogniser detect it."""
    return item.lang or script_language(item.text)


@dataclass(frozen=True)
class WerCriterion:
    """Transcribes a clip, and compares the transcript with a reference text."""

    model: LocalModel
    reference: Callable[[Item], str] = lambda item: item.text
    by_language: Mapping[str, LocalModel] = field(default_factory=dict)
    """Models that replace `model` for some languages."""
    asr_options: tuple[tuple[str, str], ...] = ()
    """Options of the measure `transcript`. Show them in the scorecard's `options` too."""
    word_error: MeasureSpec = _WORD_ERROR

    @property
    def recogniser(self) -> MeasureSpec:
        return self._spec(self.model)

    @property
    def measures(self) -> tuple[MeasureSpec, ...]:
        others = map(self._spec, self.by_language.values())
        return *dict.fromkeys((self.recogniser, *others)), self.word_error

    def transcript(self, item: Item, clip: Clip, scoring: ScoringContext) -> str:
        lang = _spoken_language(item)
        model = self.by_language.get(lang, self.model)
        recognisers.require_language(model, lang)  # the dry run gets here before any clip is made
        spec = self._spec(model)
        placeholder = item.text or f"A reply of about the usual length, to the row {item.id}."
        return str(scoring.measure(MeasureRequest("transcript", spec, (clip, lang), placeholder)))

    def error_rate(self, item: Item, clip: Clip, scoring: ScoringContext) -> float:
        inputs = self.reference(item), self.transcript(item, clip, scoring), _spoken_language(item)
        request = MeasureRequest(WER.name, self.word_error, inputs, placeholder=0)
        return float(scoring.measure(request) or 0)

    def missing_input(self, item: Item) -> str | None:
        return None if has_words(self.reference(item)) else "a reference text"

    def _spec(self, model: LocalModel) -> MeasureSpec:
        return MeasureSpec("transcript", model, self.asr_options)

    def criterion(self) -> Criterion:
        return value_criterion(
            (WER,), self.error_rate, measures=self.measures, missing_input=self.missing_input
        )


class SpeakerSimilarityCriterion:
    """Compares the voice in a clip with the voice in the item's `voice_audio`."""

    def __init__(self, model: LocalModel) -> None:
        self.spec = MeasureSpec("voice_similarity", model)
        self._read = cache(input_clip)

    def similarity(self, item: Item, clip: Clip, scoring: ScoringContext) -> float | None:
        """Return the cosine similarity, or None if the clip has no voice."""
        assert item.voice_audio
        already_read = (each for each in item.inputs.values() if each.path == item.voice_audio)
        voice = next(already_read, None) or self._read(item.voice_audio)
        cosine = scoring.measure(MeasureRequest(VOICE_SIMILARITY.name, self.spec, (clip, voice)))
        return None if cosine is None else float(cosine)

    def criterion(self) -> Criterion:
        return value_criterion(
            (VOICE_SIMILARITY,),
            self.similarity,
            measures=(self.spec,),
            missing_input=lambda item: None if item.voice_audio else "a voice prompt",
        )
