"""Each task's metrics. `faithful_accuracy` and `pitch_error` are ours, and the rest upstream's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from stepeval_ext import sdk
from stepeval_ext.sdk import Clip, Criterion, Item, MeasureRequest, MeasureSpec, ScoringContext
from stepeval_ext.suites.common import cloning, copies, criteria
from stepeval_ext.suites.ming_edit import faithful, kinds, questions, signals, word_edits
from stepeval_ext.suites.ming_edit.dataset import ORIGINAL_TEXT, SCORED_WORDS, missing_original
from stepeval_ext.suites.ming_edit.settings import MingEditSettings
from stepeval_ext.suites.ming_edit.signals import AUDIBLE, is_audible

ACCURACY = criteria.quality_metric("accuracy", 0, 100, margin=5)
FAITHFUL_ACCURACY = replace(ACCURACY, name="faithful_accuracy", options=("asr_model", "max_wer"))
# Which words it counts depends on the clip, so two runs cannot be tested on the same ones.
NO_EDIT_WER = replace(
    criteria.WER, name="no_edit_wer", weighted_by=SCORED_WORDS, informational=True
)
_SIGNAL = MeasureSpec("signal_faith")


def judge_metric(context: sdk.TaskContext, item_set: sdk.ItemSet) -> sdk.Scorecard:
    kind, settings = kinds.task_kind(context), MingEditSettings.of(context.settings)
    languages = ("en",) if copies.uses_sample(context) else kinds.languages(kind)
    recognisers = cloning.Recognisers(context, languages)
    shared = cloning.cloning_scorecard(
        context, recognisers, criteria.SEED_TTS_VERIFIER, recognisers.wer.criterion()
    )
    if kind in signals.METRICS:
        own, name = signals.criterion(kind), signals.METRICS[kind].name
        return replace(shared, criteria=(own, *shared.criteria), headline=(name,))
    transcripts = _Transcripts(kind, recognisers.wer, settings.max_wer)
    shared = replace(
        shared,
        headline=(ACCURACY.name, FAITHFUL_ACCURACY.name),
        options={**shared.options, "max_wer": f"{settings.max_wer:g}"},
    )
    if kind in kinds.TARGETS:
        prompt = questions.read_prompt(kind, context.settings)
        judged = _judged_criteria(kind, prompt, transcripts)
        return replace(
            shared, criteria=(*judged, *shared.criteria), prompt_digest=sdk.digest(prompt)
        )
    upstream, ours = transcripts.upstream_criterion(), transcripts.faithful_criterion()
    columns = [
        _of_one_set(each, label, context.settings)
        for label in kinds.SETS
        for each in (upstream, *shared.criteria)
    ]
    return replace(shared, criteria=(upstream, ours, *shared.criteria, *columns))


@dataclass(frozen=True)
class _Transcripts:
    """Scores a clip by its words."""

    kind: str
    wer: criteria.WerCriterion
    max_wer: float

    def upstream_criterion(self) -> Criterion:
        return Criterion(
            (replace(ACCURACY, options=("asr_model",)), NO_EDIT_WER),
            self.upstream_values,
            measures=(*self.wer.measures, AUDIBLE),
            missing_input=missing_original,
        )

    def faithful_criterion(
        self, judge_agrees: Callable[[Item, Clip, ScoringContext], bool] | None = None
    ) -> Criterion:
        def value(item: Item, clip: Clip, scoring: ScoringContext) -> float:
            texts = item.details[ORIGINAL_TEXT], item.text, self.heard(item, clip, scoring)
            return 100.0 * (
                (not judge_agrees or judge_agrees(item, clip, scoring))
                and faithful.says_wanted_text(*texts, item.lang, self.max_wer)
                # A recogniser or a judge may hear what was asked for in the original too.
                and not _is_unchanged(item, clip, scoring)
            )

        return criteria.value_criterion(
            (FAITHFUL_ACCURACY,),
            value,
            uses_judge=bool(judge_agrees),
            measures=(*self.wer.measures, AUDIBLE, _SIGNAL),
            missing_input=missing_original,
        )

    def heard(self, item: Item, clip: Clip, scoring: ScoringContext) -> str:
        transcript = self.wer.transcript(item, clip, scoring)
        return faithful.simplified(transcript, item.text) if item.lang == "zh" else transcript

    def upstream_values(self, item: Item, clip: Clip, scoring: ScoringContext) -> sdk.MetricValues:
        if not is_audible(clip, scoring):
            return sdk.failure_values((ACCURACY, NO_EDIT_WER))
        texts = item.details[ORIGINAL_TEXT], item.text, self.heard(item, clip, scoring)
        if (self.kind, item.lang, item.label) == ("deletion", "zh", kinds.BASIC):
            checked = word_edits.check_instruction(item.details[sdk.INSTRUCTION], *texts)
        else:
            checked = word_edits.check_position(self.kind, item.lang, *texts)
        reference, heard = map(word_edits.tokens, (checked.reference, checked.heard))
        errors = faithful.word_distance(reference, heard)
        return {
            ACCURACY.name: 100.0 * checked.made,
            NO_EDIT_WER.name: 100 * errors / len(reference) if reference else None,
            SCORED_WORDS: float(len(reference)) or None,
        }


def _of_one_set(criterion: Criterion, label: str, settings: sdk.Settings) -> Criterion:
    """Give the same values under names such as `basic_wer`: papers report each set apart."""
    names = {f"{label}_{metric.name}": metric for metric in criterion.metrics}

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> sdk.MetricValues:
        values = criterion.score(item, clip, scoring)
        return {**values, **{name: values[metric.name] for name, metric in names.items()}}

    def missing_input(item: Item) -> str | None:
        return criterion.missing_input(item) if item.label == label else f"the label {label}"

    metrics = tuple(
        replace(metric, name=name, informational=True)
        for name, metric in names.items()
        if metric.name not in settings.skip_metrics
    )
    return replace(criterion, metrics=metrics, score=score, missing_input=missing_input)


def _judged_criteria(kind: str, prompt: str, words: _Transcripts) -> tuple[Criterion, Criterion]:
    def passes(
        rule: Callable[[str, str, str], bool], item: Item, clip: Clip, scoring: ScoringContext
    ) -> bool:
        if not is_audible(clip, scoring):
            return False
        verdict = scoring.verdict(questions.request(kind, prompt, item, clip))
        return rule(kind, item.label, verdict.value)

    upstream = criteria.value_criterion(
        (ACCURACY,),
        lambda *scored: 100.0 * passes(questions.upstream_passes, *scored),
        uses_judge=True,
        measures=(AUDIBLE,),
        missing_input=lambda item: None if item.label in kinds.TARGETS[kind] else f"a known {kind}",
    )
    return upstream, words.faithful_criterion(partial(passes, questions.names_target))


def _is_unchanged(item: Item, clip: Clip, scoring: ScoringContext) -> bool:
    inputs = clip, item.inputs[sdk.ORIGINAL], "replace"
    return bool(scoring.measure(MeasureRequest("signal", _SIGNAL, inputs))["unchanged"])
