"""InstructAudio's items and requests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.sdk import (
    GenerateRequest,
    GenerationProtocol,
    InputError,
    Item,
    ItemSet,
    OneClip,
    Row,
    TaskContext,
    nearest,
    normalize_name,
    plain_request,
    read_rows,
    suggest,
)
from stepeval_ext.suites.common.manifests import recording_reader, task_manifest, with_ids
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.common.text import (
    LANGUAGE_CODES,
    checked_language,
    has_chinese,
    script_language,
    without_region,
)
from stepeval_ext.suites.instruct_audio.attributes import (
    ATTRIBUTES,
    SEVERAL_VALUES,
    SPEECH,
    Attribute,
)

DESCRIPTION, RECORDING = "description", "recording"
_SAMPLES = Path(__file__).with_name("sample")
_OPTION_KEYS = ("subset", "categories")
_ALIASES = {
    DESCRIPTION: ("instruction", "instruct"),
    "text": ("lyrics",),
    "lang": ("language", "language_id"),
    RECORDING: ("reference_audio", "ground_truth", "ground_truth_audio", "gt_audio"),
    "gender": ("sex",),
    "dialogue": ("dialog",),
    "rhythm": ("tempo",),
    "atmosphere": ("mood",),
}
_LANGUAGE_CODES = {
    **LANGUAGE_CODES,
    **dict.fromkeys(("eng", "英文", "英语"), "en"),
    **dict.fromkeys(("cmn", "zho", "中文", "汉语"), "zh"),
}
_NO_VALUE = ("", "n_a", "na", "nan", "none", "null", "any", "unknown", "unspecified", "无", "不限")
_FIELD_TYPO_CUTOFF = 0.82
_CATEGORY_TYPO_CUTOFF = 0.85
_MAX_CATEGORY_WORDS = 3
_LIST_CATEGORIES = "list all the categories under dataset_kwargs, in a copy of the task's YAML"


@dataclass(frozen=True)
class InstructOptions:
    """A task's `dataset_kwargs`."""

    subset: str
    attributes: tuple[Attribute, ...]


def load_items(context: TaskContext) -> ItemSet:
    options = read_options(context)
    with task_manifest(context, _SAMPLES / f"{options.subset}.jsonl") as path:
        return ItemSet(read_items(path, options), subset_names=(options.subset,))


def from_description(context: TaskContext) -> GenerationProtocol:
    return OneClip(_request)


def _request(item: Item) -> GenerateRequest:
    # The clip is measured against the recording, so the system must not get that.
    return replace(plain_request(item), instruction=item.details[DESCRIPTION])


def read_options(context: TaskContext) -> InstructOptions:
    def error(problem: str) -> InputError:
        return InputError(f"{context.yaml_path or context.name}, dataset_kwargs: {problem}")

    for key in context.options.keys() - set(_OPTION_KEYS):
        raise error(f"unknown key '{key}'. {suggest(str(key), _OPTION_KEYS)}")
    subset, lists = str(context.options.get("subset")), context.options.get("categories") or {}
    if subset not in ATTRIBUTES:
        raise error(f"'subset' is '{subset}'. {suggest(subset, ATTRIBUTES)}")
    if not isinstance(lists, dict):
        raise error("'categories' must give lists by attribute, as in {age: [young, old]}.")
    attributes = {attribute.name: attribute for attribute in ATTRIBUTES[subset]}
    for name, values in lists.items():
        if name not in attributes:
            raise error(f"'{name}' is not an attribute. {suggest(str(name), attributes)}")
        valid = isinstance(values, list) and all(isinstance(v, str) and as_word(v) for v in values)
        if not valid or len(set(map(as_word, values))) < 2:
            raise error(
                f"the categories of {name} must be a list of two or more, such as [calm, 'no'], "
                "so that the judge has a choice."
            )
        attributes[name] = attributes[name].restricted(values)
    return InstructOptions(subset, tuple(attributes.values()))


def read_items(path: Path, options: InstructOptions) -> list[Item]:
    """Read a manifest. An item's `details` hold its description and its attributes' targets."""
    speech = options.subset == SPEECH
    fields = ["id", DESCRIPTION, "text", "lang", *(each.name for each in options.attributes)]
    if speech:
        fields.append(RECORDING)
    names = {spelling: name for name in fields for spelling in _spellings(name)}
    raw_rows = read_rows(path, ("id", *_spellings(DESCRIPTION)))
    rows = [_resolve_aliases(row, names) for row in raw_rows]
    _check_subset(options.subset, raw_rows)
    targets = {attribute.name: _read_targets(attribute, rows) for attribute in options.attributes}
    read_recording, items = recording_reader(), []
    for n, (item_id, row) in enumerate(with_ids(rows)):
        text = row.require("text") if speech else row.text("text") or ""
        lang = _language(row, text)
        details = {DESCRIPTION: row.require(DESCRIPTION)}
        details |= {name: value for name, values in targets.items() if (value := values[n])}
        inputs = {RECORDING: read_recording(row, RECORDING)} if row.text(RECORDING) else {}
        item = Item(item_id, text, lang, speaker="", label="", details=details, inputs=inputs)
        items.append(item)
    return items


