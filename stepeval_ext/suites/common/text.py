"""Helpers for a row's text and language."""

import re

from stepeval_ext.core.tags import COMMAS, STOPS
from stepeval_ext.io.rows import Row

LANGUAGE_CODES = {"english": "en", "chinese": "zh", "mandarin": "zh", "cn": "zh"}


def has_words(text: str) -> bool:
    return bool(re.search(r"[^\W_]", text))


def has_chinese(text: str) -> bool:
    return bool(re.search("[\u4e00-\u9fff]", text))


def straighten_apostrophes(text: str) -> str:
    """Replace a curly apostrophe inside a word: text editors write it, and recognisers do not."""
    return re.sub("(?<=[A-Za-z])’(?=[A-Za-z])", "'", text)


def without_region(lang: str) -> str:
    """Return `en` for `en-US` or `EN_us`."""
    return re.split("[-_]", lang.lower())[0]


def checked_language(row: Row, code: str, pattern: str) -> str:
    """Return `code`, or raise if the row has a `lang` and its code does not match `pattern`.

    Each suite derives the code in its own way. It is hashed into the signature, so the code for
    a spelling must not change.
    """
    if (written := row.text("lang")) and not re.fullmatch(pattern, code):
        raise row.error(f"'lang' is '{written}'. Give a two-letter code, such as en or zh.")
    return code


def is_pause(character: str) -> bool:
    return character in COMMAS + STOPS
