"""Seed-TTS's items and requests. A manifest is a JSONL file, a CSV file or a meta.lst.

A meta.lst has no header, and each line has two to five fields separated by `|`.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, ItemSet, plain_request
from stepeval_ext.core.tasks import GenerationProtocol, TaskContext
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.rows import Row, normalize_name, read_rows, read_text, require_in_all_or_none
from stepeval_ext.suites.common.manifests import OneClip, recording_reader, task_manifest, with_ids
from stepeval_ext.suites.common.text import has_words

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
_ID_NAMES = ("id", "utt")
_OTHER_FORMATS = (".json", ".jsonl", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# The fields of a line of a meta.lst, by their number.
_USUAL_FIELDS = ("id", "voice_text", "voice_audio", "text")
_LIST_FIELDS = {
    2: ("id", "text"),
    3: ("id", "text", "voice_audio"),
    4: _USUAL_FIELDS,
    5: (*_USUAL_FIELDS, "recording"),
}
_USUAL_LINE = "id|prompt text|prompt audio|text"
_AUDIO_FILE = re.compile(r".*\.(wave?|flac|mp3|ogg|opus|m4a|aiff?|sph)", re.IGNORECASE)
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
        return _read_meta_list(path, text)
    rows = [_resolve_aliases(row) for row in read_rows(path, _ID_NAMES)]
    require_in_all_or_none(rows, "voice_audio")
    return rows


def _has_field_names(text: str) -> bool:
    """Return whether the text is JSON, or has a header before any line like a meta.lst's."""
    for line in text.split("\n"):
        cells = line.split("|") if "|" in line else re.split(r"[,;\t]", line)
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
    return Row(row.file, row.line, {**row.fields, **fields})


def _checked_text(row: Row, lang: str) -> str:
    text = row.require("text")
    if control := _CONTROL_CHARACTER.search(text):
        raise row.error(f"the text has the control character {control[0]!a}. Remove it.")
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


def _read_meta_list(path: Path, text: str) -> list[Row]:
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = text.rstrip("\x1a \n").replace("\ufeff", "").split("\n")
    rows = [
        _list_row(path, number, fields)
        for number, line in enumerate(lines, start=1)
        if any(fields := _split_line(line.strip()))
    ]
    if not rows:
        raise InputError(f"{path} has no rows. Give a line for each clip, as {_USUAL_LINE}.")
    # A truncated line can look like a valid line with fewer fields.
    widths = {min(len(row.fields), len(_USUAL_FIELDS)): row for row in reversed(rows)}
    if len(widths) > 1:
        short, long = widths[min(widths)], widths[max(widths)]
        warn(
            f"{path}: line {short.line} has {len(short.fields)} fields and line {long.line} has "
            f"{len(long.fields)}. Both forms are accepted, so check that no line is cut short."
        )
    return rows


def _split_line(line: str) -> list[str]:
    """Split a line of a meta.lst. Quotation marks are kept, unless a spreadsheet added them."""
    fields = line.split("|")
    if line.startswith('"'):
        fields = next(csv.reader([line], delimiter="|", skipinitialspace=True))
        fields = fields[0].split("|") if len(fields) == 1 else fields
    else:
        fields = [_unquoted(field.strip()) for field in fields]
    fields = [field.strip() for field in fields]
    # With four fields, an empty last one is a missing text, not a line of three fields.
    while len(fields) not in (1, 2, 4) and not fields[-1]:
        fields.pop()
    return fields


def _unquoted(field: str) -> str:
    """Remove the outer quotation marks if doubled ones inside show that a CSV writer added them."""
    escaped = '""' in field and re.fullmatch(r'"((?:[^"]|"")*)"', field)
    return escaped[1].replace('""', '"') if escaped else field


def _list_row(path: Path, line: int, fields: list[str]) -> Row:
    named = dict(zip(_LIST_FIELDS.get(len(fields), ()), fields, strict=False))
    row = Row(path, line, named)
    if not named:
        raise row.error(
            f"this line has {pluralize(len(fields), 'field')}, and a meta.lst has 2 to "
            f"5, such as {_USUAL_LINE}. A text cannot hold a |. A CSV file needs a header with "
            "the columns id and text."
        )
    if len(fields) == 5 and not _AUDIO_FILE.fullmatch(fields[-1]):
        raise row.error(
            f"the fifth field, '{fields[-1]}', is not the name of a recording. If it is part of "
            "the text, remove the |."
        )
    if len(fields) == 3:
        named["id"] = named["id"].removesuffix(".wav")
    if prompt := named.get("voice_audio"):
        # The working directory is not searched: it may hold the other language's prompts.
        written = prompt.replace("\\", "/")
        named["voice_audio"] = written if prompt[0] == "~" else str(path.parent / written)
    return row
