"""Seed-TTS's items. A manifest is a file of rows, or a list with no header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.sdk import (
    InputError,
    Item,
    ItemSet,
    Row,
    TaskContext,
    is_audio_name,
    normalize_name,
    read_rows,
    read_text,
    require_in_all_or_none,
)
from stepeval_ext.suites.common.copies import text_to_speak
from stepeval_ext.suites.common.downloads import users_copy
from stepeval_ext.suites.common.manifests import (
    given_manifest,
    recording_reader,
    task_manifest,
    with_ids,
)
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
_CHINESE_CHARACTER = re.compile("[\u3400-\u9fff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


@dataclass(frozen=True)
class Split:
    lang: str
    list_name: str
    """Its list in the test set."""
    names: tuple[str, ...]
    """What a folder of its clips may be called. The first also names its sample."""


HARD = Split("zh", "zh/hardcase.lst", ("zh_hard", "hard", "hardcase"))


def load_items(context: TaskContext) -> ItemSet:
    split = task_split(context)
    names = (*split.names, context.name)
    if given_manifest(context) is None:
        return ItemSet(read_items(_list_in_copy(context, split), split.lang), names)
    with task_manifest(context, _SAMPLES / f"{split.names[0]}.lst") as path:
        return ItemSet(read_items(path, split.lang), names)


def task_split(context: TaskContext) -> Split:
    """Return the split that the task's `dataset_kwargs` name."""
    if context.options == {"lang": "zh", "hard": True}:
        return HARD
    for lang in _LANGUAGES:
        if context.options == {"lang": lang}:
            return Split(lang, f"{lang}/meta.lst", (lang,))
    raise InputError(
        f"{context.yaml_path or context.name}: dataset_kwargs must hold just lang, as "
        f"{' or '.join(_LANGUAGES)}, and with zh it may hold hard: true. Settings, such as "
        "manifest, go under metadata."
    )


def _list_in_copy(context: TaskContext, split: Split) -> Path:
    root = users_copy(context.settings, "seedtts_testset")
    if root and (root / split.list_name).is_file():
        return root / split.list_name
    problem = f"data_dir {root} has no {split.list_name}" if root else "it cannot be downloaded"
    raise InputError(
        f"{context.name} needs its test set, and {problem}. Unpack the archive that "
        "github.com/BytedanceSpeech/seed-tts-eval links to, and add --metadata "
        f"seed_tts.data_dir=FOLDER. Or give a list as {context.name}.manifest=FILE, or "
        f"{context.name}.manifest=sample for stepeval's sample items."
    )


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
    text = text_to_speak(row)
    if is_audio_name(text) and " " not in text:
        raise row.error(f"the text '{text}' is the name of a recording. Check the fields' order.")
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
