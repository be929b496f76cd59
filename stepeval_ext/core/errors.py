"""Errors that reach the user as one message and an exit status, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class StepevalError(Exception):
    exit_status = 1


class InputError(StepevalError, ValueError):
    """Bad input or usage. The message names the cause and the remedy."""

    exit_status = 2


class IncompleteError(StepevalError):
    """The work stopped short. What it finished is kept, and the message says how to go on."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name most like `word`, if their similarity reaches `cutoff`."""
    matches = get_close_matches(word.lower().replace("-", "_"), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the remedy for an unknown name: the closest known name, or else all of them."""
    names = sorted(known)
    match = nearest(word, names)
    return f"Did you mean '{match}'?" if match else f"Choose from: {', '.join(names)}."
