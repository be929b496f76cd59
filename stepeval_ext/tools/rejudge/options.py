"""What the user chose: the judge's settings, and whether the old judge is asked again."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge, JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext
from stepeval_ext.core.settings import (
    ROW_FILTERS,
    SKIP,
    Settings,
    SettingsSource,
    environment,
    resolve,
)
from stepeval_ext.core.signature import Signature
from stepeval_ext.core.tasks import LoadItems, Task
from stepeval_ext.report.gate.drift import HOSTED_JUDGES
from stepeval_ext.stats.aggregate import iterations_of

_FIXED_BY_THE_RUN = {*ROW_FILTERS, "iters", "protocol", "baseline", "margin", "min_coverage"}
_OPTION = re.compile(r":(\w+)=")
_HASH = re.compile(r"#?[0-9a-f]{12}")


class Definition(Protocol):
    """A task as its YAML file defines it."""

    @property
    def own_settings(self) -> SettingsSource: ...

    def build(self, settings: Settings, trial: bool, load_items: LoadItems | None = None) -> Task:
        """Build the task. `load_items` replaces the file's own function."""


@dataclass(frozen=True)
class Options:
    given: Sequence[SettingsSource]
    """The settings on the command line."""
    task_names: Collection[str]
    find_task: Callable[[str], Definition]
    again: str | None = None
    """If set, each run's own judge is asked again, and its answers are stored under this name."""
    last_iteration: bool = False

    def __post_init__(self) -> None:
        for key in (key for source in self.given for key in source.values):
            if key.rpartition(".")[2] in _FIXED_BY_THE_RUN:
                raise InputError(f"rejudge keeps each run's own {key}. Remove it from --metadata.")
        if self.again is not None and not self.again.strip():
            raise InputError("--again is empty. Give it a name, such as today's date.")

    def settings(self, old: Signature | None = None, *defaults: SettingsSource) -> Settings:
        """Return the settings for judging a task again, or with no task, the command's own."""
        same_judge = [_judge_settings(old.judge)] if old and self.again else []
        sources = [*self.given, *same_judge, environment(), *defaults]
        settings = resolve(sources, old.task if old else "", self.task_names)
        if old and settings.judge == SKIP:
            raise InputError("The judge is set to skip, which leaves nothing to do. Give --judge.")
        return settings

    def chosen(self, outcomes: Sequence[Outcome]) -> list[int]:
        """Return the positions of the outcomes whose clips are judged."""
        iterations = iterations_of(outcomes)[-1 if self.last_iteration else 0 :]
        return [n for n, outcome in enumerate(outcomes) if outcome.iteration in iterations]

    def check_judge(self, judge: Judge, old: Signature) -> None:
        if self.again and str(judge.identity) != old.judge:
            raise InputError(
                f"--again needs the same judge, but {old.task} was judged by {old.judge} and these "
                f"settings give {judge.identity}. Give the run's own --judge, --judge_model and "
                "--judge_options."
            )

    def criterion(self, criterion: Criterion) -> Criterion:
        """Return the criterion. Under `again`, its questions have keys of their own."""
        if not self.again:
            return criterion
        repeat = int(digest(self.again)[:12], 16)

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            return criterion.score(item, clip, _RepeatingContext(scoring, repeat))

        return replace(criterion, score=score)


@dataclass(frozen=True, slots=True)
class _RepeatingContext:
    scoring: ScoringContext
    repeat: int

    def verdict(self, request: JudgeRequest) -> Verdict:
        question = replace(request.question, repeat=request.question.repeat + self.repeat)
        return self.scoring.verdict(replace(request, question=question))

    def measure(self, request: MeasureRequest) -> MeasureValue:
        return self.scoring.measure(request)


def _judge_settings(signed: str) -> SettingsSource:
    """Read a hosted judge's settings from a signature. No code is imported on a record's word."""
    head, *pairs = _OPTION.split(signed)
    name, _, model = head.partition(":")
    # A long value is signed by its hash. It may be one that the benchmark sets itself.
    options = {
        key: _parse_value(text)
        for key, text in zip(pairs[::2], pairs[1::2], strict=True)
        if not _HASH.fullmatch(text)
    }
    values: Mapping[str, Any] = {
        "judge": name,
        "judge_model": model,
        "thinking_level": options.pop("thinking_level", None),
        "judge_options": options,
    }
    return SettingsSource("the run's signature", values if name in HOSTED_JUDGES else {})


def _parse_value(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text)
    return text
