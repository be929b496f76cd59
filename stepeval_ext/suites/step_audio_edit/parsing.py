"""Reading the label that a reply names. What has one plain meaning is read; nothing is guessed."""

import re
from collections.abc import Iterable

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.common.parsing import (
    ANSWER_KEYS,
    DOUBT,
    as_word,
    is_disclaimed,
    only_words,
    strip_markup,
    unique_or_none,
    values_of,
    without_asides,
)
from stepeval_ext.suites.step_audio_edit.vocabulary import (
    FRAMING,
    FRAMING_ZH,
    NO_VERDICT,
    NONE,
    RATING_FRAMING,
    RATING_FRAMING_ZH,
    SAME_AS,
)

_KEYS_ZH = {"emotion": ("情绪", "情感"), "style": ("风格",)}
_LONGEST_LABEL_WORDS = 3
_LONE_VALUE = re.compile(r"""[\[{\s]+["'][^"']*["']\s*:\s*["']([^"']*)["'][\]}\s]+""")
_SEVERAL = re.compile(r"[,/|&+、]|\band\b|和")
_ONE_WORD = re.compile(r"[a-z]+|[^\W_a-z]{1,4}")
_ABOUT_THE_FILE = re.compile(r"audio|file|clip|input|missing|empty|silen|音频|文件|请")
_RULED_OUT = re.compile(r"(,\s*|\band )not \w+(?=\W*$)|,而?不是\w+(?=\W*$)")


class LabelParser:
    """Gives a label as it is spelt in `labels`, where it is one of them."""

    def __init__(self, key: str, labels: Iterable[str]) -> None:
        self._keys = (key, f"{key}s", f"{key}_label", *_KEYS_ZH.get(key, ()))
        given: dict[str, str] = {}
        for label in labels:
            if given.setdefault(as_word(label), label) != label:
                raise InputError(
                    f"The labels '{given[as_word(label)]}' and '{label}' differ only in case or "
                    "punctuation, so a reply could not tell them apart. Respell one."
                )
        self._known: dict[str, str] = {}
        for label, others in SAME_AS.items():
            forms = [as_word(label), *others.split()]
            spelt = next((given[form] for form in forms if form in given), label)
            self._known |= dict.fromkeys(forms, spelt)
        # Two forms of one word stay apart where the user offers both.
        self._known |= given
        longest_first = sorted(self._known, key=len, reverse=True)
        self._mention = re.compile(rf"(?<![a-z])(?:{'|'.join(longest_first)})(?![a-z])")

    def canonical(self, label: str) -> str:
        """One spelling for all forms of a label."""
        word = as_word(label)
        return self._known.get(word, word)

    def __call__(self, reply: str) -> str | None:
        text = strip_markup(reply)
        if is_disclaimed(text):
            return None
        if values := values_of(text, self._keys):
            return unique_or_none(
                self._known_label(value) or self._unlisted(value) for value in values
            )
        if values := values_of(text, ANSWER_KEYS):
            return unique_or_none(map(self._known_label, values))
        if "{" in text:
            # The benchmark's script takes an object's value whatever its key.
            lone = _LONE_VALUE.fullmatch(text)
            return self._known.get(as_word(lone[1])) if lone else None
        return self._known_label(text)

    def _known_label(self, text: str) -> str | None:
        """The only label in the text, if some clause states it and says nothing else.

        That reads "The speaker sounds angry, even loud", and not "I am happy to help".
        """
        if as_word(text) in self._known and "?" not in text:
            return self._known[as_word(text)]
        text = _RULED_OUT.sub("", text)
        named = self._named(text)
        if len(named) != 1:
            return None
        about_it = [sentence for sentence in re.split(r"[.!。\n]", text) if self._named(sentence)]
        if any(DOUBT.search(sentence) for sentence in about_it):
            return None
        entries = [as_word(entry) for entry in re.split(r"[,、]", without_asides(text))]
        if len(entries) > 1 and all(map(_ONE_WORD.fullmatch, entries)):
            return None  # a list of labels, of which we know one
        clauses = re.split(r"[.!。\n,;]| - |—| because ", without_asides(text))
        return named.pop() if any(map(self._states_a_label, clauses)) else None

    def _states_a_label(self, clause: str) -> bool:
        rest, mentions = self._mention.subn("_", as_word(clause))
        return mentions > 0 and only_words(rest, FRAMING, FRAMING_ZH)

    def _named(self, text: str) -> set[str]:
        # The Chinese for "None" is also part of many other words.
        named = {self._known[form] for form in self._mention.findall(as_word(text))}
        return named - {NONE} or named

    def _unlisted(self, value: str) -> str | None:
        """A word or short phrase in the place of the label is a label, though nobody listed it."""
        bare = without_asides(value)
        words = as_word(bare).split("_")
        # "Fake happy" is neither plainly happy nor plainly something else.
        if DOUBT.search(value) or _SEVERAL.search(bare) or self._named(value):
            return None
        if _ABOUT_THE_FILE.search(bare):
            return None
        short = len(words) <= _LONGEST_LABEL_WORDS and all(word.isalpha() for word in words)
        return as_word(bare) if short and as_word(bare) not in NO_VERDICT else None


