"""What `--model_args` describe: where clips come from, and how their making is spread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepeval_ext.core.tasks import ClipFinder
from stepeval_ext.systems.hosted import SpeechService


@dataclass(frozen=True, kw_only=True)
class LocalSystemSpec:
    """A class with `generate`, `edit` or both. Nothing is imported until the run needs it."""

    title: str
    """As the user chose it, such as `editor=my.py:Mine`."""
    name: str
    module: str
    """A dotted name, or the whole path of a file."""
    class_name: str
    arguments: Mapping[str, Any]
    revision: str | None = None
    python: str | None = None
    devices: tuple[str, ...] = ()
    """What each worker gets as CUDA_VISIBLE_DEVICES."""
    shipped: str | None = None
    """For one of ours, a name and number that stand for its source in the key of a clip."""
    isolated: bool = False
    """Whether it needs a process of its own even without `python`."""
    fetch: Callable[[], object] | None = None
    """Downloads its models."""


@dataclass(frozen=True, kw_only=True)
class HostedSystemSpec:
    title: str
    name: str
    service: SpeechService
    revision: str | None = None


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    def holds(self, position: int) -> bool:
        # So that job arrays may count from 0 or from 1.
        return (position + 1 - self.number) % self.count == 0

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass(frozen=True, kw_only=True)
class GenerationSpec:
    generator: LocalSystemSpec | HostedSystemSpec
    editor: LocalSystemSpec | None = None
    """None where the generator makes its own edits, if it can."""
    shard: Shard | None = None
    ray: str | None = None
    export_dir: Path | None = None


@dataclass(frozen=True)
class System:
    """What is under test."""

    name: str
    source: ClipFinder | GenerationSpec
    arguments: Mapping[str, Any]
    trial: bool = False
