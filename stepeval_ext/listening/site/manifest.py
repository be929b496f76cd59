"""The site's data: all that the page, and so any listener, can know of a test."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.files import read_bytes
from stepeval_ext.listening.key import Wording

# A script, because a page opened from disk cannot fetch a JSON file.
MANIFEST_FILE = "test.js"
_PREFIX = b"const TEST = "


@dataclass(frozen=True, kw_only=True)
class Choice:
    answer: str
    number: int
    """Shown beside it. It is also its key on the keyboard, and its count of beeps in a check."""
    words: Wording


@dataclass(frozen=True, kw_only=True)
class Screen:
    """One question: a trial or a check."""

    lang: str
    audio: tuple[str, ...]
    """Paths within the site: one, or those of `a` and `b`."""
    reference: str | None
    question: Wording
    text: str
    choices: tuple[Choice, ...]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    id: str
    """Keeps the answers to two tests at one address apart, in the browser's storage."""
    consent: str | None
    screens: dict[str, Screen]
    headphones: tuple[str, ...]
    """The screens that every listener gets first."""
    headphones_example: str | None
    groups: tuple[tuple[str, ...], ...]
    """The other screens. A group has one language and, if there are checks, its attention checks.

    With no server, a listener gets whole groups. So the page need not know which are the checks.
    """
    trials_per_listener: int
    checks_in_group: int = 0
    languages: dict[str, str] = field(default_factory=dict)
    """The English name of each language that listeners choose from, by its code."""


_ADAPTER = TypeAdapter(Manifest)


def encode_manifest(manifest: Manifest) -> bytes:
    return _PREFIX + _ADAPTER.dump_json(manifest)


def read_manifest(site: Path) -> Manifest:
    path = site / MANIFEST_FILE
    try:
        return _ADAPTER.validate_json(read_bytes(path).removeprefix(_PREFIX))
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Restore it from a copy, or make the test again."
        ) from None
