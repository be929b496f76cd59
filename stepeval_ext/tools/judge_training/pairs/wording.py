"""The captions and instructions of mixed clips, in the language of the user's captions."""

import re

from stepeval_ext.suites.critique.expectations import Expectation
from stepeval_ext.suites.critique.prompts import language_of


def in_chinese(text: str) -> bool:
    return language_of(Expectation(text, "")) == "Chinese"


def instruction(removed: str | None, added: str | None) -> str:
    old, new = _phrase(removed or ""), _phrase(added or "")
    if in_chinese(old + new):
        return f"把{old}替换为{new}" if old and new else f"添加{new}" if new else f"删除{old}"
    return f"Replace {old} with {new}" if old and new else f"Add {new}" if new else f"Remove {old}"


def caption(background: str, event: str | None, replacing: bool = False) -> str:
    """A replacement's captions join differently, so that they share the background alone."""
    if event is None:
        return background
    joins = ("，伴有", "，还有") if in_chinese(background + event) else (", with ", ", and ")
    return f"{_unpunctuated(background)}{joins[replacing]}{_phrase(event)}"


def _phrase(text: str) -> str:
    """As it reads inside a sentence. "TV static" keeps its capitals."""
    return re.sub(r"^[A-Z](?![A-Z])", lambda first: first[0].lower(), _unpunctuated(text))


def _unpunctuated(text: str) -> str:
    return text.rstrip(" .!;,。！；，")
