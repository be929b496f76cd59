"""The scorecards of the three subsets: the judge's question, and the value of its verdict."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from stepeval_ext.sdk import (
    TAG,
    Clip,
    Criterion,
    InputError,
    Item,
    ItemSet,
    JudgeRequest,
    MetricValues,
    Question,
    Scorecard,
    ScoringContext,
    Settings,
    TaskContext,
    digest,
    format_list,
    judged_criterion,
    without_tags,
)
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.common.criteria import quality_metric
from stepeval_ext.suites.common.text import straighten_apostrophes
from stepeval_ext.suites.step_audio_edit import listeners, prompts, source, trial, upstream
from stepeval_ext.suites.step_audio_edit.options import (
    EMOTION,
    PARALINGUISTIC,
    STYLE,
    read_options,
)
from stepeval_ext.suites.step_audio_edit.parsing import (
    NONE,
    RATINGS,
    LabelParser,
    is_no_label,
    parse_rating,
)
from stepeval_ext.suites.step_audio_edit.prompts import LabelPrompt, TagPrompt
from stepeval_ext.suites.step_audio_edit.settings import StepAudioEditSettings

ACCURACY = replace(quality_metric("accuracy", 0, 100, margin=5), averaged_over=("speaker", "label"))
PARALINGUISTIC_SCORE = replace(
    quality_metric("paralinguistic_score", 1, 3, margin=0.1), averaged_over=("speaker",)
)
VERDICT = "verdict"
"""The name of the one question that this suite asks."""
BENCHMARK_METRICS = {
    f"step_audio_edit_{EMOTION}": ACCURACY,
    f"step_audio_edit_{STYLE}": ACCURACY,
    f"step_audio_edit_{PARALINGUISTIC}": PARALINGUISTIC_SCORE,
}


class LabelCriterion:
    """Emotion and style: the judge names a label, which is right if it is the target."""

    metric = ACCURACY

    def __init__(self, subset: str, prompt: LabelPrompt) -> None:
        self._prompt = prompt.prompt
        self._parser = LabelParser(subset, prompt.labels)
        self.canonical = self._parser.canonical
        # A judge that only sees the choices needs one for a voice that conveys nothing.
        plain = "natural" if subset == EMOTION else "normal"
        self._choices = tuple(dict.fromkeys([*prompt.labels, self._parser.canonical(plain)]))
        self._listed = prompt.labels
        usual = (*trial.LABELS.get(subset, ()), plain)
        self._for_listeners = listeners.label_question(self._choices, usual)
        # The control clips show emotions. With other labels, all may be heard as none of them.
        told_apart = {"happy", "sad", "angry"} <= set(self._choices)
        nothing = self._parser.canonical(plain), NONE
        self._may_share = () if told_apart else nothing if "whisper" in self._choices else None
        self._offers = cache(lambda label: not self.not_offered([label]))
        self.prompt_digest = digest(prompt.prompt)

    def request(self, item: Item, clip: Clip) -> JudgeRequest:
        parts, target = (self._prompt, clip), self._parser.canonical(item.label)
        question = Question(parts, wants_json=True, choices=self._choices, target=target)
        return JudgeRequest(
            VERDICT,
            question,
            self._parser,
            controls_may_share=self._may_share,
            for_listeners=(self._for_listeners,),
        )

    def value(self, item: Item, verdict: str) -> float:
        return 100.0 * (self._parser.canonical(verdict) == self._parser.canonical(item.label))

    def missing_input(self, item: Item) -> str | None:
        if not item.label:
            return "a label"
        return None if self._offers(item.label) else f"a label that it offers, not {item.label},"

    def parse_saved(self, verdict: str) -> str | None:
        """Parse a verdict from a judged file. It was parsed once, so any word is a label."""
        is_label = not is_no_label(verdict) and not re.search(r"[<{\n?]", verdict.strip())
        return self._parser(verdict) or (verdict.strip() if is_label else None) or None

    def not_offered(self, labels: Iterable[str]) -> list[str]:
        """Return the labels that the prompt does not mention, and so no judge would name."""
        words = re.findall(r"\w+", self._prompt)
        offered = {self._parser.canonical(word) for word in (*words, *self._listed)}
        return sorted(
            label
            for label in set(labels)
            if self._parser.canonical(label) not in offered
            # Chinese, or a label of several words, is not found by splitting the prompt.
            and (re.fullmatch(r"\w+", label, re.ASCII) or label not in self._prompt.lower())
        )


class RatingCriterion:
    """Paralinguistic: the judge rates, from 1 to 3, how well the text's tags can be heard."""

    metric = PARALINGUISTIC_SCORE

    def __init__(self, prompt: TagPrompt) -> None:
        self._prompt_for = cache(prompt.for_text)  # eight clips share each long prompt
        self.prompt_digest = digest(asdict(prompt))

    def request(self, item: Item, clip: Clip) -> JudgeRequest:
        question = Question((self._prompt_for(item.text), clip), choices=RATINGS)
        return JudgeRequest(
            VERDICT,
            question,
            parse_rating,
            controls_may_share=RATINGS[:1],
            for_listeners=(listeners.tag_question(item.text),),
        )

    def value(self, item: Item, verdict: str) -> float:
        return float(verdict)

    def missing_input(self, item: Item) -> str | None:
        return None if TAG.search(item.text) else "a text with a tag such as [Sigh]"

    def parse_saved(self, verdict: str) -> str | None:
        """Parse a verdict from a judged file. The benchmark's script writes the whole reply."""
        return parse_rating(verdict)


