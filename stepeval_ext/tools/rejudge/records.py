"""Judging a run record again."""

from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import Spending, TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.samples import Sample
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.engine.task_state import TaskState
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.io.records import write_record
from stepeval_ext.report.runs import Run
from stepeval_ext.tools.rejudge.clips import read_unchanged
from stepeval_ext.tools.rejudge.options import Options
from stepeval_ext.tools.rejudge.tasks import rebuild_task


class RecordJob:
    """Checks a record's clips and tasks. Once its `states` are scored, writes the new record."""

    def __init__(self, run: Run, target: Path, options: Options, cache_dir: Path) -> None:
        self.run, self.target = run, target
        self._record = find_moved_audio(run.record, run.path, cache_dir)
        self._states: dict[str, TaskState] = {}
        self.states = []
        for old in self._record.tasks:
            if not old.judged or old.signature.judge == SKIP:
                continue
            task = rebuild_task(old, options)
            state = self._states[old.name] = TaskState(task, score=True)
            assert state.judge
            options.check_judge(state.judge, old.signature)
            samples = _samples(old, task, options, cache_dir)
            state.add_rows(sample.item for sample in samples)
            self.states += state.add_samples(samples)
        self.tasks = [state.task for state in self._states.values()]
        self.judged_metrics = {name: s.scorecard.judged_metrics for name, s in self._states.items()}

    def may_replace(self, other: Run) -> bool:
        """Whether `other` is this same run under this same judge, from an earlier command."""
        judges = {task.name: task.signature.judge for task in other.record.tasks}
        return (
            bool(other.record.rejudged)
            and other.record.created == self._record.created
            and all(
                state.judge and str(state.judge.identity) == judges.get(name)
                for name, state in self._states.items()
            )
        )

    def write(self, spending: Spending, stop: StopReason | None) -> None:
        tasks = tuple(map(self._task_record, self._record.tasks))
        # The run's own reason still holds if it left clips unmade.
        unmade = any(not (o.clip or o.covered) for task in tasks for o in task.outcomes)
        record = replace(
            self._record,
            rejudged=datetime.now(timezone.utc),
            stopped=str(stop) if stop else self._record.stopped if unmade else None,
            spending=spending,
            tasks=tasks,
        )
        write_record(record, self.target.parent, self.target.name)

    def _task_record(self, old: TaskRecord) -> TaskRecord:
        if old.name not in self._states:
            return old
        new = self._states[old.name].record(old.signature.trial)
        measured = {(o.item_id, o.iteration): o.measurements for o in old.outcomes}
        outcomes = (
            replace(o, measurements={**measured[o.item_id, o.iteration], **o.measurements})
            for o in new.outcomes
        )
        # The rest says which rows and clips there are, and whether the run stopped early.
        changed = ("judge", "answered_by", "metric_options", "stepeval")
        signature = replace(old.signature, **{n: getattr(new.signature, n) for n in changed})
        # `new` has no decisions: those against a baseline came from the old verdicts.
        return replace(
            new,
            signature=signature,
            min_coverage=old.min_coverage,
            filtered_items=old.filtered_items,
            rows_not_in_baseline=old.rows_not_in_baseline,
            outcomes=tuple(outcomes),
        )


def _samples(old: TaskRecord, task: Task, options: Options, cache_dir: Path) -> list[Sample]:
    """Return the task's samples. One that had no clip has the same failure as before."""
    items = {item.id: item for item in task.item_set.items}
    outcomes = [old.outcomes[n] for n in options.chosen(old.outcomes)]
    files = ((o.clip.path, o.clip.sha256) for o in outcomes if o.clip)
    clips = read_unchanged(files, cache_dir, old.name)
    samples = []
    for each in outcomes:
        clip = clips[each.clip.path] if each.clip and not each.system_failed else each.failure
        if not clip:
            raise InputError(f"{old.name} has no clip for {each.item_id}. Run lm_eval again.")
        samples.append(Sample(items[each.item_id], each.iteration, clip))
    return samples
