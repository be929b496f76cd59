"""The prompt of an audit: the benchmark's if it offers all the labels, otherwise stepeval's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.audit.findings import PromptOrigin
from stepeval_ext.audit.samples import AuditSample, Verdicts
from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge, JudgeRequest, Question
from stepeval_ext.core.outcomes import Failure, Metric
from stepeval_ext.core.scorecards import Scorecard, judged_criterion
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.clip_state import ClipState
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.suites.step_audio_edit import prompts, scoring, source, trial
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC
from stepeval_ext.suites.step_audio_edit.parsing import LABEL_FORMS, NONE, LabelParser

_TYPO_CUTOFF = 0.8


@dataclass(frozen=True)
class AuditPrompt:
    subset: str
    origin: PromptOrigin
    criterion: scoring.SubsetCriterion
    parser: LabelParser | None
    """None where the verdicts are ratings."""

    @property
    def metric(self) -> Metric:
        return self.criterion.metric

    @property
    def is_rating(self) -> bool:
        return self.parser is None

    def normalize(self, verdict: str) -> str:
        """Return one spelling for all forms of a label, so that `neutral` agrees with `natural`."""
        return self.parser.canonical(verdict) if self.parser else verdict

    def verdict(self, state: ClipState) -> str | Failure:
        outcome = state.outcome()
        return outcome.failure or self.normalize(outcome.verdicts[scoring.VERDICT].value)

    def values(self, verdicts: Verdicts) -> dict[AuditSample, float]:
        """Return the metric's value for each verdict whose sample has a target."""
        return {s: self.criterion.value(s.item, verdicts[s]) for s in verdicts if s.item.label}

    def scorecard(self, repeat: int) -> Scorecard:
        """With `repeat=1`, the same questions get new answers, stored beside the first."""

        def request(item: Item, clip: Clip) -> JudgeRequest:
            first = self.criterion.request(item, clip)
            return replace(first, question=replace(first.question, repeat=repeat))

        criterion = judged_criterion(self.metric, request, self.criterion.value)
        # An audit reports a judge that gives one verdict, and its own clips should all get one.
        return Scorecard((criterion,), (), "", verdicts_vary=False)

    def with_normalized_labels(self, sample: AuditSample) -> AuditSample:
        """Give each label one spelling. With no other target, it is what most people heard."""
        sample = sample.with_votes(map(self.normalize, sample.votes))
        target = sample.item.label and self.normalize(sample.item.label)
        return replace(
            sample,
            item=replace(sample.item, label=target or sample.human_verdict or ""),
            text_label=sample.text_label and self.normalize(sample.text_label),
        )


def choose_prompt(
    subset: str,
    samples: Sequence[AuditSample],
    judges: Sequence[Judge],
    settings: Settings,
    prompt_file: Path | None,
) -> AuditPrompt:
    # The acoustic judge is never shown the prompt, and so needs no download.
    reads_prompt = any(judge.view(Question(("prompt",))).parts for judge in judges)
    origin: PromptOrigin = "file" if prompt_file else "benchmark" if reads_prompt else "unread"
    if subset == PARALINGUISTIC:
        if origin == "unread":
            return AuditPrompt(subset, origin, scoring.builtin_criterion(subset, ()), None)
        criterion = scoring.benchmark_criterion(subset, settings, prompt_file)
        return AuditPrompt(subset, origin, criterion, None)
    if origin == "unread":
        neutral = ("natural",) if subset == EMOTION else ("normal",)
        label_prompt = prompts.builtin_label_prompt(subset, (*neutral, *trial.LABELS[subset]))
    else:
        path = prompt_file or source.benchmark_file(source.PROMPT_FILE, settings)
        label_prompt = prompts.read_label_prompt(path, subset)
    parser = LabelParser(subset, label_prompt.labels)
    named = {
        parser.canonical(label): sample
        for sample in reversed(samples)
        for label in (sample.item.label, sample.human_verdict, sample.text_label)
        if label and parser.canonical(label) != NONE
    }
    if unknown := scoring.LabelCriterion(subset, label_prompt).not_offered(named):
        if prompt_file:
            raise InputError(
                f"{prompt_file} does not offer {format_list(unknown)}. Name them in it."
            )
        _refuse_typos({label: named[label] for label in unknown}, label_prompt.labels)
        if len(named) < 2:
            raise InputError(
                f"The only label is {unknown[0]}, which the benchmark does not offer, so the "
                "judge would have no choice. Add clips of other labels, or give --prompt_file."
            )
        warn(
            f"the benchmark does not offer {format_list(unknown)}, so the judge is asked in "
            f"stepeval's words to choose from: {', '.join(sorted(named))}."
        )
        origin, label_prompt = "stepeval", prompts.builtin_label_prompt(subset, sorted(named))
        parser = LabelParser(subset, label_prompt.labels)
    return AuditPrompt(subset, origin, scoring.LabelCriterion(subset, label_prompt), parser)


def _refuse_typos(unknown: Mapping[str, AuditSample], offered: Sequence[str]) -> None:
    """Raise for a mistyped label, which would change the question for every clip."""
    for label, sample in unknown.items():
        if label not in LABEL_FORMS and (
            meant := nearest(label, [*offered, *LABEL_FORMS], _TYPO_CUTOFF)
        ):
            raise sample.row.error(
                f"'{label}' is not a known label. Did you mean '{meant}'? If not, give a "
                "--prompt_file that offers it."
            )
