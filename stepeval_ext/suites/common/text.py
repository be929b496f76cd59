"""Helpers for a row's text and language."""

import re
from collections.abc import Callable
from functools import cache

from stepeval_ext.core.languages import LANGUAGE_NAMES
from stepeval_ext.core.tags import COMMAS, STOPS
from stepeval_ext.io.rows import Row

LANGUAGE_CODES = {name.lower(): code for code, name in LANGUAGE_NAMES.items()}
LANGUAGE_CODES |= {"mandarin": "zh", "cn": "zh"}
# Each script's letters, and their weight. Japanese may have more Chinese characters than kana.
_SCRIPTS = {
    "ja": ("[\u3041-\u3096\u30a1-\u30fa]", 5),
    "zh": ("[\u4e00-\u9fff]", 1),
    "ko": ("[\uac00-\ud7a3]", 1),
    "th": ("[\u0e01-\u0e4e]", 1),
}


def has_words(text: str) -> bool:
    return bool(re.search(r"[^\W_]", text))


def has_chinese(text: str) -> bool:
    return bool(re.search("[\u4e00-\u9fff]", text))


def script_language(text: str) -> str:
    """Return the language that the text's script shows, or "" for one that many languages use."""
    counts = {
        lang: weight * len(re.findall(letters, text))
        for lang, (letters, weight) in _SCRIPTS.items()
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def straighten_apostrophes(text: str) -> str:
    """Replace a curly apostrophe inside a word: text editors write it, and recognisers do not."""
    return re.sub("(?<=[A-Za-z])’(?=[A-Za-z])", "'", text)


def by_whisper_rules(text: str) -> list[str]:
    """Return the words of an English text, as Whisper's normaliser writes them."""
    return _whisper_normaliser()(text).split()


@cache
def _whisper_normaliser() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normaliser: Callable[[str], str] = EnglishTextNormalizer()
    return normaliser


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
