"""The turns of an AudioRole manifest. An item's label is its character, and it has no text."""

import re
import unicodedata
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

from stepeval_ext.core.items import Item
from stepeval_ext.io.rows import Row, read_rows, require_in_all_or_none
from stepeval_ext.suites.common.manifests import recording_reader, with_ids

REFERENCE, QUESTION, CONTEXT = "reference", "question", "context"
_LANGUAGE_NAMES = {"english": "en", "chinese": "zh", "mandarin": "zh", "cn": "zh"}


def read_turns(path: Path) -> list[Item]:
    """A turn of each character in turn, so that `--limit` hears them all."""
    rows = read_rows(path, ("id", "character"))
    require_in_all_or_none(rows, "lang")
    if not any(row.text(CONTEXT) for row in rows):  # a scene's first turn may have none
        rows[0].require(CONTEXT)
    recording = recording_reader()
    by_character: defaultdict[str, list[Item]] = defaultdict(list)
    for item_id, row in with_ids(rows):
        name = " ".join(unicodedata.normalize("NFC", row.require("character")).split())
        turns, voice = by_character[name.casefold()], recording(row, "voice_audio")
        turns.append(
            Item(
                item_id,
                text="",
                lang=_language(row),
                speaker="",
                label=turns[0].label if turns else name,
                voice_audio=voice.path,
                voice_text=row.text("voice_text"),
                details={CONTEXT: context} if (context := row.text(CONTEXT)) else {},
                inputs={REFERENCE: voice, QUESTION: recording(row, "question_audio")},
            )
        )
    return [item for group in zip_longest(*by_character.values()) for item in group if item]


def _language(row: Row) -> str:
    written = row.text("lang") or ""
    name = re.split("[-_]", written.lower())[0]
    code = _LANGUAGE_NAMES.get(name, name)
    if written and not re.fullmatch("[a-z]{2}|yue|haw", code):
        raise row.error(f"'lang' is '{written}'. Give a two-letter code, such as en or zh.")
    return code
