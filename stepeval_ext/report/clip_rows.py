"""A run as a table with a row for each clip."""

import math
from collections.abc import Iterator
from typing import Any

from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord


def first_verdict(outcome: Outcome) -> str | None:
    return next((verdict.value for verdict in outcome.verdicts.values()), None)


def clip_rows(task: TaskRecord) -> Iterator[dict[str, Any]]:
    items = {item.id: item for item in task.items}
    for outcome in task.outcomes:
        item, clip, failure = items[outcome.item_id], outcome.clip, outcome.failure
        yield {
            "task": task.name,
            "id": item.id,
            "iteration": outcome.iteration,
            **{name: getattr(item, name) for name in ("lang", "speaker", "label", "text")},
            "audio": clip and str(clip.path),
            "seconds": clip and clip.seconds,
            "verdict": first_verdict(outcome),
            "error": failure and str(failure),
            "fault": failure and failure.fault,
            **outcome.measurements,
            **{metric.name: outcome.values.get(metric.name, math.nan) for metric in task.metrics},
        }
