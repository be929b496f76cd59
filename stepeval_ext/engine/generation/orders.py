"""One clip to be made, and what the engine needs of whatever makes it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Protocol

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import EditRequest, GenerateRequest, Request
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.estimates import Unmade
from stepeval_ext.engine.jobs import Errand
from stepeval_ext.engine.ledger import Stop

AnyRequest = GenerateRequest | EditRequest


@dataclass(slots=True)
class Order(Errand):
    key: str
    request: AnyRequest
    died_in: list[int] = field(default_factory=list)
    """The seat of each worker that died over it."""


def clip_key(identity: str, request: Request, sha256_of: Callable[[Path], str]) -> str:
    """Changing this makes users make their clips again. So a field that is None is left out."""
    fields = {
        name: sha256_of(Path(value)) if name in Request.AUDIO_FIELDS else value
        for name, value in asdict(request).items()
        if value is not None
    }
    return digest({"system": identity, "request": fields})


@dataclass(frozen=True)
class Abilities:
    generate: bool
    edit: bool
    voices: str = "cloned"
    generate_protocols: Sequence[str] | None = None
    """None for every protocol."""
    edit_protocols: Sequence[str] | None = None


@dataclass(frozen=True)
class Batch:
    """The orders of one iteration. None of them waits for another."""

    orders: Sequence[Order]
    deliver: Callable[[Order, bytes | Failure], None]
    """Takes an audio file, or the reason why there is none. One thread at a time may call it."""
    proven: Callable[[], bool]
    """Whether the system has made a good clip of this kind, in this run or an earlier one.

    Until it has, a failure says more about the set-up than about the clip.
    """


class Runner(Protocol):
    """Makes the clips of one generator or editor."""

    title: str
    identity: str
    """A hash of all about it that can change a clip."""
    abilities: Abilities

    def adapt(self, task: Task, request: AnyRequest) -> AnyRequest:
        """An item's first request, as this system takes it. Raises an InputError if it cannot."""

    def cost(self, orders: Sequence[Order]) -> Unmade: ...

    def check(self, orders: Sequence[Order]) -> None:
        """Raise an InputError if the orders could not be made, as without a key."""

    def open(self, most_at_once: int) -> None:
        """Load the model, unless that is done."""

    def run(self, batch: Batch) -> Stop | None:
        """Deliver every order, or say why some will not be. Those keep their `failure`."""

    def close(self) -> None:
        """Free the model. It may be opened again."""
