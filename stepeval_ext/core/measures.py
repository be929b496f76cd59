"""What a suite asks to have measured, and what a measure must offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from stepeval_ext.core.items import Clip

MeasureInputs = tuple[Any, ...]
"""Clips and texts, in the order that the measure takes them."""
MeasureValue = Any
"""Any JSON value: a text, a number, numbers by name, or None for "not defined"."""
FULL_PRECISION = "float32"


@dataclass(frozen=True)
class LocalModel:
    """A model that runs on this machine, from the Hugging Face hub or from the user's files."""

    setting: str
    """The setting that chooses it."""
    name: str
    """For signatures and the store: the same on every machine, and new for new weights."""
    path: Path | None = None
    """None for a model on the hub."""
    user_class: str | None = None
    """`file.py:Class` or `package.module:Class`, if the model is a user's own class."""
    precision: str = FULL_PRECISION
    """Any other is at the end of `name` too, after a plus sign."""

    def __str__(self) -> str:
        return f"{self.setting}={self.user_class or self.path or self.name}"


@dataclass(frozen=True)
class MeasureSpec:
    """A measure, by its name in `measures.MEASURES`, with all that can change its values."""

    kind: str
    model: LocalModel | None = None
    options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True, slots=True)
class MeasureRequest:
    """One measurement that a criterion needs."""

    name: str
    """Unique among one clip's requests. A value that is text is recorded under this name."""
    spec: MeasureSpec
    inputs: MeasureInputs
    placeholder: MeasureValue = None
    """A typical value. A dry run uses it to reach the requests that follow this one."""

    @property
    def clips(self) -> list[Clip]:
        return [part for part in self.inputs if isinstance(part, Clip)]


class Measure(Protocol):
    """Constructed with a `MeasureSpec`. That loads no model, but fails if an extra is missing.

    It runs on every device of a run if its spec has a model, or if it sets `is_slow = True`.
    If it has an attribute `shared_model`, measures that differ only in options get the same one.
    """

    version: int | None
    """Increase it when the values change. None if they are too quick to be worth storing."""
    batch_size: int

    def fetch(self) -> None:
        """Download the model, if it is not on this machine."""

    def compute(self, batch: Sequence[MeasureInputs]) -> Sequence[MeasureValue]:
        """Return a value for each entry of `batch`. A `StepevalError` stops the run."""
