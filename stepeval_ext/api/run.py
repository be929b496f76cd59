"""`Run`, the result of `evaluate`, and `load_run`."""

import html
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Score
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.io.console import printable, warn
from stepeval_ext.report import runs
from stepeval_ext.report.clip_rows import clip_rows
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.summary import (
    headline_scores,
    headline_text,
    marked_name,
    score_notes,
    spending_line,
    task_facts,
)
from stepeval_ext.report.wandb_log import ROWS, log_to_wandb
from stepeval_ext.stats.aggregate import clip_rates, score_all

if TYPE_CHECKING:
    import pandas


class Run:
    """A finished run. As a path, it stands for its record.

    Attributes:
        name: The system's name.
        scores: By task, then by metric, as lm-eval's table names them. Each has `value`, `stderr`,
            and `low` and `high` for its 95% interval. Those three are None if there is no estimate.
        signatures: By task, the line to report beside its scores.
        warnings: What a reader must know before trusting the scores.
        path: The run's record.
    """

    def __init__(self, record: RunRecord, path: Path, source: runs.StoredRun | None = None) -> None:
        self._record = record
        self.name, self.path = record.system, path
        self.scores = {task.name: _with_rates(task) for task in record.tasks}
        self.signatures = {task.name: str(task.signature) for task in record.tasks}
        results = (
            TaskResult(self.name, source or runs.StoredRun(path, record), t) for t in record.tasks
        )
        self.warnings = [text for result in results for text in result.warnings()]

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each clip: its item, file, verdict, error and value of each metric."""
        import pandas

        return pandas.DataFrame([row for task in self._record.tasks for row in clip_rows(task)])

    def log_to_wandb(self, step: int | None = None, rows: int = ROWS) -> None:
        """Log the scores, intervals and signatures to the active Weights & Biases run.

        Args:
            step: The training step that the run is of.
            rows: How many rows of each task to upload, with their audio.
        """
        log_to_wandb(self._record, step, rows)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        title = printable(f"Run of {self.name}")
        return "\n".join(filter(None, [title, headline_text(self._record), *self._notes()]))

    def _repr_html_(self) -> str:
        headings = ("task", "metric", "score", "95% interval", "based on")
        rows = [
            (marked_name(task), *cells, task_facts(task))
            for task in self._record.tasks
            for cells in headline_scores(task)
        ]
        signatures = "".join(f"<pre>{html.escape(s)}</pre>" for s in self.signatures.values())
        # These classes keep Jupyter from reading the text between two dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><caption>{html.escape(self.name)}</caption>"
            f"<thead>{_html_row('th', headings)}</thead>"
            f"<tbody>{''.join(_html_row('td', row) for row in rows)}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, [*score_notes(self._record), *self._notes()]))}</p>"
            f"<details><summary>Signatures</summary>{signatures}</details></div>"
        )

    def _notes(self) -> list[str]:
        notes = [*self.warnings, spending_line(self._record.spending), f"record: {self.path}"]
        return [printable(note) for note in notes]


def load_run(path: str | os.PathLike[str]) -> Run:
    """Read a run. Its scores are computed from its verdicts, as in `stepeval compare`.

    Args:
        path: A record, a folder whose newest record of each task is meant, or a judged JSONL file.

    Returns:
        The same kind of object as `evaluate` returns.

    Raises:
        InputError: The path holds no whole run.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{path!r} is not a path. Give a run's record or its folder.")
    source = runs.read_run(Path(path))
    tasks = tuple(
        replace(task, scores=score_all(task.metrics, task.items, task.outcomes))
        for task in source.record.tasks
    )
    run = Run(replace(source.record, tasks=tasks), source.path.absolute(), source)
    for text in run.warnings:
        warn(text)
    return run


def _with_rates(task: TaskRecord) -> dict[str, Score]:
    rates, clips = clip_rates(task.outcomes) if task.judged else {}, len(task.outcomes)
    return {**task.scores, **{n: Score(v, None, None, None, clips) for n, v in rates.items()}}


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"
