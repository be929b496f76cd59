"""Rebuilds the criterion that scored a record, with no prompt file and no store."""

from collections.abc import Iterable
from dataclasses import replace

from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Criterion
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC, STYLE
from stepeval_ext.suites.step_audio_edit.scoring import (
    ACCURACY,
    PARALINGUISTIC_SCORE,
    VERDICT,
    own_criterion,
)

_BENCHMARK_METRICS = {
    f"step_audio_edit_{EMOTION}": ACCURACY,
    f"step_audio_edit_{STYLE}": ACCURACY,
    f"step_audio_edit_{PARALINGUISTIC}": PARALINGUISTIC_SCORE,
}


def possible_criteria(task: TaskRecord) -> list[Criterion]:
    """Return the criteria that may have scored a task, or none if it is not of this suite.

    A user's own task is recognized by its metric and the name of its question. All the criteria
    give the same one metric. There can be several, because a record does not say which subset an
    own task is of, or which labels the prompt offered.
    """
    verdicts = {o.verdicts[VERDICT].value for o in task.outcomes if VERDICT in o.verdicts}
    if task.name in _BENCHMARK_METRICS:
        metrics = [_BENCHMARK_METRICS[task.name]]
    else:
        metrics = [replace(metric, options=()) for metric in task.metrics] if verdicts else []

    if ACCURACY in metrics:
        # Two forms of one word, such as "neutral" and "natural", are one label unless the prompt
        # offered both. So try the verdicts as the only labels, and then with the targets too.
        targets = filter(as_word, {item.label for item in task.items})
        label_lists = [_distinct(sorted(verdicts)), _distinct(sorted(targets) + sorted(verdicts))]
        candidates = [own_criterion(s, labels) for labels in label_lists for s in (EMOTION, STYLE)]
    else:
        candidates = [own_criterion(PARALINGUISTIC, ())] if PARALINGUISTIC_SCORE in metrics else []
    return [criterion for each in candidates for criterion in each.scorecard().criteria]


def _distinct(labels: Iterable[str]) -> list[str]:
    """Keep the last of any labels that differ only in case or punctuation."""
    return list({as_word(label): label for label in labels}.values())
