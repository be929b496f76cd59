"""The items of a Seed-TTS manifest, which is a meta.lst, a JSONL file or a CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path

from stepeval_ext.core.items import Item
from stepeval_ext.io.rows import Row, plain_name, read_rows, read_text, require_in_all_or_none
from stepeval_ext.suites.common.criteria import has_words
from stepeval_ext.suites.common.manifests import recording_reader, with_ids
from stepeval_ext.suites.seed_tts.meta_list import read_list

LANGUAGES = {"en": "English", "zh": "Chinese"}
# What seed-tts-eval's scripts and the Step-Audio-Edit rows call our fields.
_OTHER_NAMES = {
    "utt": "id",
    "infer_text": "text",
    "gen_text": "text",
    "target_text": "text",
    "prompt_wav": "voice_audio",
    "prompt_audio": "voice_audio",
    "prompt_text": "voice_text",
}
_ID_NAMES = ("id", "utt")
_NEVER_A_LIST = (".json", ".jsonl", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# One of these would cling to a word, which then counts as an error.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_HAN = re.compile("[\u3400-\u9fff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


def read_utterances(path: Path, lang: str) -> list[Item]:
    """In the order of the file."""
    recording, items = recording_reader(), []
    for item_id, row in with_ids(_rows(path.absolute())):
        text = _text(row, lang)
        voice = recording(row, "voice_audio") if row.text("voice_audio") else None
        if voice is None and row.text("voice_text"):
            raise row.error("the row has a prompt's text but no 'voice_audio'. Add its recording.")
        items.append(
            Item(
                item_id,
                text,
                lang,
                speaker="",
                label="",
                voice_audio=voice.path if voice else None,
                voice_text=row.text("voice_text"),
                inputs={"prompt": voice} if voice else {},
            )
        )
    return items


def _rows(path: Path) -> Sequence[Row]:
    if path.suffix.lower() not in _NEVER_A_LIST and not _names_its_fields(text := read_text(path)):
        return read_list(path, text)
    rows = [_with_our_names(row) for row in read_rows(path, _ID_NAMES)]
    require_in_all_or_none(rows, "voice_audio")
    return rows


def _names_its_fields(text: str) -> bool:
    """Whether it is JSON, or has a header before any line that could be a meta.lst's."""
    for line in text.split("\n"):
        parted = line.split("|") if "|" in line else re.split(r"[,;\t]", line)
        cells = {plain_name(cell.strip('" ')) for cell in parted}
        if line.lstrip().startswith(("{", "[{")) or line.strip() == "[" or cells & {*_ID_NAMES}:
            return True
        if re.search(r"[^|\s]\s*\|\s*[^|\s]", line):
            return False
    return False


def _with_our_names(row: Row) -> Row:
    fields: dict[str, str] = {}
    for written in map(plain_name, row.fields):
        name = _OTHER_NAMES.get(written, written)
        value = row.text(written) if name in _OTHER_NAMES.values() else None
        if value and fields.setdefault(name, value) != value:
            raise row.error(f"'{written}' and another field both give '{name}'. Remove one.")
    return Row(row.file, row.line, {**row.fields, **fields})


def _text(row: Row, lang: str) -> str:
    """Scored as the other language, a right clip would get about 100, with no error."""
    text = row.require("text")
    if control := _CONTROL.search(text):
        raise row.error(f"the text has the control character {control[0]!a}. Take it out.")
    if not has_words(text):
        raise row.error(f"the text '{text}' has no words. Mend or remove the row.")
    characters, words = len(_HAN.findall(text)), len(_LATIN_WORD.findall(text))
    if characters > words if lang == "en" else words and not characters:
        other = "zh" if lang == "en" else "en"
        raise row.error(
            f"the text '{text[:40]}' is {LANGUAGES[other]}, and this task is {LANGUAGES[lang]}. "
            f"Give each language its own list, as in seed_tts_{other}.manifest=FILE."
        )
    return text
