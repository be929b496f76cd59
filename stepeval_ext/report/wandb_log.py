"""Logs a run to Weights & Biases: its scores, their intervals, its signatures and its clips."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.report.clip_rows import clip_rows
from stepeval_ext.stats.aggregate import clip_rates

ROWS = 100
"""A whole run's audio takes gigabytes. The first rows cover every speaker and label."""
_STEP = "stepeval_step"


def import_wandb() -> Any:
    try:
        import wandb
    except ImportError as error:
        raise InputError("Weights & Biases is not installed. Run: pip install wandb") from error
    return wandb


def log_to_wandb(record: RunRecord, step: int | None, rows: int = ROWS) -> None:
    """Log to the active run, under the names that lm-eval uses, such as `TASK/accuracy`."""
    wandb = import_wandb()
    if (run := wandb.run) is None:
        raise InputError("No Weights & Biases run is active. Call wandb.init() first.")
    values: dict[str, Any] = {}
    for task in record.tasks:
        logged = {**_scores(task), "signature": str(task.signature)}
        if rows:
            logged["clips"] = _table(wandb, task, rows)
        values |= {f"{task.name}/{name}": value for name, value in logged.items()}
        if step is not None:
            run.define_metric(f"{task.name}/*", step_metric=_STEP)
    if step is None:
        run.log(values)
    else:
        # It would drop what is logged at an earlier step, so the charts have an axis of their own.
        run.log(values | {_STEP: step}, step=max(step, run.step), commit=step < run.step)


def _scores(task: TaskRecord) -> Mapping[str, float]:
    values = dict(clip_rates(task.outcomes)) if task.judged else {}
    for name, score in task.scores.items():
        parts = {"": score.value, "_stderr": score.stderr, "_low": score.low, "_high": score.high}
        values |= {name + suffix: value for suffix, value in parts.items() if value is not None}
    return values


def _table(wandb: Any, task: TaskRecord, count: int) -> Any:
    chosen = {item.id for item in task.items[:count]}
    rows = []
    for row, outcome in zip(clip_rows(task), task.outcomes, strict=True):
        if row["id"] in chosen:
            playable = row["audio"] and Path(row["audio"]).is_file()
            audio = wandb.Audio(row["audio"], caption=row["text"]) if playable else None
            # An exception's own words may be private.
            rows.append(row | {"audio": audio, "error": outcome.failure and outcome.failure.cause})
    columns = list(dict.fromkeys(name for row in rows for name in row))
    data = [[row.get(name) for name in columns] for row in rows]
    return wandb.Table(columns=columns, data=data, allow_mixed_types=True)
