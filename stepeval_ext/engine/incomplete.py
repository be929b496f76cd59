"""Decides whether a run lacks too much to count as done, and says what to do about it."""

from pathlib import Path

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.record import RunRecord
from stepeval_ext.engine.scheduling.control import INTERRUPTED, StopReason
from stepeval_ext.io.console import pluralize
from stepeval_ext.stats.completeness import all_rows_failed, low_coverage


def raise_if_incomplete(
    record: RunRecord, path: Path, stop: StopReason | None, is_shard: bool
) -> None:
    """Raise an `IncompleteError` if the record, which was written to `path`, lacks too much."""
    low = [
        f"{task.name} has {problem}"
        for task in record.tasks
        if task.judged and (problem := low_coverage(task.outcomes, task.min_coverage))
    ]
    # A run that only makes clips has no coverage, but a job array must still see it fail.
    missing = [
        f"{task.name} lacks {pluralize(count, 'clip')}"
        for task in record.tasks
        if not task.judged and (count := sum(not o.covered for o in task.outcomes))
    ]
    if low or missing or (stop and stop.always_fails) or record.cut_short:
        reasons = [f"The run stopped, {stop}"] if stop else []
        # A caller that retries after an error must not retry after Ctrl-C.
        raise (KeyboardInterrupt if stop is INTERRUPTED else IncompleteError)(
            f"{'. '.join(reasons + low + missing)}. Every {'clip' if missing else 'verdict'} "
            f"so far is kept, and the record lists each clip that has none: {path}. Run the "
            "same command again to ask only for those"
            + (", or lower min_coverage to accept the gap." if low and not stop else ".")
        )
    # A shard may hold only rows that the system cannot do. The final run decides.
    for task in () if is_shard else record.tasks:
        if problem := all_rows_failed(task.outcomes):
            raise IncompleteError(
                f"{task.name}: {problem} The record lists each failure: {path}. Fix the "
                "cause, and run the same command again."
            )
