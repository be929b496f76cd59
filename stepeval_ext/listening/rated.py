"""A listening test's clips, each with its listeners' answers, for `audit` and `calibrate`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.signature import Signature
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.listening.answers import read_answers
from stepeval_ext.listening.key import KEY_FILE, Key, TaskSample


@dataclass(frozen=True)
class RatedClip:
    task: TaskSample
    signature: Signature
    item: Item
    outcome: Outcome
    answers: Mapping[str, str]
    """By listener."""


def is_test(path: Path) -> bool:
    return (path / KEY_FILE).is_file()


def rated_clips(folder: Path, key: Key, files: Sequence[Path] = ()) -> list[RatedClip]:
    """Return the clips that screened listeners answered. The test's kind must not be `ab`."""
    answers = read_answers(folder, key, files)
    for warning in answers.warnings:
        warn(warning)
    reasons = format_list([f"{name} ({why})" for name, why in answers.left_out.items()])
    if not answers.kept:
        raise InputError(f"Every listener of {folder} is left out: {reasons}. Collect more.")
    if reasons:
        warn(f"left out {pluralize(len(answers.left_out), 'listener')} of {folder}: {reasons}.")
    given: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for answer in answers.kept:
        given[answer.trial][answer.listener] = answer.answer
    trials = {(t.task, t.item_id, *t.runs): given[t.id] for t in key.trials if t.id in given}
    return [
        RatedClip(task, run.signature, item, outcome, trials[task.name, item.id, position])
        for task in key.tasks
        for position, run in enumerate(task.runs)
        for item, outcome in zip(task.items, run.outcomes, strict=True)
        if (task.name, item.id, position) in trials
    ]
