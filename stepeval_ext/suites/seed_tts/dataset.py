"""Seed-TTS's items and requests. A manifest is a file of rows, or a list with no header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.sdk import (
    GenerationProtocol,
    InputError,
    Item,
    ItemSet,
    OneClip,
    Row,
    TaskContext,
    is_audio_name,
    normalize_name,
    plain_request,
    read_rows,
    read_text,
    require_in_all_or_none,
)
from stepeval_ext.suites.common.manifests import recording_reader, task_manifest, with_ids
from stepeval_ext.suites.common.text import has_words
from stepeval_ext.suites.common.voice_fields import with_voice_fields
from stepeval_ext.suites.seed_tts.lists import read_list

_SAMPLES = Path(__file__).with_name("sample")
_LANGUAGES = {"en": "English", "zh": "Chinese"}
# What seed-tts-eval's scripts and the Step-Audio-Edit rows call our fields.
_ALIASES = {
    "utt": "id",
    "infer_text": "text",
    "gen_text": "text",
    "target_text": "text",
    "prompt_wav": "voice_audio",
    "prompt_audio": "voice_audio",
    "prompt_text": "voice_text",
}
_ID_NAMES = ("id", "utt", "utt_id", "wav_name")
_OTHER_FORMATS = (".json", ".jsonl", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# A control character would become part of a word, and that word would count as an error.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_CHINESE_CHARACTER = re.compile("[\u3400-\u9fff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


def load_items(context: TaskContext) -> ItemSet:
    lang = task_language(context)
    with task_manifest(context, _SAMPLES / f"{lang}.lst") as path:
        return ItemSet(read_items(path, lang), subset_names=(lang, context.name))


def clone(context: TaskContext) -> GenerationProtocol:
    return OneClip(plain_request)


def task_language(context: TaskContext) -> str:
    """Return the `lang` under the task's `dataset_kwargs`."""
    if context.options.keys() != {"lang"} or context.options["lang"] not in tuple(_LANGUAGES):
        raise InputError(
            f"{context.yaml_path or context.name}: dataset_kwargs must hold just lang, as "
            f"{' or '.join(_LANGUAGES)}. Settings, such as manifest, go under metadata."
        )
    return str(context.options["lang"])


def read_items(path: Path, lang: str) -> list[Item]:
    """Read a manifest in the language `lang`, keeping the order of its rows."""
    read_recording, items = recording_reader(), []
    for item_id, row in with_ids(_read_rows(path.absolute())):
        item = Item(item_id, _checked_text(row, lang), lang, speaker="", label="")
        if row.text("voice_audio"):
            voice, words = read_recording(row, "voice_audio"), row.text("voice_text")
            item = replace(item, voice_audio=voice.path, voice_text=words, inputs={"prompt": voice})
        elif row.text("voice_text"):
            raise row.error("the row has a prompt's text but no 'voice_audio'. Add its recording.")
        items.append(item)
    return items


def _read_rows(path: Path) -> Sequence[Row]:
    if path.suffix.lower() not in _OTHER_FORMATS and not _has_field_names(text := read_text(path)):
        return read_list(path, text)
    rows = [_resolve_aliases(row) for row in read_rows(path, _ID_NAMES)]
    with_voices = with_voice_fields(rows, "voice_audio", "voice_text")
    require_in_all_or_none(with_voices, "voice_audio")
    return with_voices


def _has_field_names(text: str) -> bool:
    """Return whether the text is JSON, or has a header before any line like a meta.lst's."""
    for line in text.split("\n"):
        cells = re.split(r"\|" if "|" in line else "[,;]?\t" if "\t" in line else "[,;]", line)
        names = {normalize_name(cell.strip('" ')) for cell in cells}
        if line.lstrip().startswith(("{", "[{")) or line.strip() == "[" or names & {*_ID_NAMES}:
            return True
        if re.search(r"[^|\s]\s*\|\s*[^|\s]", line):
            return False
    return False


def _resolve_aliases(row: Row) -> Row:
    fields: dict[str, str] = {}
    for written in map(normalize_name, row.fields):
        name = _ALIASES.get(written, written)
        value = row.text(written) if name in _ALIASES.values() else None
        if value and fields.setdefault(name, value) != value:
            raise row.error(f"'{written}' and another field both give '{name}'. Remove one.")
    if item_id := next(filter(None, map(row.text, _ID_NAMES)), None):
        fields["id"] = item_id
    return Row(row.file, row.line, {**row.fields, **fields})


def _checked_text(row: Row, lang: str) -> str:
    text = row.require("text")
    if control := _CONTROL_CHARACTER.search(text):
        raise row.error(f"the text has the control character {control[0]!a}. Remove it.")
    if is_audio_name(text) and " " not in text:
        raise row.error(f"the text '{text}' is the name of a recording. Check the fields' order.")
    if not has_words(text):
        raise row.error(f"the text '{text}' has no words. Fix or remove the row.")
    characters, words = len(_CHINESE_CHARACTER.findall(text)), len(_LATIN_WORD.findall(text))
    # Under the wrong language, a correct clip would get a WER of about 100 and no warning.
    wrong_language = characters > words if lang == "en" else words and not characters
    if wrong_language:
        other = "zh" if lang == "en" else "en"
        raise row.error(
            f"the text '{text[:40]}' is {_LANGUAGES[other]}, and this task is {_LANGUAGES[lang]}. "
            f"Give each language its own list, as in seed_tts_{other}.manifest=FILE."
        )
    return text
