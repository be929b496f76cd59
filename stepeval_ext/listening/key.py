"""The key of a listening test: what each trial is, and what each answer is worth.

It is `key.json`, beside `site`, and listeners never see it. Scoring needs no other file but the
answers. These dataclasses are the file's format: a field may be added with a default.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.signature import Signature
from stepeval_ext.io.files import user_path, write_atomically
from stepeval_ext.io.records import first_problem, read_versioned
from stepeval_ext.stats.completeness import low_coverage

FORMAT = 1
KEY_FILE, SITE_FOLDER, ANSWERS_FILE = "key.json", "site", "answers.jsonl"
ANSWERS_FOLDER = "answers"
"""Where users may put the files that listeners sent back."""
ID_PATTERN = "t[0-9a-f]{12}"
"""What `new_trial_id` gives."""

Kind = Literal["label", "ab", "mos"]
CheckKind = Literal["headphones", "attention"]
Wording = Mapping[str, str]
"""A text by the code of its language: `en`, `zh`, and any others that its task gave."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """What a listener is shown with a trial's audio."""

    question: Wording
    choices: Mapping[str, Wording]
    """By the answer that is saved, in the order shown. For `ab` they are `a`, `b` and `same`."""
    text: str = ""
    """Words of the row that the question needs, such as its instruction."""
    reference: Clip | None = None
    """A recording to hear first, such as the original of an edit."""
    same_loudness: bool = False
    """Whether the row's recordings are played at one loudness."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    id: str
    """Says nothing of the row or the system."""
    task: str
    item_id: str
    lang: str
    """Empty if anyone may hear it."""
    runs: tuple[int, ...]
    """Whose clips are heard, as positions in `Key.systems`: one, or those of `a` and `b`."""
    prompt: Prompt
    values: Mapping[str, float]
    """The value of the task's `metric` for each allowed answer."""
    verdict: str | None = None
    """The judge's answer to the same question, if it gave one. It need not be among `values`."""


@dataclass(frozen=True, kw_only=True)
class ListenerCheck:
    """A trial with a known answer, by which listeners are screened."""

    id: str
    kind: CheckKind
    accepted: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunClips:
    """One run's part of a task."""

    signature: Signature
    outcomes: tuple[Outcome, ...]
    """One for each of the task's `items`, in that order, at the iteration that is tested."""
    min_coverage: float = 0
    """The judge's score is not given under this percentage."""
    setup: TaskSetup = field(default_factory=TaskSetup)

    @property
    def is_covered(self) -> bool:
        return not low_coverage(self.outcomes, self.min_coverage)


@dataclass(frozen=True, kw_only=True)
class TaskSample:
    name: str
    metric: Metric
    """What the answers measure. For `ab`, the percentage that prefer the second run."""
    judge_metric: Metric | None
    """The runs' own metric that the answers correct, if they have one."""
    items: tuple[Item, ...]
    """All the rows that the sample stands for."""
    runs: tuple[RunClips, ...]
    drawn: Mapping[str, float]
    """For each row of the sample, by id, the probability that it had of being drawn."""
    caveats: tuple[str, ...] = ()
    """Sentences on what limits the runs, such as missing rows. Scoring repeats them."""


@dataclass(frozen=True, kw_only=True)
class Key:
    format: int = FORMAT
    created: datetime
    kind: Kind
    seed: int
    systems: tuple[str, ...]
    tasks: tuple[TaskSample, ...]
    trials: tuple[Trial, ...]
    checks: tuple[ListenerCheck, ...] = ()
    answers_per_trial: int
    """How many listeners should hear each trial."""
    trials_per_listener: int


_ADAPTER = TypeAdapter(Key)


def new_trial_id() -> str:
    """Return an id for a trial or a check. It does not follow from the seed, which is public."""
    return f"t{secrets.token_hex(6)}"  # the letter keeps a spreadsheet from reading a number


def clips_by_trial(tasks: Sequence[TaskSample], trials: Sequence[Trial]) -> dict[str, list[Clip]]:
    clips = {
        (task.name, outcome.item_id, position): outcome.clip
        for task in tasks
        for position, run in enumerate(task.runs)
        for outcome in run.outcomes
        if outcome.clip
    }
    return {t.id: [clips[t.task, t.item_id, run] for run in t.runs] for t in trials}


def write_key(key: Key, folder: Path) -> None:
    write_atomically(folder / KEY_FILE, _ADAPTER.dump_json(key))


def read_key(folder: Path) -> Key:
    path = user_path(folder) / KEY_FILE
    remedy = "Give the folder that `stepeval listen make` wrote."
    if not path.is_file():
        raise InputError(f"{folder} holds no {KEY_FILE}. {remedy}")
    try:
        return _ADAPTER.validate_python(read_versioned(path, FORMAT))
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({first_problem(error)}). {remedy}") from None
