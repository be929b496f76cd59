"""What reading a label and reading a rating share: unwrapping a reply, and finding its fields."""

import re
import unicodedata
from collections.abc import Collection, Iterable

ANSWER_KEYS = ("label", "answer", "result", "verdict", "prediction", "答案", "结果")
DOUBT = re.compile(
    r"\b(not|no|never|neither|nor|cannot|unable|sorry|or|either|maybe|perhaps|might|could|between|"
    r"if|without|unclear|unsure|uncertain|less|least|but|hardly|error|example)\b|n't|\?|"
    r"不|没|非(?!常)|未|或|可能|也许|无法|抱歉|介于|还是|如果"
)

_QUOTES = str.maketrans("“”„‘’「」", '"""\'\'""')
# A chat template may supply the opening tag, so that the reply has only the closing one.
_THINKING = re.compile(r"\A.*</(think|thinking|thought)>|<(think|thinking|thought)>.*\Z", re.DOTALL)
_FENCE = re.compile(r"```(?:json|text)?")
_QUOTED = r""""[^"\n]*"|'[^'\n]*'|\[[^\]]*\]"""
# An unquoted value runs to the next key, or to the end of its line or object.
_UNQUOTED = r"""[^\s{"'\[][^\n}]*?(?=\s*(?:,\s*["']?\w+["']?\s*:|[}\n]|\Z))"""
_VALUE = f"({_QUOTED}|{_UNQUOTED})"


def strip_markup(reply: str) -> str:
    """In lower case, without thinking, code fences, emphasis or unusual quotes and digits."""
    text = unicodedata.normalize("NFKC", reply).translate(_QUOTES).lower()
    text = _FENCE.sub("", _THINKING.sub("", text))
    text = re.sub(r"\$*\\boxed\{(?:\\text\{)?([^{}]*)\}+\$*", r"\1", text)
    # A JSON reply may hold its Chinese as escapes, or be quoted once more as a whole.
    text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"[*`\ufeff\u200b]", "", text.replace('\\"', '"')).strip()


def values_of(text: str, keys: Iterable[str]) -> list[str]:
    """What follows each `key:`, in JSON, in something like it, or in a line of text."""
    names = "|".join(map(re.escape, keys))
    quoted = re.findall(rf"""["'](?:{names})["']\s*:\s*{_VALUE}""", text)
    return quoted or re.findall(rf"(?<![a-z_])(?:{names})\s*[:=]\s*{_VALUE}", text)


def is_disclaimed(text: str) -> bool:
    """Whether the words around a JSON object say that it is not the answer."""
    before, after = text.partition("{")[0], text.rpartition("}")[2]
    if "{" not in text or "}" not in text:
        return False
    leading_in = re.split(r"[.!。\n]", before.rstrip())[-1]
    return bool(
        re.search(r"\b(example|cannot|can't|unable|sorry)\b|例如|示例|无法|抱歉", before)
        or DOUBT.search(leading_in)
        or re.match(r"\W*(or\b|maybe|perhaps|或|也许)", after)
    )


def only_words(text: str, english: Collection[str], chinese: Iterable[str]) -> bool:
    """Whether the text is made of these words alone."""
    rest = re.sub("|".join(sorted(chinese, key=len, reverse=True)), "_", as_word(text))
    return all(word in english for word in rest.split("_") if word)


def unique_or_none(readings: Iterable[str | None]) -> str | None:
    distinct = set(readings)
    return distinct.pop() if len(distinct) == 1 else None


def as_word(text: str) -> str:
    """Lower case, with an underscore for each run of spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")


def without_asides(text: str) -> str:
    return re.sub(r"\(.*?\)", " ", text)
