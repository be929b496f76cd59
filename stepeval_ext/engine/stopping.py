"""What the engine asks of a rule that may stop a run before its last row."""

from collections.abc import Sequence
from typing import Protocol

from stepeval_ext.core.items import Item
from stepeval_ext.core.record import RunRecord
from stepeval_ext.engine.clip_state import Rows


class StoppingRule(Protocol):
    """Divides a run into waves. Each wave has the rows of those before it, and more."""

    def rows_to_run(self, task: str, items: Sequence[Item], interleaved: bool) -> Sequence[Item]:
        """Return the task's rows that may be needed, in the order in which to run them."""

    def first_wave(self, planned: RunRecord) -> Rows:
        """Take a record of all those rows with no results. An error here costs nothing."""

    def next_wave(self, so_far: RunRecord) -> Rows | None:
        """Take the record of the last wave. Return None to end the run."""

    def with_decisions(self, record: RunRecord) -> RunRecord:
        """Return the finished run's record, with what the rule has decided."""
