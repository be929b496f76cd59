"""What an audit asks: the benchmark's question where it offers the labels, else stepeval's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge, JudgeRequest, Question
from stepeval_ext.core.outcomes import Failure, Metric
from stepeval_ext.core.scorecards import Scorecard, judged_criterion
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.samples import SampleState
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.suites.step_audio_edit import prompts, source, trial
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser
from stepeval_ext.suites.step_audio_edit.scoring import (
    VERDICT,
    LabelCriterion,
    SubsetCriterion,
    benchmark_criterion,
    own_criterion,
)
from stepeval_ext.suites.step_audio_edit.vocabulary import NONE, SAME_AS
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.findings import PromptOrigin

_SURELY_A_SLIP = 0.8


@dataclass(frozen=True)
class Inquiry:
    subset: str
    origin: PromptOrigin
    rubric: SubsetCriterion
    reader: LabelParser | None
    """None where the verdicts are ratings."""

    @property
    def metric(self) -> Metric:
        return self.rubric.metric

    def spelt(self, verdict: str) -> str:
        """One spelling for all forms of a label, so that `neutral` agrees with `natural`."""
        return self.reader.canonical(verdict) if self.reader else verdict

    def said(self, hearing: SampleState) -> str | Failure:
        outcome = hearing.outcome()
        return outcome.failure or self.spelt(outcome.verdicts[VERDICT].value)

    def worth(self, item: Item, verdict: str) -> float:
        """What the verdict adds to a score."""
        return self.rubric.value(item, verdict)

    def scorecard(self, repeat: int) -> Scorecard:
        """With `repeat=1`, the same questions get new answers, stored beside the first."""

        def request(item: Item, clip: Clip) -> JudgeRequest:
            first = self.rubric.request(item, clip)
            return replace(first, question=replace(first.question, repeat=repeat))

        return Scorecard((judged_criterion(self.metric, request, self.rubric.value),), (), "")

    def respelt(self, case: Case) -> Case:
        label, people, words = (
            x and self.spelt(x) for x in (case.item.label, case.people, case.words)
        )
        return replace(case, item=replace(case.item, label=label or ""), people=people, words=words)


def choose_inquiry(
    subset: str,
    cases: Sequence[Case],
    judges: Sequence[Judge],
    settings: Settings,
    prompt_file: Path | None,
) -> Inquiry:
    # The acoustic judge is never shown the prompt, and so needs no download.
    unread = not prompt_file and not any(j.view(Question(("prompt",))).parts for j in judges)
    origin: PromptOrigin = "unread" if unread else "file" if prompt_file else "benchmark"
    if subset == PARALINGUISTIC:
        rated = (
            own_criterion(subset, ())
            if unread
            else benchmark_criterion(subset, settings, prompt_file)
        )
        return Inquiry(subset, origin, rated, None)
    if unread:
        plain = ("natural",) if subset == EMOTION else ("normal",)
        prompt = prompts.own_label_prompt(subset, (*plain, *trial.LABELS[subset]))
    else:
        path = prompt_file or source.benchmark_file(source.PROMPT_FILE, settings)
        prompt = prompts.read_label_prompt(path, subset)
    reader = LabelParser(subset, prompt.labels)
    named = {
        reader.canonical(label): case
        for case in reversed(cases)
        for label in (case.item.label, case.people, case.words)
        if label and reader.canonical(label) != NONE
    }
    if unknown := LabelCriterion(subset, prompt).not_offered(named):
        if prompt_file:
            raise InputError(
                f"{prompt_file} does not offer {format_list(unknown)}. Name them in it."
            )
        _refuse_slips({label: named[label] for label in unknown}, prompt.labels)
        if len(named) < 2:
            raise InputError(
                f"The only label is {unknown[0]}, which the benchmark does not offer, so the "
                "judge would have no choice. Add clips of other labels, or give --prompt_file."
            )
        warn(
            f"the benchmark does not offer {format_list(unknown)}, so the judge is asked in stepeval's "
            f"words to choose from: {', '.join(sorted(named))}."
        )
        origin, prompt = "stepeval", prompts.own_label_prompt(subset, sorted(named))
    return Inquiry(
        subset, origin, LabelCriterion(subset, prompt), LabelParser(subset, prompt.labels)
    )


def _refuse_slips(unknown: Mapping[str, Case], offered: Sequence[str]) -> None:
    """One mistyped label would change the question for every clip, and be paid for."""
    for label, case in unknown.items():
        if label not in SAME_AS and (meant := nearest(label, [*offered, *SAME_AS], _SURELY_A_SLIP)):
            raise case.row.error(
                f"'{label}' is not a known label. Did you mean '{meant}'? If not, give a "
                "--prompt_file that offers it."
            )
