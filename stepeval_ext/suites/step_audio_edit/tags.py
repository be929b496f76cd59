"""The words that stand for paralinguistic tags under the protocol `substituted`."""

import re

from stepeval_ext.sdk import TAG, InputError
from stepeval_ext.suites.common.text import is_pause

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
        pause_before = bool(before) and not is_pause(before[-1])
        pause_after = bool(after) and not is_pause(after[0])
        if lang == "zh":
            return "，" * pause_before + chinese + "，" * pause_after
        return "," * pause_before + " " * bool(before) + english + ", " * pause_after

    return re.sub(rf"\s*({TAG.pattern})\s*", word, text)
