"""What is audited: a task's judged metric, and its clips with what others said of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.audit.findings import PromptOrigin
from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion
from stepeval_ext.core.tasks import Task


@dataclass(frozen=True)
class Judgement:
    """What a judge or a listener made of a clip. Two agree if their labels are the same."""

    label: str
    """The answer, or the value as text if the question has no choices."""
    value: float | None = None
    is_category: bool = True
    """False for a number between the ends of a scale, of which kappa would mean nothing."""


@dataclass(frozen=True, eq=False)
class AuditClip:
    """One clip under audit. Clips are compared by identity, so they can be keys."""

    name: str
    item: Item
    iteration: Iteration
    path: Path
    votes: tuple[Judgement, ...] = ()
    """Each listener's answer."""
    text_label: str | None = None
    """The label that its words suggest."""
    system: str = ""
    """Who made it, in a listening test."""
    sha256: str = ""
    """The hash of the audio that the run made or the listeners heard, if it is known."""

    @property
    def people_label(self) -> str | None:
        return most_chosen((vote.label for vote in self.votes), self.path)


Judgements = Mapping[AuditClip, Judgement]


@dataclass(frozen=True, kw_only=True)
class SavedVerdict:
    """What a file says of one clip."""

    name: str
    path: Path
    sha256: str | None
    iteration: Iteration
    item: Item | None
    """The row that was asked about. None if the file does not say."""
    judge: str | None
    """None if the clip has no verdict."""
    prompt: str | None
    """A hash of the task's prompt, or of the question's text."""
    verdicts: Mapping[str, str]
    """By the name of the question."""
    value: float | None = None
    unreadable: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditedTask:
    source: Path
    task: Task
    metric: Metric
    subset: str
    """What users call the task."""
    prompt: PromptOrigin
    clips: Sequence[AuditClip]
    saved: Sequence[SavedVerdict]
    how_to_add_votes: str
    """What to tell a user whose clips have no votes."""
    targets_from_people: bool = False
    """Whether each clip's target is the label that most listeners gave it."""

    @property
    def criterion(self) -> Criterion:
        return next(each for each in self.task.scorecard.criteria if self.metric in each.metrics)


def most_chosen(labels: Iterable[str], path: Path) -> str | None:
    counts = Counter(labels)
    # A tie goes by a hash, since the order of the labels or of the rows would favour some.
    return max(counts, key=lambda label: (counts[label], digest([path.name, label])), default=None)