def _spellings(field: str) -> tuple[str, ...]:
    return field, *_ALIASES.get(field, ())


def _check_subset(subset: str, rows: Sequence[Row]) -> None:
    """Reject the other task's manifest. It would give scores, since both have gender and age."""
    given = {name for row in rows for name, value in _flat_fields(row) if value not in (None, "")}
    found = {
        name: {spelling for each in attributes for spelling in _spellings(each.name)} & given
        for name, attributes in ATTRIBUTES.items()
    }
    for other, names in found.items():
        if names > found[subset]:
            raise InputError(
                f"{rows[0].file} is a manifest of {other}, not of {subset}: it has "
                f"{', '.join(sorted(names - found[subset]))}, and no attribute that only {subset} "
                "has. If it is the right file, remove those fields."
            )


def _flat_fields(row: Row) -> list[tuple[str, object]]:
    """Return the row's fields, and those nested under `attributes`."""
    fields = [(normalize_name(name), value) for name, value in row.fields.items()]
    if isinstance(nested := dict(fields).get("attributes"), dict):
        fields += [(normalize_name(name), value) for name, value in nested.items()]
    return fields


def _resolve_aliases(row: Row, names: Mapping[str, str]) -> Row:
    """Return the row with its fields under our names. `names` maps each spelling to one."""
    given_fields = _flat_fields(row)
    present = {names.get(written) for written, _ in given_fields}
    fields: dict[str, object] = {}
    for written, given in given_fields:
        if name := names.get(written):
            value = _as_text(row, written, given)
            if value and fields.setdefault(name, value) != value:
                raise row.error(f"'{name}' is given twice, once as '{written}'. Remove one.")
        elif (meant := nearest(written, names, _FIELD_TYPO_CUTOFF)) and names[meant] not in present:
            # Otherwise a misspelled field would be treated as absent.
            raise row.error(f"'{written}' is not read. Rename it to '{meant}', or remove it.")
    return replace(row, fields=fields)


def _as_text(row: Row, name: str, given: object) -> str | None:
    if isinstance(given, list):
        if len(given) > 1:
            raise row.error(f"'{name}' is a list. Give one value, as text.")
        given = next(iter(given), None)
    text = replace(row, fields={name: str(given) if isinstance(given, bool) else given}).text(name)
    return text and text.replace("\xa0", " ")


def _language(row: Row, text: str) -> str:
    if written := row.text("lang"):
        name = without_region(normalize_name(written))
        return checked_language(row, _LANGUAGE_CODES.get(name, name), "[a-z]{2}|yue")
    if has_chinese(text):
        return script_language(text)
    letters = "".join(filter(str.isalpha, text))
    return "en" if letters and letters.isascii() else ""


def _read_targets(attribute: Attribute, rows: Sequence[Row]) -> list[str | None]:
    """Return each row's category. A new category is spelled as in the first row that has it."""
    new: dict[str, tuple[str, Row]] = {}
    targets = []
    for row in rows:
        given = (row.text(attribute.name) or "").lower()
        target = attribute.category(given)
        if target is None and as_word(given) not in _NO_VALUE:
            _check_new_category(attribute, row, given)
            target, _ = new.setdefault(as_word(given), (" ".join(given.split()), row))
        targets.append(target)
    unusual = [each for word, each in new.items() if _is_unusual(word)]
    if len(unusual) == 1:
        target, row = unusual[0]
        raise row.error(
            f"the {attribute.name} '{target}' looks unlike the judge's other options, so it would "
            f"reveal the target. Name it in one or two English words, or {_LIST_CATEGORIES}."
        )
    return targets


def _is_unusual(word: str) -> bool:
    """Return whether a category is long, or is not in the Latin script."""
    return bool(re.search("[^\0-\u024f]", word)) or len(word.split("_")) > _MAX_CATEGORY_WORDS


def _check_new_category(attribute: Attribute, row: Row, given: str) -> None:
    problem = f"'{attribute.name}' is '{given}'."
    if SEVERAL_VALUES.search(given):
        raise row.error(f"{problem} Give one value, since the judge picks one.")
    if meant := nearest(given, attribute.categories, _CATEGORY_TYPO_CUTOFF):
        raise row.error(f"{problem} Did you mean '{meant}'? If not, {_LIST_CATEGORIES}.")
    if attribute.fixed:
        choices = ", ".join(attribute.categories)
        raise row.error(f"{problem} Choose from: {choices}; or {_LIST_CATEGORIES}.")
