"""Upstream's check of a deletion, an insertion or a substitution, with its flaws.

It looks at one position of the transcript only, and most punctuation stays attached to words.
"""

import re
import unicodedata
from difflib import SequenceMatcher
from typing import NamedTuple

_DIFFERENCES = {"deletion": "delete", "insertion": "insert", "substitution": "replace"}
_TOKEN = re.compile(r"<[!-=?-~]*>?|[^\s!,?|、。！，；？：︰「」『』《》][!-~]*")
_TAG = re.compile("<[^>]*>?")


class CheckedEdit(NamedTuple):
    made: bool
    reference: str
    """What `no_edit_wer` compares `heard` with. Either may have lost the edited words."""
    heard: str


def tokens(text: str) -> list[str]:
    """Split a text into Chinese characters and words, in lower case."""
    spaced = "".join(f" {c} " if unicodedata.category(c) == "Lo" else c for c in text)
    return [word for each in _TOKEN.findall(spaced) if (word := _TAG.sub("", each).casefold())]


def check_position(kind: str, lang: str, before: str, after: str, transcript: str) -> CheckedEdit:
    """Look in the transcript at the position where the two texts first differ."""
    before, after, heard = before.lower(), after.lower(), tokens(transcript)
    gap = " " if lang == "en" else ""
    old, new = (text.split() if gap else list(text) for text in (before, after))
    differences = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    difference, start, old_end, _, new_end = next(
        (each for each in differences if each[0] != "equal"), differences[0]
    )
    changed = old[start:old_end] if kind == "deletion" else new[start:new_end]
    changed = [each for each in changed if each != " "]
    end = start + len(changed)
    longer = before if kind == "deletion" else after
    written = longer.split(gap) if gap else list(longer)
    whole = CheckedEdit(False, " ".join(tokens(after)), " ".join(heard))
    if difference != _DIFFERENCES[kind] or written[start:end] != changed:
        return whole
    is_heard = gap.join(heard[start:end]) == gap.join(changed)
    rest = gap.join(heard[:start] + heard[end:] if is_heard else heard)
    if kind == "deletion":
        return CheckedEdit(not is_heard, after, rest)
    kept = before if kind == "insertion" else gap.join(written[:start] + written[end:])
    return CheckedEdit(True, kept, rest) if is_heard else whole


def check_instruction(instruction: str, before: str, after: str, transcript: str) -> CheckedEdit:
    """Look at the position that the instruction names. This is for basic Chinese deletions."""
    heard, start, end = transcript.replace(" ", ""), -1, -1
    if quoted := re.search(r"delete\s+'(.*?)'", instruction):
        start = before.find(quoted[1])
        end = start + len(quoted[1])
    elif span := re.search(r"delete.*?from index\s+(\d+)\s+to index\s+(\d+)", instruction):
        start, end = int(span[1]) - 1, int(span[2])
    # Upstream gives no result for an empty transcript: it crashes.
    if not (heard and 0 <= start < end <= len(before)):
        return CheckedEdit(False, after, heard)
    if heard[start:end] == before[start:end]:
        return CheckedEdit(False, after, heard[:start] + heard[end:])
    return CheckedEdit(True, after, heard)