RATINGS = ("1", "2", "3")

_KEYS = ("score", "paralinguistic_score", "final_score", "rating", "grade", "评分", "得分", "分数")
_IN_WORDS = {"one": "1", "two": "2", "three": "3", "一": "1", "二": "2", "两": "2", "三": "3"}
# Numbers that are not the rating: the scale, a line of the prompt's checklist, and times.
_NOT_THE_RATING = re.compile(
    r"(/|out of)\s*3(?!\.?\d)\s*分?|\(\s*1\s*[-~–]\s*3\s*分?\s*\)|满分\s*3\s*分?|"
    r"(on a )?scale (of|from) 1\s*(-|to)\s*3|考点\s*\d+|\d+:\d\d|[\d.]*\d\s*(秒|s\b|seconds?)"
)
_FIRST_OF_A_LIST = re.compile(r"\A\W*1[.)、](?!\d)(?=\W*\w)")
_NUMBER = re.compile(r"(?<![\w.])-\d+|\d+(?:\.\d+)?|\b(?:zero|four|five|ten)\b|[零四五]分")
_HEDGE = re.compile(r"\b(if|maybe|perhaps|might)\b|如果|可能|也许|[<>≤≥≈~+?]")
_BETWEEN_CLAUSES = re.compile(r"[,.。;:(\n]| [-–—] |\b(?:because|so|therefore)\b|所以|因此|因为")


def parse_rating(reply: str) -> str | None:
    text = _FIRST_OF_A_LIST.sub("", strip_markup(reply))
    if is_disclaimed(text):
        return None
    if values := values_of(text, _KEYS) or values_of(text, ANSWER_KEYS):
        return unique_or_none(map(_rating, values))
    # A rating on a line of its own may come with reasons, which hold other numbers.
    alone = [line for line in text.splitlines() if re.fullmatch(r"\d+_?分?", as_word(line))]
    return unique_or_none(map(_rating, alone or [text]))


def _rating(text: str) -> str | None:
    """The only number in the text, if some clause states it as a rating and says nothing else.

    That reads "No laugh is heard, so I give it a 1", and not "I heard 2 laughs" or "below 3".
    """
    text = _NOT_THE_RATING.sub(" ", text)
    text = _IN_WORDS.get(as_word(text), text)
    text = re.sub(r"(?<!十)([一二两三])分", lambda found: f"{_IN_WORDS[found[1]]}分", text)
    text = re.sub(r"(?<=\d)\.0+(?!\d)", "", text)
    numbers = set(_NUMBER.findall(text))
    if len(numbers) != 1 or not numbers <= set(RATINGS):
        return None
    (number,) = numbers
    if any(_HEDGE.search(part) for part in re.split(r"[.。\n]", text) if number in part):
        return None
    stated = any(
        only_words(clause.replace(number, " "), RATING_FRAMING, RATING_FRAMING_ZH)
        for clause in _BETWEEN_CLAUSES.split(text)
        if number in clause
    )
    return number if stated else None
