"""Whether a clone keeps its prompt's emotion, as a classifier hears it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

from stepeval_ext.sdk import (
    Clip,
    Criterion,
    Item,
    MeasureRequest,
    MeasureSpec,
    Scorecard,
    ScoringContext,
    TaskContext,
)
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.cloning import Recognisers
from stepeval_ext.suites.common.text import straighten_apostrophes
from stepeval_ext.suites.cv3.dataset import EMOTIONS, RELATION, RELATIONS
from stepeval_ext.suites.cv3.settings import Cv3Settings

ACCURACY = criteria.quality_metric("accuracy", 0, 100, "emotion_model", margin=5)
FAITHFUL_ACCURACY = replace(
    ACCURACY, name="faithful_accuracy", options=("emotion_model", "asr_model", "max_wer")
)


def emotion_scorecard(context: TaskContext, recognisers: Recognisers) -> Scorecard:
    settings = Cv3Settings.of(context.settings)
    model = criteria.choose_model(settings, "emotion_model", criteria.EMOTION2VEC)
    criteria.note_differences_from_paper(context, (ACCURACY.name, model, criteria.EMOTION2VEC))
    classifier = MeasureSpec("emotion_label", model, options=(("labels", EMOTIONS),))
    wer = replace(recognisers.wer, reference=_as_transcribed)

    def right(item: Item, clip: Clip, scoring: ScoringContext) -> float:
        heard = scoring.measure(MeasureRequest("emotion", classifier, (clip,), item.label))
        return 100 if heard == item.label else 0

    def faithful(item: Item, clip: Clip, scoring: ScoringContext) -> float:
        # Upstream never checks the words, so the prompt itself would pass.
        words_kept = wer.error_rate(item, clip, scoring) <= settings.max_wer
        return right(item, clip, scoring) * words_kept

    def accuracy(name: str, missing_input: Callable[[Item], str | None]) -> Criterion:
        metrics = (replace(ACCURACY, name=name),)
        return criteria.value_criterion(
            metrics, right, measures=(classifier,), missing_input=missing_input
        )

    headlines = (
        accuracy(ACCURACY.name, lambda item: None if item.label in EMOTIONS else "an emotion"),
        criteria.value_criterion(
            (FAITHFUL_ACCURACY,),
            faithful,
            measures=(classifier, *wer.measures),
            missing_input=wer.missing_input,
        ),
    )
    # The six columns of published tables.
    columns = (
        accuracy(f"{emotion}_{relation}_accuracy", _only(emotion, relation))
        for relation, emotion in product(RELATIONS.values(), EMOTIONS)
    )
    return Scorecard(
        (*headlines, *columns),
        headline=(ACCURACY.name, FAITHFUL_ACCURACY.name),
        prompt_digest="none",
        options={
            "emotion_model": model.name,
            "asr_model": recognisers.name,
            "max_wer": f"{settings.max_wer:g}",
        },
    )


def _only(emotion: str, relation: str) -> Callable[[Item], str | None]:
    wanted = f"the emotion {emotion} with {relation} text"
    return lambda i: None if (i.label, i.details.get(RELATION)) == (emotion, relation) else wanted


def _as_transcribed(item: Item) -> str:
    """Return the text without the marks that would make right words count as wrong."""
    return straighten_apostrophes(item.text).replace("—", " ")
