"""The edits that a manifest asks for, and the request that each makes of a system."""

from collections.abc import Callable
from pathlib import Path

from stepeval_ext.core.errors import nearest
from stepeval_ext.core.items import Clip, EditRequest, Item, ItemSet, plain_request
from stepeval_ext.core.tasks import GenerationProtocol, TaskContext
from stepeval_ext.io.rows import Row, plain_name, read_rows, require_in_all_or_none
from stepeval_ext.suites.common.manifests import OneClip, manifest_path, recording_reader, with_ids
from stepeval_ext.suites.critique.expectations import (
    Expectation,
    edit_type_named,
    expectation,
    words,
)

ORIGINAL, SOURCE = "original", "source"
_SAMPLE = Path(__file__).with_name("sample") / "edits.jsonl"
_OWN_EXPECTATIONS = ("expected_difference", "expected_commonality")


def load_items(context: TaskContext) -> ItemSet:
    rows = read_rows(manifest_path(context, _SAMPLE), ("original_audio", "edit_type"))
    require_in_all_or_none(rows, "lang")
    recording = recording_reader()
    return ItemSet([_item(name, row, recording) for name, row in with_ids(rows)], ("critique",))


def edit_original(context: TaskContext) -> GenerationProtocol:
    return OneClip(_request)


def expected_of(item: Item) -> Expectation:
    return Expectation(
        item.details["expected difference"], item.details.get("expected commonality", "")
    )


def _item(item_id: str, row: Row, recording: Callable[[Row, str], Clip]) -> Item:
    edit_type = edit_type_named(row.require("edit_type"))
    if edit_type is None:
        raise row.error(f"'edit_type' is '{row.text('edit_type')}'. Give add, delete or replace.")
    instruction, before, after = (
        _caption(row, name) for name in ("instruction", "original_caption", "target_caption")
    )
    derived = expectation(instruction, edit_type, before, after)
    difference, commonality = (_own(row, name) for name in _OWN_EXPECTATIONS)
    details = {
        "instruction": instruction,
        "original caption": before,
        "target caption": after,
        "expected difference": difference or derived.difference,
        "expected commonality": commonality or derived.commonality,
        SOURCE: row.text(SOURCE),
    }
    return Item(
        id=item_id,
        # Errors are clustered on the text, and the edits of one recording are not independent.
        text=before,
        lang=(row.text("lang") or "").lower(),
        speaker="",
        label=edit_type,
        details={name: value for name, value in details.items() if value},
        inputs={ORIGINAL: recording(row, "original_audio")},
    )


def _caption(row: Row, name: str) -> str:
    text = " ".join(row.require(name).split())
    if not words(text):
        raise row.error(f"'{name}' is '{text}', which has no words. Describe it in words.")
    return text


def _own(row: Row, name: str) -> str | None:
    """Misspelt, a row's own expectation would give way to the derived one unseen."""
    names = {plain_name(field) for field in row.fields}
    if name not in names and (slip := nearest(name, names, cutoff=0.85)):
        raise row.error(f"'{slip}' is not a field. Rename it to '{name}'.")
    return _caption(row, name) if row.text(name) else None


def _request(item: Item) -> EditRequest:
    return EditRequest(
        id=item.id,
        text=item.details["target caption"],
        lang=item.lang,
        voice_audio=None,
        voice_text=None,
        seed=plain_request(item).seed,
        instruction=item.details["instruction"],
        audio=str(item.inputs[ORIGINAL].path),
        audio_text=item.details["original caption"],
        kind=item.label,
        target=item.details["target caption"],
        iteration=1,
    )
