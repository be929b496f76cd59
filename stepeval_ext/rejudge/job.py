"""One run that is judged again: the clips to score, and the new run that their records give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.record import Spending, TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.setup import address_hash
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_state import TaskClips
from stepeval_ext.engine.recorded_clips import recorded_clips
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.harness.recorded import RecordedTasks
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.io.records import write_record
from stepeval_ext.judges import make_judge
from stepeval_ext.rejudge.criteria import for_rejudging
from stepeval_ext.report.runs import StoredRun, judged_file_function
from stepeval_ext.stats.aggregate import iterations_of


@dataclass(frozen=True)
class RejudgeOptions:
    tasks: RecordedTasks
    again: str | None = None
    """If set, each run's own judge is asked again, and its answers are stored under this name."""
    last_iteration: bool = False


class RejudgeJob:
    """Checks a run's clips and tasks. Given the records of its `clips`, it writes the new run."""

    def __init__(self, run: StoredRun, target: Path, options: RejudgeOptions) -> None:
        self.run, self.target = run, target
        cache_dir = options.tasks.settings.cache_dir
        self._record = find_moved_audio(run.record, run.path, cache_dir)
        self.clips: list[TaskClips] = []
        for old in self._record.tasks:
            if old.judged and old.signature.judge != SKIP:
                task = for_rejudging(options.tasks.build(old), old, options.again)
                judge = _judge(task, old, bool(options.again))
                iterations = iterations_of(old.outcomes)[-1 if options.last_iteration else 0 :]
                outcomes = [each for each in old.outcomes if each.iteration in iterations]
                self.clips.append(TaskClips(task, recorded_clips(task, outcomes, cache_dir), judge))
        self.judged_metrics = {c.task.name: c.task.scorecard.judged_metrics for c in self.clips}
        if run.judged_file:  # it stays such a file, so that the benchmark's scripts can read it
            self._write_judged_file = judged_file_function("writer")(run, *self.clips)
            if target.suffix.lower() not in (".json", ".jsonl"):
                self.target = target.with_suffix(".jsonl")

    def may_replace(self, other: StoredRun) -> bool:
        """Whether `other` is this same run under this same judge, from an earlier command."""
        judges = {each.task.name: each.judge and str(each.judge.identity) for each in self.clips}
        if self.run.judged_file:
            old, new = (run.record.tasks[0].signature for run in (self.run, other))
            same_judge = new.judge == judges[old.task] or not new.answered_by
            return other.judged_file and new.rows == old.rows and same_judge
        theirs = {task.name: task.signature.judge for task in other.record.tasks}
        same_run = bool(other.record.rejudged) and other.record.created == self._record.created
        return same_run and judges.items() <= theirs.items()

    def write(self, scored: Sequence[TaskRecord], spent: Spending, stop: StopReason | None) -> None:
        if self.run.judged_file:
            self._write_judged_file(self.target, *scored)
            return
        new = {task.name: task for task in scored}
        tasks = tuple(_merged(t, new[t.name]) if t.name in new else t for t in self._record.tasks)
        # The run's own reason still holds if it left clips unmade.
        unmade = any(not (o.clip or o.covered) for task in tasks for o in task.outcomes)
        record = replace(
            self._record,
            rejudged=datetime.now(timezone.utc),
            stopped=str(stop) if stop else self._record.stopped if unmade else None,
            spending=spent,
            tasks=tasks,
        )
        write_record(record, self.target.parent, self.target.name)


def _judge(task: Task, old: TaskRecord, must_be_the_same: bool) -> Judge:
    judge, address = make_judge(task.judge_settings), task.settings.judge_base_url
    if judge is None:
        raise InputError("The judge is set to skip, which leaves nothing to do. Give --judge.")
    if must_be_the_same and str(judge.identity) != old.signature.judge:
        raise InputError(
            f"--again needs the same judge, but {old.name} was judged by {old.signature.judge} "
            f"and these settings give {judge.identity}. Give the run's own --judge, --judge_model "
            "and --judge_options."
        )
    had = old.setup.settings.get("judge_base_url")
    if must_be_the_same and had and had != (address and address_hash(address)):
        raise InputError(
            f"--again needs the same judge, and that of {old.name} had an address of its own. "
            "Give it as --judge_base_url: a record keeps only its hash."
        )
    return judge


def _merged(old: TaskRecord, new: TaskRecord) -> TaskRecord:
    """Return the new verdicts and scores, with what the old record says of the rows and clips."""
    measured = {(o.item_id, o.iteration): o.measurements for o in old.outcomes}
    outcomes = (
        replace(o, measurements={**measured[o.item_id, o.iteration], **o.measurements})
        for o in new.outcomes
    )
    changed = ("judge", "answered_by", "metric_options", "stepeval")
    # `new` has no decisions: those against a baseline came from the old verdicts.
    return replace(
        new,
        signature=replace(old.signature, **{n: getattr(new.signature, n) for n in changed}),
        min_coverage=old.min_coverage,
        filtered_items=old.filtered_items,
        rows_not_in_baseline=old.rows_not_in_baseline,
        outcomes=tuple(outcomes),
    )
