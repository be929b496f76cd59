"""The scores of lm-eval's own tasks that ran in the same command as a record's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import warn
from stepeval_ext.io.rows import read_text
from stepeval_ext.report.lm_eval_results import ReportedScore, read_results, without_our_tasks
from stepeval_ext.report.runs import StoredRun

OtherTasks = dict[str, dict[str, list[ReportedScore]]]
"""Scores by task, and then by the run's name."""
_DATED_FILES = "*_????-??-??T*.json"


def other_tasks(names: Sequence[str], runs: Sequence[StoredRun]) -> OtherTasks:
    """Read the scores. If a name has a task twice, its newest record counts."""
    parts = [(name, part) for name, run in zip(names, runs, strict=True) for part in run.parts]
    found: defaultdict[str, dict[str, list[ReportedScore]]] = defaultdict(dict)
    for name, part in sorted(parts, key=lambda pair: pair[1].record.created.timestamp()):
        _, scores = _beside(part)
        for task in dict.fromkeys(score.column.task for score in scores):
            found[task][name] = [score for score in scores if score.column.task == task]
    return dict(found)


def scores_to_share(run: StoredRun) -> dict[str, Any] | None:
    """Return as much of lm-eval's results as a reader needs for the same table."""
    text, scores = _beside(run)
    return without_our_tasks(text) if scores else None


def _beside(run: StoredRun) -> tuple[str, Sequence[ReportedScore]]:
    """Return the text and the scores of the results in the record's folder that name it."""
    for path in () if run.judged_file else sorted(run.path.parent.glob(_DATED_FILES)):
        try:
            if not path.match("record_*") and run.path.name in (text := read_text(path)):
                results = read_results(text, str(path))
                if results.record == run.path.name:
                    return text, results.scores
        except InputError as error:
            warn(f"{error} Its scores are left out.")
    return "", ()
