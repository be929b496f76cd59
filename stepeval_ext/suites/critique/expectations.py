"""What an edit should change and what it should keep, as two captions (arXiv:2508.01659)."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

EditType = Literal["add", "delete", "replace"]

_SPELLINGS: dict[EditType, str] = {
    "add": "add adds added adding addition insert inserted inserting insertion 添加 增加 加入 插入",
    "delete": "delete deletes deleted deleting deletion del remove removes removed removing "
    "removal drop erase 删除 移除 去除 去掉",
    "replace": "replace replaces replaced replacing replacement substitute substituted "
    "substitution swap 替换 更换",
}
EDIT_TYPES: tuple[EditType, ...] = tuple(_SPELLINGS)

# Chinese and Japanese have no spaces between words, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_LETTERS = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0e31-\u0e4e])+"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:['’]{_LETTERS})*")
_STOP_WORD = re.compile(
    "a|an|the|and|or|then|as|while|with|of|in|on|at|to|by|is|are|followed|[的了和与在有着一个只声]"
)


@dataclass(frozen=True)
class Expectation:
    difference: str
    commonality: str
    """Empty for a replacement whose captions share no phrase."""


def edit_type_named(spelling: str) -> EditType | None:
    """Return the edit type that a word such as "insertion" means, if there is one."""
    word = "".join(words(spelling))
    return next((kind for kind, known in _SPELLINGS.items() if word in known.split()), None)


def expectation(
    instruction: str, edit_type: EditType, original_caption: str, target_caption: str
) -> Expectation:
    """Derive the expected difference and commonality from an edit's instruction and captions."""
    if edit_type == "replace":
        return Expectation(instruction, shared_phrase(original_caption, target_caption))
    return Expectation(instruction, original_caption if edit_type == "add" else target_caption)


def words(caption: str) -> list[str]:
    """Split a caption into words, in lower case and without punctuation."""
    return [_normalize(word) for word in _WORD.findall(unicodedata.normalize("NFKC", caption))]


def shared_phrase(first: str, second: str) -> str:
    """Return the longest run of words that is in both texts, as it is written in `first`.

    A run of only stop words, such as "and a", does not count.
    """
    first = unicodedata.normalize("NFC", first)
    matches = list(_WORD.finditer(first))
    first_words, second_words = [_normalize(match[0]) for match in matches], words(second)
    best, longest = "", 0
    # runs[n] is the length of the shared run that ends at this word and at second's nth word.
    runs = [0] * (len(second_words) + 1)
    for end, word in enumerate(first_words):
        pairs = zip(runs, second_words, strict=False)
        runs = [0, *(run + 1 if word == other else 0 for run, other in pairs)]
        start = end + 1 - max(runs)
        if max(runs) > longest and not all(map(_STOP_WORD.fullmatch, first_words[start : end + 1])):
            best, longest = first[matches[start].start() : matches[end].end()], max(runs)
    return best


def _normalize(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'")
