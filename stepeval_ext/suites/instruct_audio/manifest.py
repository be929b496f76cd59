"""From a manifest's rows to items, and from an item to the request for its clip."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.core.items import GenerateRequest, Item, ItemSet, plain_request
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.rows import Row, plain_name, read_rows
from stepeval_ext.suites.common.manifests import OneClip, own_manifest, recording_reader, with_ids
from stepeval_ext.suites.instruct_audio.attributes import ATTRIBUTES, SPEECH
from stepeval_ext.suites.instruct_audio.categories import asked_values
from stepeval_ext.suites.instruct_audio.options import Options, read_options

DESCRIPTION, RECORDING = "description", "recording"
_OTHER_NAMES = {
    DESCRIPTION: ("instruction",),
    "text": ("lyrics",),
    "lang": ("language",),
    RECORDING: ("reference_audio", "ground_truth", "ground_truth_audio", "gt_audio"),
    "gender": ("sex",),
    "dialogue": ("dialog",),
    "rhythm": ("tempo",),
    "atmosphere": ("mood",),
}
_LANGUAGES = {
    **dict.fromkeys(("english", "eng", "英文", "英语"), "en"),
    **dict.fromkeys(("chinese", "mandarin", "cn", "cmn", "zho", "中文", "汉语"), "zh"),
}
_SURELY_A_SLIP = 0.82


def load_items(context: TaskContext) -> ItemSet:
    options = read_options(context)
    sample = Path(__file__).with_name(f"sample_{options.subset}.jsonl")
    with own_manifest(context, sample) as path:
        return ItemSet(read_items(path, options), subset_names=(options.subset,))


def from_description(context: TaskContext) -> OneClip:
    return OneClip(_request)


def _request(item: Item) -> GenerateRequest:
    """The recording is what the clip is measured against, so the system never gets it."""
    return replace(plain_request(item), instruction=item.details[DESCRIPTION])


def read_items(path: Path, options: Options) -> list[Item]:
    speech, recording = options.subset == SPEECH, recording_reader()
    fields = ["id", DESCRIPTION, "text", "lang", *(a.name for a in options.attributes)]
    names = {
        spelling: name
        for name in fields + [RECORDING] * speech
        for spelling in (name, *_OTHER_NAMES.get(name, ()))
    }
    landmarks = ("id", DESCRIPTION, *_OTHER_NAMES[DESCRIPTION])
    written = read_rows(path, landmarks)
    rows = [_with_our_names(row, names) for row in written]
    _require_subset(options.subset, written)
    asked = {attribute.name: asked_values(attribute, rows) for attribute in options.attributes}
    items = []
    for n, (item_id, row) in enumerate(with_ids(rows)):
        text = row.require("text") if speech else row.text("text") or ""
        details = {name: value for name, values in asked.items() if (value := values[n])}
        items.append(
            Item(
                item_id,
                text,
                _language(row, text),
                speaker="",
                label="",
                details={DESCRIPTION: row.require(DESCRIPTION), **details},
                inputs={RECORDING: recording(row, RECORDING)} if row.text(RECORDING) else {},
            )
        )
    return items


def _require_subset(subset: str, rows: Sequence[Row]) -> None:
    """Both tasks have gender and age, so either would give scores for the other's manifest."""
    given = {name for row in rows for name, value in _pairs(row) if value not in (None, "")}
    found = {
        each: {n for a in attributes for n in (a.name, *_OTHER_NAMES.get(a.name, ()))} & given
        for each, attributes in ATTRIBUTES.items()
    }
    for other, names in found.items():
        if names > found[subset]:
            raise InputError(
                f"{rows[0].file} is a manifest of {other}, not of {subset}: it has "
                f"{', '.join(sorted(names - found[subset]))}, and no attribute that only {subset} "
                "has. If it is the right file, remove those fields."
            )


def _pairs(row: Row) -> list[tuple[str, object]]:
    pairs = [(plain_name(name), value) for name, value in row.fields.items()]
    if isinstance(nested := dict(pairs).get("attributes"), dict):
        pairs += [(plain_name(name), value) for name, value in nested.items()]
    return pairs


def _with_our_names(row: Row, names: dict[str, str]) -> Row:
    """A misspelt field is refused, since the row would seem to leave it out."""
    pairs = _pairs(row)
    present = {names.get(written) for written, _ in pairs}
    fields: dict[str, object] = {}
    for written, given in pairs:
        if name := names.get(written):
            value = _one_text(row, written, given)
            if value and fields.setdefault(name, value) != value:
                raise row.error(f"'{name}' is given twice, once as '{written}'. Remove one.")
        elif (meant := nearest(written, names, _SURELY_A_SLIP)) and names[meant] not in present:
            raise row.error(f"'{written}' is not read. Rename it to '{meant}', or remove it.")
    return replace(row, fields=fields)


def _one_text(row: Row, name: str, given: object) -> str | None:
    if isinstance(given, list):
        if len(given) > 1:
            raise row.error(f"'{name}' is a list. Give one value, as text.")
        given = next(iter(given), None)
    text = replace(row, fields={name: str(given) if isinstance(given, bool) else given}).text(name)
    return text and text.replace("\xa0", " ")


def _language(row: Row, text: str) -> str:
    if (given := row.text("lang")) is None:
        if re.search("[\u4e00-\u9fff]", text):
            return "zh"
        return "en" if (letters := "".join(filter(str.isalpha, text))) and letters.isascii() else ""
    code = plain_name(given).partition("_")[0]
    if not re.fullmatch("[a-z]{2}|yue", code := _LANGUAGES.get(code, code)):
        raise row.error(f"'lang' is '{given}'. Give a code, such as en or zh.")
    return code