SubsetCriterion = LabelCriterion | RatingCriterion


def subset_scorecard(subset: SubsetCriterion) -> Scorecard:
    criterion = judged_criterion(subset.metric, subset.request, subset.value)
    return Scorecard((criterion,), (subset.metric.name,), subset.prompt_digest)


def benchmark_criterion(
    subset: str, settings: Settings, prompt_file: Path | None = None
) -> SubsetCriterion:
    """Return a criterion with the benchmark's prompt, or with the one in `prompt_file`."""
    path = prompt_file or source.benchmark_file(source.PROMPT_FILE, settings)
    if subset == PARALINGUISTIC:
        return RatingCriterion(prompts.read_tag_prompt(path, settings))
    return LabelCriterion(subset, prompts.read_label_prompt(path, subset))


def builtin_criterion(subset: str, labels: Sequence[str]) -> SubsetCriterion:
    """Return a criterion that needs none of the benchmark's files."""
    if subset == PARALINGUISTIC:
        return RatingCriterion(prompts.builtin_tag_prompt())
    return LabelCriterion(subset, prompts.builtin_label_prompt(subset, labels))


def judge_metric(context: TaskContext, item_set: ItemSet) -> Scorecard:
    criterion, settings = task_criterion(context, item_set), context.settings
    scorecard = task_scorecard(criterion, settings)
    subset = upstream.benchmark_subset(item.label for item in item_set.items)
    # A run that skips only `accuracy` must not pay the judge for this metric.
    skipped = {ACCURACY.name, upstream.UPSTREAM_ACCURACY.name}.intersection(settings.skip_metrics)
    if subset and isinstance(criterion, LabelCriterion) and skipped != {ACCURACY.name}:
        extra = _upstream_criterion(criterion, subset)
        scorecard = replace(scorecard, criteria=(*scorecard.criteria, extra))
    return scorecard


def task_scorecard(criterion: SubsetCriterion, settings: Settings) -> Scorecard:
    scorecard, own = subset_scorecard(criterion), StepAudioEditSettings.of(settings)
    checked = (replace(c, missing_input=criterion.missing_input) for c in scorecard.criteria)
    scorecard = replace(scorecard, criteria=tuple(checked))
    return _with_measures(scorecard, own) if own.measures else scorecard


def _upstream_criterion(labels: LabelCriterion, subset: str) -> Criterion:
    """Build the criterion for `upstream_accuracy`, which uses the verdict of `accuracy`."""

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        verdict = scoring.verdict(labels.request(item, clip))
        kept = upstream.keeps_reply(subset, verdict.reply)
        value = labels.value(item, verdict.value) if kept else None
        return {upstream.UPSTREAM_ACCURACY.name: value}

    return Criterion((upstream.UPSTREAM_ACCURACY,), score, uses_judge=True)


def task_criterion(context: TaskContext, item_set: ItemSet) -> SubsetCriterion:
    options = read_options(context)
    targets = sorted({item.label for item in item_set.items})
    if context.trial:
        return builtin_criterion(options.subset, trial.LABELS[options.subset])
    criterion: SubsetCriterion
    if options.prompt:
        # Only what the prompt itself mentions counts as offered.
        mentioned = [x for x in options.labels or targets if x.lower() in options.prompt.lower()]
        criterion = LabelCriterion(options.subset, LabelPrompt(options.prompt, tuple(mentioned)))
    elif options.labels:
        criterion = builtin_criterion(options.subset, options.labels)
    else:
        criterion = benchmark_criterion(options.subset, context.settings)
    if isinstance(criterion, LabelCriterion) and (unknown := criterion.not_offered(targets)):
        raise InputError(
            f"{context.name}: the judge's prompt does not offer {format_list(unknown)}, so those "
            f"rows could never be right. In {context.yaml_path or 'the task'}, under "
            "dataset_kwargs, "
            + ("name them in 'prompt'." if options.prompt else f"set labels: {targets}.")
        )
    return criterion


def _with_measures(scorecard: Scorecard, settings: StepAudioEditSettings) -> Scorecard:
    """Add `faithful_accuracy`, `wer` and `voice_similarity` to a subset's scorecard."""
    (judged,), (metric,) = scorecard.criteria, scorecard.metrics
    asr = criteria.choose_model(settings, "asr_model", criteria.WHISPER_LARGE)
    speaker = criteria.choose_model(settings, "speaker_model", criteria.WAVLM_VERIFIER)
    spoken_text = cache(lambda text: straighten_apostrophes(without_tags(text)))
    wer = criteria.WerCriterion(asr, reference=lambda item: spoken_text(item.text))
    voice = criteria.SpeakerSimilarityCriterion(speaker)
    faithful = quality_metric("faithful_accuracy", 0, 100, "asr_model", "max_wer", margin=5)
    faithful = replace(faithful, averaged_over=metric.averaged_over)

    def value(item: Item, clip: Clip, scoring: ScoringContext) -> float:
        # For a rating, only the highest counts as right.
        right = judged.score(item, clip, scoring)[metric.name] == metric.high
        words_kept = wer.error_rate(item, clip, scoring) <= settings.max_wer
        return 100.0 * (right and words_kept)

    both = criteria.value_criterion(
        (faithful,), value, uses_judge=True, measures=wer.measures, missing_input=wer.missing_input
    )
    return replace(
        scorecard,
        criteria=(judged, both, wer.criterion(), voice.criterion()),
        options={
            "asr_model": asr.name,
            "speaker_model": speaker.name,
            "max_wer": f"{settings.max_wer:g}",
        },
    )
