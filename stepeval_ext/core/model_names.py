"""Telling two names of one hosted model from the names of two models."""

import re
from functools import lru_cache

# A relay puts a vendor or a folder before the name, and a route after it.
_WRAPPING = re.compile(r".*[/\\]|:(free|beta|latest|nitro|floor)$|\.gguf$")
_REVISION = re.compile(r"(-latest|-preview|-exp)?(-\d{2,})*$")
_DATE = re.compile(r"20\d{6}")


def is_named(asked: str, answered: str) -> bool:
    """Whether `answered` is the model that was asked for, and its revision if that was given."""
    (model, wanted), (other, given) = _split(asked), _split(answered)
    return model == other and (wanted == given or not wanted or not given)


def same_model(one: str, other: str) -> bool:
    """Whether the names differ only in their spelling, or are revisions of one model."""
    (model, first), (other_model, second) = _split(one), _split(other)
    # The numbers in `step-100` and `step-200` are not revisions.
    dated = is_vendors(one) or bool(_DATE.fullmatch(first) and _DATE.fullmatch(second))
    return model == other_model if dated else is_named(one, other)


def is_alias(name: str) -> bool:
    """Whether the name is a gateway's own, such as `judge`. A model's name has a version."""
    return not is_vendors(name) and not re.search(r"\d", "".join(_split(name)))


def may_stand_for(asked: str, answered: str) -> bool:
    """Whether the name that was asked for leaves the choice of a model to the service."""
    return is_alias(asked) or (asked.endswith("latest") and _words(asked) == _words(answered))


def is_vendors(name: str) -> bool:
    """Whether the name is of a model that only Google or OpenAI can serve."""
    return _words(name)[:1] in (["gemini"], ["gpt"])


@lru_cache(maxsize=256)
def _split(name: str) -> tuple[str, str]:
    """Return the model's name in one spelling, and the digits of its revision."""
    spelling = re.sub(r"[\W_]+", "-", _WRAPPING.sub("", name.lower())).strip("-")
    model = _REVISION.sub("", spelling, count=1)
    return model, re.sub(r"\D", "", spelling.removeprefix(model))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", _split(name)[0])
