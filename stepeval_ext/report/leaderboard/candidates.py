"""A run's tasks, checked against themselves and cut down to what a ranking needs."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, TypeVar

from stepeval_ext.core.digests import digest
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.report.leaderboard.contradictions import contradictions
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.runs import Run
from stepeval_ext.suites.marking import marking_for

# These say where a system ran or what it is called, not what it is.
_INCIDENTAL = frozenset(
    "name devices editor_devices shard ray export_dir python editor_python allow_missing".split()
)
# One model under another protocol is another system, though that is a setting and no argument.
_USUAL_PROTOCOLS = frozenset({"iterative", "none"})
_Kept = TypeVar("_Kept")


@dataclass(frozen=True, eq=False)
class Candidate:
    entry: TaskResult
    file: str
    """Relative to the leaderboard's folder."""
    system: str
    """The same for all the runs of one system, and different for its namesakes."""
    recomputed: str | None
    """The metric whose values were worked out again from the verdicts."""
    contradictions: tuple[str, ...]

    @property
    def created(self) -> datetime | None:
        """None for a judged JSONL, whose file's time is only that of the last copy."""
        created = self.entry.run.record.created
        aware = created.replace(tzinfo=created.tzinfo or timezone.utc)
        return None if self.entry.run.judged_file else aware

    @property
    def age(self) -> tuple[float, str]:
        """Sorts the newest first."""
        return -(self.created.timestamp() if self.created else 0), self.file


@dataclass(frozen=True)
class Apart:
    """A run's task that is not ranked."""

    candidate: Candidate
    reasons: tuple[str, ...]
    """Each is one of a few fixed words, such as `partial`."""
    message: str


@dataclass
class Shelf:
    """Holds each distinct row and outcome once, so that memory hardly grows with the runs."""

    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def candidates(self, run: Run, file: str) -> Iterator[Candidate]:
        record = run.record
        arguments = {k: v for k, v in record.system_arguments.items() if k not in _INCIDENTAL}
        protocols = sorted({task.signature.protocol for task in record.tasks} - _USUAL_PROTOCOLS)
        system = digest([record.system, file if run.judged_file else arguments, protocols])
        bare = replace(run, record=replace(record, tasks=()))
        for task in record.tasks:
            marking = marking_for(task)
            yield Candidate(
                TaskResult(record.system, bare, self._slim(task)),
                file,
                system,
                marking.metric.name if marking else None,
                () if run.judged_file else tuple(contradictions(record, task, marking)),
            )

    def _slim(self, task: TaskRecord) -> TaskRecord:
        items = [replace(item, voice_audio=None) for item in task.items]
        return replace(
            task,
            items=tuple(self._once(item, item) for item in items),
            outcomes=tuple(map(self._slim_outcome, task.outcomes)),
        )

    def _slim_outcome(self, outcome: Outcome) -> Outcome:
        failure = outcome.failure and Failure(outcome.failure.fault, "")
        key = (outcome.item_id, outcome.iteration, failure, *outcome.values.items())
        slim = Outcome(outcome.item_id, outcome.iteration, failure=failure, values=outcome.values)
        return self._once(key, slim)

    def _once(self, key: Hashable, value: _Kept) -> _Kept:
        kept: _Kept = self._kept.setdefault(key, value)
        return kept
