"""The critique task's items and requests. An item is one edit of a recording."""

from collections.abc import Callable
from pathlib import Path

from stepeval_ext.sdk import (
    INSTRUCTION,
    ORIGINAL,
    Clip,
    EditRequest,
    GenerationProtocol,
    Item,
    ItemSet,
    OneClip,
    Row,
    TaskContext,
    edit_request,
    nearest,
    normalize_name,
    read_rows,
    require_in_all_or_none,
)
from stepeval_ext.suites.common.manifests import recording_reader, task_manifest, with_ids
from stepeval_ext.suites.common.text import without_region
from stepeval_ext.suites.critique.expectations import (
    EditType,
    Expectation,
    edit_type_named,
    expectation,
    words,
)
from stepeval_ext.suites.critique.prompts import language_of

SOURCE = "source"
_SAMPLE = Path(__file__).with_name("sample") / "edits.jsonl"
_LANGUAGE_NAMES = {"en": "English", "zh": "Chinese", "english": "English", "chinese": "Chinese"}
_TYPO_CUTOFF = 0.85


def load_items(context: TaskContext) -> ItemSet:
    with task_manifest(context, _SAMPLE) as path:
        rows = read_rows(path, ("original_audio", "edit_type"))
        require_in_all_or_none(rows, "lang")
        read_recording = recording_reader()
        items = [_item(item_id, row, read_recording) for item_id, row in with_ids(rows)]
        return ItemSet(items, subset_names=("critique",))


def edit_original(context: TaskContext) -> GenerationProtocol:
    return OneClip(_request)


def item_expectation(item: Item) -> Expectation:
    return Expectation(
        item.details["expected difference"], item.details.get("expected commonality", "")
    )


def reply_language(item: Item) -> str:
    """Return the language that the judge should write in, as the prompt names it."""
    if not item.lang:
        return language_of(item_expectation(item))
    return _LANGUAGE_NAMES.get(without_region(item.lang), f"the language '{item.lang}'")


def read_expectation(row: Row) -> Expectation:
    """Return the row's expected captions, or else those that follow from its edit."""
    before, after = read_caption(row, "original_caption"), read_caption(row, "target_caption")
    derived = expectation(read_caption(row, "instruction"), _edit_type(row), before, after)
    return Expectation(
        _optional_caption(row, "expected_difference") or derived.difference,
        _optional_caption(row, "expected_commonality") or derived.commonality,
    )


def _edit_type(row: Row) -> EditType:
    if edit_type := edit_type_named(row.require("edit_type")):
        return edit_type
    raise row.error(f"'edit_type' is '{row.text('edit_type')}'. Give add, delete or replace.")


def _item(item_id: str, row: Row, read_recording: Callable[[Row, str], Clip]) -> Item:
    expected = read_expectation(row)
    details = {
        INSTRUCTION: read_caption(row, "instruction"),
        "original caption": (before := read_caption(row, "original_caption")),
        "target caption": read_caption(row, "target_caption"),
        "expected difference": expected.difference,
        "expected commonality": expected.commonality,
        SOURCE: row.text(SOURCE),
    }
    return Item(
        id=item_id,
        # Errors are clustered on the text, and the edits of one recording are not independent.
        text=before,
        lang=(row.text("lang") or "").lower(),
        speaker="",
        label=_edit_type(row),
        details={name: value for name, value in details.items() if value},
        inputs={ORIGINAL: read_recording(row, "original_audio")},
    )


def read_caption(row: Row, name: str) -> str:
    text = " ".join(row.require(name).split())
    if not words(text):
        raise row.error(f"'{name}' is '{text}', which has no words. Describe it in words.")
    return text


def _optional_caption(row: Row, name: str) -> str | None:
    fields = {normalize_name(field) for field in row.fields}
    # Otherwise a misspelled field would be ignored, and the derived caption used without notice.
    if name not in fields and (typo := nearest(name, fields, _TYPO_CUTOFF)):
        raise row.error(f"'{typo}' is not a field. Rename it to '{name}'.")
    return read_caption(row, name) if row.text(name) else None


def _request(item: Item) -> EditRequest:
    before, after = item.details["original caption"], item.details["target caption"]
    return edit_request(item, text=after, audio_text=before, kind=item.label, target=after)
