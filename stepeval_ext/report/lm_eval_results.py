"""Reads lm-eval's results_*.json. Its scores cannot be recomputed, since it has no samples."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.records import first_problem
from stepeval_ext.io.rows import finite_number


@dataclass(frozen=True)
class ReportedColumn:
    """Two scores share a column only if all these fields agree."""

    task: str
    metric: str
    filter: str
    shots: int
    version: str
    higher_is_better: bool | None


@dataclass(frozen=True)
class ReportedScore:
    column: ReportedColumn
    value: float
    stderr: float | None
    rows: int | None
    total_rows: int | None
    file: str

    @property
    def partial(self) -> bool:
        return self.rows is not None and self.rows < (self.total_rows or 0)


@dataclass(frozen=True)
class ResultsFile:
    file: str
    date: float
    names: Sequence[str]
    """The file's names for the model, the most specific first. There is at least one."""
    record: str | None
    """The file name of the record that the same command wrote."""
    scores: Sequence[ReportedScore]
    """The scores of the tasks that are not stepeval's."""


class _StepevalSection(BaseModel):
    signatures: dict[str, str] = {}
    record: str | None = None


class _ResultsSchema(BaseModel):
    results: dict[str, dict[str, Any]]
    group_subtasks: dict[str, list[str]] = {}
    versions: dict[str, Any] = {}
    shots: dict[str, int | None] = Field(default={}, alias="n-shot")
    samples: dict[str, dict[str, int | None]] = Field(default={}, alias="n-samples")
    higher_is_better: dict[str, dict[str, bool | None] | None] = {}
    config: dict[str, Any] = {}
    model_name: str | None = None
    date: float = Field(default=0, allow_inf_nan=False)
    stepeval: _StepevalSection = _StepevalSection()


def read_results(text: str, file: str) -> ResultsFile:
    try:
        parsed = _ResultsSchema.model_validate(json.loads(text))
    except (ValueError, RecursionError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(
            f"{file} is not a whole lm-eval results file ({problem}). Copy it again."
        ) from None
    arguments = parsed.config.get("model_args")
    given = arguments.get("name") if isinstance(arguments, Mapping) else None
    names = [str(name) for name in (given, parsed.model_name) if name] or [file]
    # PureWindowsPath splits at both kinds of slash.
    record = parsed.stepeval.record and PureWindowsPath(parsed.stepeval.record).name
    return ResultsFile(file, parsed.date, names, record, [*_scores(parsed, file)])


def without_our_tasks(text: str) -> dict[str, Any]:
    """Return a results file's other tasks, and nothing about its model, paths or machine."""
    parsed = _ResultsSchema.model_validate(json.loads(text))
    tasks = {score.column.task for score in _scores(parsed, "")}
    tasks = tasks.union(*(_subtasks(parsed, task) for task in tasks))
    by_task = parsed.model_dump(by_alias=True, exclude={"config", "model_name", "date", "stepeval"})
    return {key: {t: v for t, v in own.items() if t in tasks} for key, own in by_task.items()}


def _scores(parsed: _ResultsSchema, file: str) -> Iterator[ReportedScore]:
    values = {task: dict(_metric_values(row)) for task, row in parsed.results.items()}
    # Show a group's own score in place of its tasks, because there may be dozens of them.
    hidden = {part for task in values if values[task] for part in _subtasks(parsed, task)}
    for task, row in parsed.results.items():
        parts = {task} | _subtasks(parsed, task)
        if task in hidden or parts & parsed.stepeval.signatures.keys():
            continue
        counts = [parsed.samples[part] for part in parts if part in parsed.samples]
        rows, total = (
            sum(c.get(k) or 0 for c in counts) or None for k in ("effective", "original")
        )
        shots, version = parsed.shots.get(task) or 0, str(parsed.versions.get(task) or "")
        for (metric, filter_name), value in values[task].items():
            direction = (parsed.higher_is_better.get(task) or {}).get(metric)
            column = ReportedColumn(
                task, metric, filter_name, shots, version.removesuffix(".0"), direction
            )
            stderr = finite_number(row.get(f"{metric}_stderr,{filter_name}"))
            yield ReportedScore(column, value, stderr, rows, total, file)


def _metric_values(row: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], float]]:
    for key, written in row.items():
        metric, comma, filter_name = key.partition(",")
        value = finite_number(written)  # lm-eval writes "N/A", and some numbers, as text
        # `bypass` is the 999 that --predict_only writes.
        if comma and value is not None and not metric.endswith("_stderr") and metric != "bypass":
            yield (metric, filter_name), value


def _subtasks(parsed: _ResultsSchema, group: str) -> set[str]:
    found, to_visit = set[str](), [group]
    while to_visit:
        new = set(parsed.group_subtasks.get(to_visit.pop(), ())) - found - {group}
        found |= new
        to_visit += new
    return found
