"""What an audit of a judge found. These dataclasses are also the format of `audit --json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from stepeval_ext.core.outcomes import Score

CHECKS = ("people", "itself", "other", "words", "signal", "order")
FALSE_ALARM_RATE = 0.01
"""The chance that a probe may flag an unbiased judge, divided among the probe's tests."""
MAX_MISSED_EFFECT = 15
"""In points. A probe that could have missed a larger effect has too few clips to tell."""
ProbeResult = Literal["found", "not_found", "too_few"]
Trust = Literal["yes", "no", "unknown"]
PromptOrigin = Literal["benchmark", "stepeval", "file", "unread"]


def probe_result(p: float, largest_effect: float | None) -> ProbeResult:
    """`largest_effect` is the upper end of the effect's interval, in points."""
    if p <= FALSE_ALARM_RATE:
        return "found"
    return (
        "too_few" if largest_effect is None or largest_effect > MAX_MISSED_EFFECT else "not_found"
    )


@dataclass(frozen=True)
class ScoreShift:
    """One reported number, on the clips with a verdict from both the judge and the reference."""

    reference: Score
    judge: Score
    shift: Score
    """The judge's score minus the reference's."""


@dataclass(frozen=True)
class JudgeAgreement:
    """The judge compared with a reference: people, or another judge."""

    reference: str
    accuracy: Score | None
    """Against the label that most people gave, averaged as a task's score is."""
    agreement: Score
    kappa: Score | None
    confusion: Mapping[str, Mapping[str, int]]
    """By the reference's verdict, then the judge's."""
    by_label: Mapping[str, Score]
    """The agreement on the clips that the reference gave each verdict."""
    shifts: Mapping[str, ScoreShift]
    by_system: Mapping[str, ScoreShift]
    """Each system's own shift, for a listening test of two. `shifts` is then empty."""
    shift_between_systems: Score | None
    """The second system's shift minus the first's, on the rows that have both clips."""


@dataclass(frozen=True)
class ListenerAgreement:
    """On the clips that two or more people rated."""

    answers: int
    agreement: Score
    """How often two listeners of a clip give the same answer."""
    alpha: Score | None
    with_judge: Score
    """How often a listener and the judge do."""
    judge_minus_listener: Score
    """`with_judge` minus `agreement`, clip by clip."""


@dataclass(frozen=True)
class RepeatNoise:
    changed: Score
    """The percentage of verdicts that differ when the same question is asked again."""
    kappa: Score | None
    score: Score | None
    """None if the clips have no target. Then the next two are None too."""
    noise_stderr: Score | None
    """The standard error that the score would have from this noise alone."""
    share_of_variance: Score | None


@dataclass(frozen=True)
class WordsFinding:
    clips: Literal["shipped", "manifest"]
    result: ProbeResult
    with_words: float | None = None
    without_words: float | None = None
    effect: Score | None = None
    p: float | None = None
    absent_sounds_heard: Score | None = None
    """For ratings: the percentage of questions that got over 1, though no clip has a sound."""


@dataclass(frozen=True)
class SignalFinding:
    alteration: str
    result: ProbeResult
    changed: float | None = None
    changed_by_noise: float | None = None
    effect: Score | None = None
    shift: Score | None = None
    p: float | None = None


@dataclass(frozen=True)
class Conclusion:
    trust: Trust
    use: str
    figure: str


@dataclass(frozen=True)
class LeftOut:
    part: str
    clip: str
    cause: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class AuditFindings:
    judge: str
    answered_by: Sequence[str]
    task: str
    subset: str
    metric: str
    metric_span: float
    """From the metric's lowest value to its highest."""
    compared: Literal["labels", "values"]
    """`values` if the metric does not come from one question with choices."""
    prompt: PromptOrigin
    clips: int
    people: JudgeAgreement | None
    among_people: ListenerAgreement | None
    itself: RepeatNoise | None
    other: JudgeAgreement | None
    words: Sequence[WordsFinding]
    signal: Sequence[SignalFinding]
    order: SignalFinding | None
    not_checked: Mapping[str, str]
    """The reason, by the name of the check."""
    notes: Sequence[str]
    coverage: float
    """The lowest coverage of any part of the task's audit."""
    left_out: Sequence[LeftOut]
    conclusions: Sequence[Conclusion] = ()


@dataclass(frozen=True)
class AuditResult:
    tasks: Sequence[AuditFindings]
    calls: int
    usd: float | None

    @property
    def coverage(self) -> float:
        return min(each.coverage for each in self.tasks)

    def document(self) -> dict[str, object]:
        """Return the JSON. A single task's findings are at its top level."""
        tasks = [asdict(each) for each in self.tasks]
        found = {"tasks": tasks} if tasks[1:] else tasks[0]
        return {**found, "coverage": self.coverage, "calls": self.calls, "usd": self.usd}
