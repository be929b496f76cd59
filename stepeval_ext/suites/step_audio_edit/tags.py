"""Paralinguistic tags, such as `[Sigh]`, in a row's text."""

import re

from stepeval_ext.core.errors import InputError

TAG = re.compile(r"\[.*?\]")
_COMMAS = "，,、"
_STOPS = "。.！!？?；;：:"
# In English and Chinese. The paper publishes no list, so this one is ours.
_SOUND_WORDS = {
    "[Breathing]": ("phew", "呼"),
    "[Laughter]": ("haha", "哈哈"),
    "[Sigh]": ("haah", "唉"),
    "[Uhm]": ("uhm", "呃"),
    "[Confirmation-en]": ("mm-hmm", "嗯"),
    "[Question-ei]": ("eh", "诶"),
    "[Surprise-ah]": ("ah", "啊"),
    "[Surprise-oh]": ("oh", "哦"),
    "[Surprise-wa]": ("wow", "哇"),
    "[Dissatisfaction-hnn]": ("hmph", "哼"),
}


def without_tags(text: str) -> str:
    """Remove the tags, and leave no doubled space or punctuation where they were."""
    result, *rest = TAG.split(text)
    for after in rest:
        before, following = result.rstrip(), after.lstrip()
        spaced = before != result or following != after
        if not before or before[-1] in _COMMAS + _STOPS:
            following = following.lstrip(_COMMAS + " ")
        if following.startswith(tuple(_STOPS)):
            before = before.rstrip(_COMMAS)
            if not before or before[-1] in _STOPS:
                following = following[1:].lstrip()
        between_words = before[-1:].isascii() and not following.startswith(tuple(_COMMAS + _STOPS))
        result = before + " " * (spaced and between_words) + following
    return result.strip()


def with_sound_words(text: str, lang: str) -> str:
    """Replace each tag with a word that makes its sound, for the protocol `substituted`."""

    def word(tag: re.Match[str]) -> str:
        if tag[1] not in _SOUND_WORDS or lang not in ("en", "zh"):
            raise InputError(
                f"protocol=substituted has no word for {tag[1]} in the language '{lang}'. It knows "
                "the benchmark's ten tags in en and zh. Use protocol=instructed for others."
            )
        before, after = text[: tag.start()].rstrip(), text[tag.end() :]
        english, chinese = _SOUND_WORDS[tag[1]]
        # A pause on each side keeps the word from being read as part of the sentence.
        pause_before = bool(before) and before[-1] not in _COMMAS + _STOPS
        pause_after = bool(after) and after[0] not in _COMMAS + _STOPS
        if lang == "zh":
            return "，" * pause_before + chinese + "，" * pause_after
        return "," * pause_before + " " * bool(before) + english + ", " * pause_after

    return re.sub(rf"\s*({TAG.pattern})\s*", word, text)
