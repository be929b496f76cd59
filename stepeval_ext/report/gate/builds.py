"""Checks that a run's records are from the build under test, not an earlier one or the baseline."""

from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.records import unfinished_after
from stepeval_ext.report.runs import StoredRun


def outdated_tasks(run: StoredRun, given: Path) -> Iterator[tuple[str, str]]:
    """Yield each task that the folder `given` has only from an earlier build, with the reason."""
    for task in run.record.tasks if given.is_dir() else ():
        source = run.source(task.name)
        if note := unfinished_after(source.record, given):
            yield (
                task.name,
                f"Its record is older than a run that did not finish, whose tasks are in {note}. "
                "Run those again. If you gave that run up, delete that file.",
            )
        elif any(run.source(each.name) is not source for each in source.record.tasks):
            yield (
                task.name,
                f"It is only in {source.path}, whose other tasks were run again without it. Run "
                "it again too, or leave it out with --tasks.",
            )


def require_two_records(run: StoredRun, baseline: StoredRun) -> None:
    """Raise if a task of both comes from one record, or from copies of it."""
    for task in run.record.tasks:
        ours, theirs = run.source(task.name), baseline.source(task.name)
        same = ours.path.resolve() == theirs.path.resolve() or (
            not ours.judged_file
            and (ours.record.system, ours.record.written)
            == (theirs.record.system, theirs.record.written)
            and task in theirs.record.tasks
        )
        if same and any(each.name == task.name for each in baseline.record.tasks):
            raise InputError(
                f"The run and the baseline are one record, {ours.path}, so nothing can be tested. "
                "Give the new build's --output_path as the run, and keep the baseline outside it."
            )
