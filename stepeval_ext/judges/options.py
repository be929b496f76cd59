"""`judge_options`: which of them a judge takes, and how they appear in its identity."""

import json
import re
from collections.abc import Collection

from pydantic import ValidationError

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.settings import Settings

_SHORT_VALUE = re.compile(r"[\w.+-]{1,24}")
_HASH_LENGTH = 12


def identity_options(settings: Settings, **own: object) -> tuple[tuple[str, str], ...]:
    """Return the judge's `own` options that are set, then `judge_options`, as pairs of text."""
    given = {name: _as_text(value) for name, value in sorted(settings.judge_options.items())}
    return tuple(({name: str(value) for name, value in own.items() if value} | given).items())


def refuse_unknown(settings: Settings, known: Collection[str]) -> None:
    """Raise an InputError for an option that the judge would ignore."""
    for name in sorted(settings.judge_options.keys() - set(known)):
        remedy = suggest(name, known) if known else "Remove it."
        raise InputError(
            f"judge_options has '{name}', which judge={settings.judge} does not take. {remedy}"
        )


def refuse_reserved(settings: Settings, reserved: Collection[str]) -> None:
    """Raise an InputError for an option that stepeval must set itself."""
    for name in sorted(settings.judge_options.keys() & set(reserved)):
        raise InputError(f"judge_options has '{name}', which stepeval sets itself. Remove it.")


def invalid_option(error: ValidationError) -> InputError:
    first = error.errors()[0]
    return InputError(f"In judge_options, {first['loc'][0]} is not valid: {first['msg']}.")


def _as_text(value: object) -> str:
    """Return a short value as it is, and a hash of any other. Stored keys depend on this."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return text if _SHORT_VALUE.fullmatch(text) else digest(value)[:_HASH_LENGTH]
