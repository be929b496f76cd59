"""What stepeval can see of an object in the calling program: its weights, and its failed calls."""

import sys
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any

from stepeval_ext.core.digests import digest

_DEPTH, _ATTRIBUTES, _VALUES = 3, 200, 16
_unfinished: dict[tuple[int, Hashable], tuple[Callable[[], object], str]] = {}


@contextmanager
def temporary_revision(system: object, call: Hashable) -> Iterator[str]:
    """Yield a new revision, or the last one if the same call on the same object raised."""
    reference, revision = _unfinished.get((id(system), call), (lambda: None, ""))
    if reference() is not system:
        try:
            reference = weakref.ref(system)
        except TypeError:
            reference = lambda: system  # noqa: E731
        revision = uuid.uuid4().hex
    _unfinished[id(system), call] = reference, revision
    yield revision
    _unfinished.pop((id(system), call), None)


def weights_digest(system: object) -> str:
    """Hash a few values of each torch parameter that the object holds. Empty if it has none."""
    if not (torch := sys.modules.get("torch")):
        return ""
    values = []
    for module in _modules_in(system, torch.nn.Module, _DEPTH, set()):
        for parameter in module.parameters():
            # Reading a sharded or offloaded parameter could wait for other processes.
            plain = type(parameter) is torch.nn.Parameter and not parameter.is_meta
            if plain and parameter.layout == torch.strided and parameter.untyped_storage().nbytes():
                flat = parameter.detach().flatten()
                values.append(repr(flat[:: max(len(flat) // _VALUES, 1)].tolist()))
    return digest(values)[:16] if values else ""


def _modules_in(value: object, module_type: type, depth: int, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen or isinstance(value, type | ModuleType):
        return
    seen.add(id(value))
    if isinstance(value, module_type):
        yield value
    elif depth:
        holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
        for each in islice(holder.values() if isinstance(holder, dict) else holder, _ATTRIBUTES):
            yield from _modules_in(each, module_type, depth - 1, seen)
