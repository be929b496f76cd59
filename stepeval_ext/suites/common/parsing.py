"""The steps that the suites' reply parsers share: removing markup, and finding fields.

Stored replies are parsed again on every run, so a change here can change released scores.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

ANSWER_KEYS = ("label", "answer", "result", "verdict", "prediction", "答案", "结果")
# Words that negate an answer or make it uncertain.
DOUBT = re.compile(
    r"\b(not|no|never|neither|nor|cannot|unable|sorry|or|either|maybe|perhaps|might|could|between|"
    r"if|without|unclear|unsure|uncertain|less|least|but|hardly|error|example)\b|n't|\?|"
    r"不|没|非(?!常)|未|或|可能|也许|无法|抱歉|介于|还是|如果"
)

_QUOTES = dict(zip("“”„‘’「」", '"""\'\'""', strict=True))
# NFKC replaces these too, but is many times slower on Chinese text that it has to change.
_WIDE_MARKS = {mark: unicodedata.normalize("NFKC", mark) for mark in "，！？：；（）…～"}
_FENCE = re.compile(r"```(?:json|text)?")
_QUOTED = r""""[^"\n]*"|'[^'\n]*'|\[[^\]]*\]"""
# An unquoted value runs to the next key, or to the end of its line or object.
_UNQUOTED = r"""[^\s{"'\[][^\n}]*?(?=\s*(?:,\s*["']?\w+["']?\s*:|[}\n]|\Z))"""
_VALUE = f"({_QUOTED}|{_UNQUOTED})"


def strip_thinking(reply: str, tags: str = "think|thinking|thought") -> str:
    """Remove a model's reasoning. `tags` is a pattern for the names of the tags around it."""
    if "<" not in reply:
        return reply
    # A chat template may supply the opening tag, so that the reply has only the closing one.
    return re.sub(rf"\A.*</({tags})>|<({tags})>.*\Z", "", reply, flags=re.DOTALL)


def strip_markup(reply: str) -> str:
    """Return the reply in lower case, with plain quotes and digits, and no reasoning or markup."""
    text = unicodedata.normalize("NFKC", _replace_each(reply, _WIDE_MARKS))
    text = _replace_each(text, _QUOTES).lower()
    text = _FENCE.sub("", strip_thinking(text))
    if "\\" in text:
        text = re.sub(r"\$*\\boxed\{(?:\\text\{)?([^{}]*)\}+\$*", r"\1", text)
        # A JSON reply may hold its Chinese as escapes, or be quoted once more as a whole.
        text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"[*`\ufeff\u200b]", "", text.replace('\\"', '"')).strip()


def _replace_each(text: str, replacements: dict[str, str]) -> str:
    """Do what `str.translate` does, which is slow on text that is not ASCII."""
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def find_values(text: str, keys: Iterable[str]) -> list[str]:
    """Return the value after each `key:`, in JSON, in malformed JSON or in plain text."""
    # The search is slow, and most replies have none of the keys.
    if not (names := "|".join(re.escape(key) for key in keys if key in text)):
        return []
    quoted = re.findall(rf"""["'](?:{names})["']\s*:\s*{_VALUE}""", text)
    return quoted or re.findall(rf"(?<![a-z_])(?:{names})\s*[:=]\s*{_VALUE}", text)


def read_field(reply: str, key: str) -> str | None:
    """Return the value of a field in a judge's reply, as a lower-case word such as `very_slow`.

    Args:
        reply: JSON, malformed JSON or plain text, perhaps with markup and reasoning around it.
        key: The field's name. If the reply lacks it, or gives it two values, the result is None.
    """
    return unique_or_none(map(as_word, find_values(strip_markup(reply), [key.lower()])))


def is_disclaimed(text: str) -> bool:
    """Return whether the words around a JSON object say that it is not the answer."""
    if "{" not in text or "}" not in text:
        return False
    before, after = text.partition("{")[0], text.rpartition("}")[2]
    last_sentence = re.split(r"[.!。\n]", before.rstrip())[-1]
    return bool(
        re.search(r"\b(example|cannot|can't|unable|sorry)\b|例如|示例|无法|抱歉", before)
        or DOUBT.search(last_sentence)
        or re.match(r"\W*(or\b|maybe|perhaps|或|也许)", after)
    )


def unique_or_none(values: Iterable[str | None]) -> str | None:
    """Return the value if all of them are equal, and otherwise None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


@lru_cache(maxsize=1024)
def as_word(text: str) -> str:
    """Return the text in lower case, with an underscore for each run of spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
