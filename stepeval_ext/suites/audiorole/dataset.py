"""AudioRole's items and requests. An item is one turn: its label is the character's name."""

import unicodedata
from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import cast

from stepeval_ext.sdk import (
    GenerateRequest,
    GenerationProtocol,
    InputError,
    Item,
    ItemSet,
    OneClip,
    Row,
    TaskContext,
    plain_request,
    read_rows,
    require_in_all_or_none,
)
from stepeval_ext.suites.common.manifests import recording_reader, task_manifest, with_ids
from stepeval_ext.suites.common.text import LANGUAGE_CODES, checked_language, without_region
from stepeval_ext.suites.common.voice_fields import with_voice_fields

REFERENCE, QUESTION, CONTEXT = "reference", "question", "context"
_SAMPLE = Path(__file__).with_name("sample") / "turns.jsonl"
_UNUSED = cast(str, None)  # systems expect None in a field that the suite does not use


def load_items(context: TaskContext) -> ItemSet:
    if context.options:
        raise InputError(
            f"{context.yaml_path or context.name}: this task takes no dataset_kwargs. Settings, "
            "such as manifest, go under metadata."
        )
    with task_manifest(context, _SAMPLE) as path:
        return ItemSet(read_items(path), subset_names=(context.name,))


def answer_aloud(context: TaskContext) -> GenerationProtocol:
    return OneClip(_request)


def _request(item: Item) -> GenerateRequest:
    return replace(
        plain_request(item),
        text=_UNUSED,
        lang=item.lang or _UNUSED,
        question_audio=str(item.inputs[QUESTION].path),
        context=item.details.get(CONTEXT),
        target=item.label,
    )


def read_items(path: Path) -> list[Item]:
    """Read a manifest. The characters alternate, so that `--limit` includes all of them."""
    rows = read_rows(path, ("id", "character"))
    require_in_all_or_none(rows, "lang")
    # Here `prompt_text` or `ref_text` beside `voice_audio` may be the question or a model answer.
    if not any(row.text("voice_audio") for row in rows):
        rows = list(with_voice_fields(rows, "voice_audio", "voice_text"))
    if not any(row.text(CONTEXT) for row in rows):  # a scene's first turn may have none
        rows[0].require(CONTEXT)
    read_recording = recording_reader()
    by_character: defaultdict[str, list[Item]] = defaultdict(list)
    for item_id, row in with_ids(rows):
        name = " ".join(unicodedata.normalize("NFC", row.require("character")).split())
        turns, voice = by_character[name.casefold()], read_recording(row, "voice_audio")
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
                inputs={REFERENCE: voice, QUESTION: read_recording(row, "question_audio")},
            )
        )
    return [item for group in zip_longest(*by_character.values()) for item in group if item]


def _language(row: Row) -> str:
    name = without_region(row.text("lang") or "")
    return checked_language(row, LANGUAGE_CODES.get(name, name), "[a-z]{2}|yue|haw")
