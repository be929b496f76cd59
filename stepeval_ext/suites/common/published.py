"""Scores from papers. A suite keeps its own in a `published.json`, by task."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter


@dataclass(frozen=True)
class PublishedRow:
    system: str
    scores: tuple[float, ...]
    """By iteration, from 0."""


@dataclass(frozen=True)
class Published:
    task: str
    metric: str
    judge: str
    source: str
    note: str
    rows: tuple[PublishedRow, ...]


def published_for(task: str) -> list[Published]:
    adapter = TypeAdapter(list[Published])
    files = sorted(Path(__file__).parents[1].glob("*/published.json"))
    return [t for file in files for t in adapter.validate_json(file.read_bytes()) if t.task == task]
