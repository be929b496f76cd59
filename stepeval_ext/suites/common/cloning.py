"""What the voice cloning benchmarks share: the request, and the models that score a clip."""

from collections.abc import Collection
from dataclasses import replace

from stepeval_ext.core.items import plain_request
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.core.scorecards import Criterion, Scorecard
from stepeval_ext.core.tasks import GenerationProtocol, OneClip, TaskContext, filter_key
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.settings import SpeechModelSettings


def clone(context: TaskContext) -> GenerationProtocol:
    """The system gets the text, and a prompt with its transcript."""
    return OneClip(plain_request)


class Recognisers:
    """A task's recognisers. By default they are Paraformer for Mandarin and Whisper for the rest.

    Args:
        context: The task.
        languages: All of the task's. The signature is the same whichever the setting `lang` takes.
    """

    def __init__(self, context: TaskContext, languages: Collection[str]) -> None:
        settings = SpeechModelSettings.of(context.settings)
        papers = sorted({*map(criteria.seed_tts_recogniser, languages)})
        models = {name: criteria.choose_model(settings, "asr_model", name) for name in papers}
        self.name = "+".join(dict.fromkeys(model.name for model in models.values()))
        # A model that no chosen row needs is not installed, downloaded or loaded.
        chosen = {*map(filter_key, settings.lang)}.intersection(languages) or languages
        by_language = {lang: models[criteria.seed_tts_recogniser(lang)] for lang in sorted(chosen)}
        self.wer = criteria.WerCriterion(by_language[min(chosen)], by_language=by_language)
        self._used = {name: models[name] for name in map(criteria.seed_tts_recogniser, by_language)}

    def uses(self, metric: str) -> list[tuple[str, LocalModel, str]]:
        """Return the arguments of `note_differences_from_paper` for a metric."""
        return [(metric, model, name) for name, model in self._used.items()]


def cloning_scorecard(
    context: TaskContext, recognisers: Recognisers, paper_speaker: str, *own: Criterion
) -> Scorecard:
    """Build a scorecard whose headlines are `wer` and `voice_similarity`.

    Args:
        context: The task.
        recognisers: Those that `own` uses.
        paper_speaker: The name of the benchmark's speaker model.
        own: The criterion for `wer`, and then any others.
    """
    settings = SpeechModelSettings.of(context.settings)
    speaker = criteria.choose_model(settings, "speaker_model", paper_speaker)
    wer, similarity = criteria.WER.name, criteria.VOICE_SIMILARITY.name
    uses = [*recognisers.uses(wer), (similarity, speaker, paper_speaker)]
    criteria.note_differences_from_paper(context, *uses)
    return Scorecard(
        (own[0], criteria.SpeakerSimilarityCriterion(speaker).criterion(), *own[1:]),
        headline=(wer, similarity),
        prompt_digest="none",
        options={"asr_model": recognisers.name, "speaker_model": speaker.name},
    )


def averaged_over_languages(scorecard: Scorecard) -> Scorecard:
    """Make each metric's score the mean of its languages' scores."""
    changed = (
        replace(each, metrics=tuple(replace(m, averaged_over=("lang",)) for m in each.metrics))
        for each in scorecard.criteria
    )
    return replace(scorecard, criteria=tuple(changed))
