"""Our own check of a transcript: the edit was made, and the rest was kept."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from stepeval_ext.suites.common.text import by_whisper_rules, straighten_apostrophes

_CHARACTER_OR_WORD = re.compile(r"[a-z]+|[^\W_]")


def says_wanted_text(before: str, after: str, transcript: str, lang: str, max_wer: float) -> bool:
    """Return whether the transcript has the whole edit, and at most `max_wer` percent of errors.

    The edit is whole if a shortest way to change `before` into the transcript goes through `after`.
    So an error in the edited words fails, and one elsewhere only counts towards `max_wer`.
    """
    texts = before, after, transcript
    old, wanted, heard = (_words(text, lang) for text in texts)
    # The normaliser hides some edits, such as the deletion of "um". The old words would then pass.
    if old == wanted and _as_written(before) != _as_written(after):
        old, wanted, heard = map(_as_written, texts)
    errors = word_distance(wanted, heard)
    made = word_distance(old, heard) == word_distance(old, wanted) + errors
    return made and 100 * errors <= max_wer * len(wanted)


def word_distance(a: Sequence[str], b: Sequence[str]) -> int:
    """Return how many words must be replaced, removed or added to change `a` into `b`."""
    import jiwer

    found = jiwer.process_words(" ".join(a), " ".join(b))
    return int(found.substitutions + found.deletions + found.insertions)


def simplified(transcript: str, text: str) -> str:
    """Return a Chinese transcript in simplified characters, given what it should say."""
    converted = str(_simplifier().convert(transcript))
    # OpenCC leaves 著, which stands for 着 in most words.
    return converted if "著" in text else converted.replace("著", "着")


def _words(text: str, lang: str) -> list[str]:
    """Split a text so that punctuation and the spelling of English words and numbers agree."""
    if lang == "zh":
        return _as_written(text)
    # The normaliser would drop the words in brackets.
    return by_whisper_rules(re.sub(r"[][()<>]", " ", straighten_apostrophes(text)))


def _as_written(text: str) -> list[str]:
    return _CHARACTER_OR_WORD.findall(text.lower())


@cache
def _simplifier() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")
