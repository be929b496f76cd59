"""How a text becomes the units that errors are counted in.

MiniMax published no scorer. These rules give the units of OmniVoice's, at commit 468e927.
"""

import re
import unicodedata
from collections.abc import Callable

_WITHOUT_SPACES = ("zh", "yue", "ja")
_BY_CHARACTER_WITH_SPACES = ("ko", "th", "ar", "vi", "hi", "el")
_SPACE = "|"  # as a unit. No cleaned text has it

# Each becomes a space. Hyphens, dashes and the straight apostrophe stay.
_PUNCTUATION = (
    '!"$%&()*+,./:;<=>?@[]^_{|}~'
    "¡¿«»‹›‘’‚‛“”„‟·•‧※†‡¶‸‰―⋯─"
    "£€©°¬×−→≪≫⁄ˇ⌊⌋⌞⌟\u2060\u206f\ufffd"
    "。、〈〉《》「」『』【】〔〕・"
    "\u060c\u061b\u061e\u061f\u06d4\ufd3e\ufd3f\u0964\u0965"  # Arabic and Hindi
    "ー々ๆ\u0640"  # marks of length and repetition
)
# Arabic vowel marks, and invisible marks of direction and joining.
_DELETED = re.compile("[\u064b-\u0652\u0656\u0657\u200b\u200c\u200e\u200f\u202a\u202c]")
_BRACKETS_WITH_A_DIGIT = re.compile(r"\([^)]*\d[^)]*\)")
_HTML_ENTITY = re.compile("&(lt;|gt;|nbsp)")
_LAST_INNER_APOSTROPHE = re.compile(r"(\S+)[‘’‛](\S+)")
_CHANGES = str.maketrans(dict.fromkeys(_PUNCTUATION, " ") | {"\u0671": "\u0627"})

Split = Callable[[str, str], list[str]]
"""Takes a text and its language, and returns its units."""


def words(text: str, lang: str) -> list[str]:
    text = _BRACKETS_WITH_A_DIGIT.sub(" ", unicodedata.normalize("NFKC", text).lower())
    text = _LAST_INNER_APOSTROPHE.sub(r"\1'\2", _HTML_ENTITY.sub("", text))
    if lang == "th":
        text = text.replace("\u200d", " ")
    return _DELETED.sub("", text.translate(_CHANGES)).split()


def characters(text: str, lang: str) -> list[str]:
    return list("".join(words(text, lang)))


def units(text: str, lang: str) -> list[str]:
    """Return the words or the characters, whichever the benchmark counts in this language."""
    if lang in _WITHOUT_SPACES:
        return characters(text, lang)
    if lang in _BY_CHARACTER_WITH_SPACES:
        return list(_SPACE.join(words(text, lang)))
    return words(text, lang)


def splits(lang: str) -> dict[str, Split]:
    """Return each way to count in a language, by the name of what it counts."""
    has_words = lang not in (*_WITHOUT_SPACES, "th")
    return {"units": units, "characters": characters} | ({"words": words} if has_words else {})
