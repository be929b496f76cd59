"""Scores from papers. A suite keeps them in a published.json beside its YAML files."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.io.console import format_list
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.records import first_problem
from stepeval_ext.io.task_folders import task_folders
from stepeval_ext.report.task_info import has_private_rows
from stepeval_ext.stats.aggregate import Slice

_Values = float | list[float]


class Figure(NamedTuple):
    metric: str
    lang: str | None
    iteration: Iteration
    value: float


class PublishedRow(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    system: str
    source: str = Field(min_length=1)
    scores: dict[str, _Values | dict[str, _Values]]
    """By metric: a number, or a list by iteration from 0, or either by language (or `all`)."""
    voices: Literal["cloned", "preset"] | None = None
    weights: str = "unknown"
    """The date of the model's weights."""
    denominator: str = "unknown"
    """Which clips the score is a mean over."""

    def figures(self) -> Iterator[Figure]:
        for metric, given in self.scores.items():
            for key, values in given.items() if isinstance(given, dict) else [("all", given)]:
                lang = None if key == "all" else key
                if isinstance(values, list):
                    yield from (Figure(metric, lang, n, x) for n, x in enumerate(values))
                else:
                    yield Figure(metric, lang, None, values)

    def value(self, part: Slice) -> float | None:
        """Return the slice's figure. One with no iteration is of the system's first clip."""
        wanted = part.metric.name, part.lang
        values = [each.value for each in self.figures() if (each.metric, each.lang) == wanted]
        if part.iteration is None and not part.own_last and len(values) > 1:
            return None
        position = len(values) - 1 if part.own_last else part.iteration or 0
        return values[position] if 0 <= position < len(values) else None


class Published(BaseModel):
    """Rows of one task that were scored in the same way."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: str
    judge: str | None = None
    recogniser: str | None = None
    note: str = ""
    rows: list[PublishedRow]


_FILE = TypeAdapter(list[Published])


def published_for(task: str) -> list[Published]:
    """Return the published scores that the installed suites have for a task."""
    tables = []
    for file in (f for folder in task_folders() for f in sorted(folder.rglob("published.json"))):
        try:
            tables += _FILE.validate_json(read_bytes(file))
        except ValidationError as error:
            raise InputError(
                f"{file}: {first_problem(error)}. Give a list of objects with task and rows, and "
                "in each row its system, source and scores."
            ) from None
    return [table for table in tables if table.task == task]


def why_no_published(task: str) -> str:
    """Say why a table has no published score of a task."""
    figures = [each for t in published_for(task) for row in t.rows for each in row.figures()]
    if figures:
        metrics = format_list(list(dict.fromkeys(each.metric for each in figures)))
        langs = format_list(
            list(dict.fromkeys(each.lang or "all languages together" for each in figures))
        )
        return (
            f"{task} has published scores only for {metrics}, in "
            f"{langs}, and none fits a column here. Give runs that have them, and do not leave "
            "them out with --metrics, --langs or --iters."
        )
    if has_private_rows(task):
        return f"{task} runs on your own rows, so no published score compares with it."
    return f"stepeval has no published scores for {task}."
