"""What `--model_args` describe: where clips come from, and where they are generated."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepeval_ext.core.tasks import ClipFinder
from stepeval_ext.systems.hosted import SpeechService
from stepeval_ext.systems.profiles.profile import Profile


@dataclass(frozen=True, kw_only=True)
class LocalSystemSpec:
    """A class with `generate`, `edit` or both. Nothing is imported until the run needs it."""

    title: str
    """What the user typed, such as `editor=my.py:Mine`. For messages."""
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
    """For a shipped system, its name and version. Clip keys use this in place of its source."""
    edit_kinds: tuple[str, ...] = ()
    """For a shipped editor, what it can change in a recording that comes with a task."""
    isolated: bool = False
    """Whether it needs a process of its own even without `python`."""
    live: object = None
    """An object or class in this process, which is used in place of importing `module`."""
    fetch: Callable[[], object] | None = None
    """Downloads its models."""
    refusal: Callable[[Collection[str]], str | None] | None = None
    """Says why it cannot speak rows in these languages, or gives None."""
    revision_argument: str | None = None
    """The argument that chooses its weights on a hub. It then has a `loaded_revision`."""


@dataclass(frozen=True, kw_only=True)
class HostedSystemSpec:
    title: str
    name: str
    service: SpeechService
    revision: str | None = None
    profile: Profile | None = None
    profile_from_name: bool = False
    """Whether the profile was found from the model's name, and not asked for."""


@dataclass(frozen=True)
class Shard:
    """One of `count` jobs that divide the rows between them."""

    number: int
    count: int

    def contains(self, position: int) -> bool:
        # Shard 0 is the same as shard N, so job arrays may count from 0 or from 1.
        return (position + 1 - self.number) % self.count == 0

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass(frozen=True, kw_only=True)
class GenerationSpec:
    generator: LocalSystemSpec | HostedSystemSpec
    editor: LocalSystemSpec | None = None
    """None if the generator makes its own edits, or cannot edit."""
    shard: Shard | None = None
    export_dir: Path | None = None


@dataclass(frozen=True)
class System:
    """The system under test."""

    name: str
    source: ClipFinder | GenerationSpec
    arguments: Mapping[str, Any]
    """As the record shows them."""
    trial: bool = False
    devices: tuple[str, ...] = ()
    """Those that the run may use to measure and to judge."""
    ray: str | None = None
    """The address of the cluster where all workers run."""
