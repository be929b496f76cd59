"""Paralinguistic tags, such as `[Sigh]`, in a row's text."""

import re

TAG = re.compile(r"\[.*?\]")
COMMAS = "，,、"
STOPS = "。.！!？?；;：:"


def without_tags(text: str, tags: re.Pattern[str] = TAG) -> str:
    """Remove the tags, and leave no doubled space or punctuation where they were."""
    result, *rest = tags.split(text)
    for after in rest:
        before, following = result.rstrip(), after.lstrip()
        spaced = before != result or following != after
        if not before or before[-1] in COMMAS + STOPS:
            following = following.lstrip(COMMAS + " ")
        if following.startswith(tuple(STOPS)):
            before = before.rstrip(COMMAS)
            if not before or before[-1] in STOPS:
                following = following[1:].lstrip()
        between_words = before[-1:].isascii() and not following.startswith(tuple(COMMAS + STOPS))
        result = before + " " * (spaced and between_words) + following
    return result.strip()
