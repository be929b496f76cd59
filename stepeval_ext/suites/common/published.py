"""Scores from papers. A suite keeps its own in a `published.json`, by task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter


@dataclass(frozen=True)
class PublishedRow:
    system: str
    scores: tuple[float, ...]
    """By iteration, from 0."""
    source: str
    voices: Literal["cloned", "preset"]
    weights: str = "unknown"
    """The date of the weights of the model that edited."""
    denominator: Literal["every verdict", "listed labels", "unknown"] = "unknown"


@dataclass(frozen=True)
class Published:
    task: str
    metric: str
    judge: str
    note: str
    rows: tuple[PublishedRow, ...]


def published_for(task: str) -> list[Published]:
    """Return the tables of published scores that the suites ship for a task."""
    adapter = TypeAdapter(list[Published])
    files = sorted(Path(__file__).parents[1].glob("*/published.json"))
    tables = (table for file in files for table in adapter.validate_json(file.read_bytes()))
    return [table for table in tables if table.task == task]
