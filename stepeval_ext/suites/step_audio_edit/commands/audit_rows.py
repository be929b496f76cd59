"""A table of clips for `stepeval audit`: each row's target, and what people heard."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tags import TAG
from stepeval_ext.io import manifests
from stepeval_ext.io.platforms import LISTENER_COLUMNS, read_answer_rows
from stepeval_ext.io.rows import Row, name_key, normalize_name, require_in_all_or_none
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit import trial
from stepeval_ext.suites.step_audio_edit.dataset import language, tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    RATING_FIELD,
    clip_ids,
    subset_of,
)
from stepeval_ext.suites.step_audio_edit.options import (
    EMOTION,
    PARALINGUISTIC,
    SPELLINGS,
    STYLE,
)
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser

LABEL_COLUMNS = ("label", EMOTION, STYLE)
# Our name for a field, then other names that a corpus may use.
_FIELD_NAMES = {
    "audio_path": ("audio_path", "file", "file_name", "filename", "path", "audio"),
    "gen_text": ("gen_text", "text", "transcript", "transcription"),
    "speaker": ("speaker", "speaker_id"),
    "listener": LISTENER_COLUMNS,
}
# Common ways to write that a cell has no label.
_BLANKS = frozenset({"", "na", "n_a", "nan", "null", "unknown", "xxx"})
# A number or a letter stands for different labels in different corpora.
_CODE = re.compile(r"[-\d.,]*\d|[A-Za-z]")


@dataclass(frozen=True)
class LabelledRow:
    row: Row
    item: Item
    """Its label is the target, or empty if the row has no `task_sub`."""
    iteration: Iteration
    path: Path
    vote: str | None
    """The label or the rating that a listener gave."""
    text_label: str | None
    """The label that its words suggest."""


def read_table_rows(path: Path) -> list[Row]:
    """Return the rows, with their fields under the benchmark's names."""
    rows = read_answer_rows(path, _FIELD_NAMES["audio_path"], (*LABEL_COLUMNS, "rating"))
    return [_renamed(row) for row in rows]


def _renamed(row: Row) -> Row:
    fields = {normalize_name(name): value for name, value in row.fields.items()}
    for own, names in _FIELD_NAMES.items():
        if given := next((name for name in names if name in fields), None):
            fields[own] = fields[given]
    return replace(row, fields=fields)


def choose_subset(rows: Sequence[Row], given: str | None) -> str:
    named = subset_of(rows)
    if given and named in SPELLINGS and given != named:
        raise InputError(f"The rows of {rows[0].file} are for {named}. Leave out '{given}'.")
    subset = given or named or _likely_subset(rows)
    if subset not in SPELLINGS:
        raise InputError(
            f"'{subset}' is not a subset. {suggest(subset, SPELLINGS)} Name it after the file."
        )
    return subset


def _likely_subset(rows: Sequence[Row]) -> str:
    labels = next(filter(None, (_values(rows, name) for name in ("task_sub", *LABEL_COLUMNS))), ())
    if any(map(TAG.fullmatch, labels)) or _values(rows, "rating") or _values(rows, RATING_FIELD):
        return PARALINGUISTIC
    return _subset_with(labels) or (STYLE if STYLE in rows[0].fields else EMOTION)


def _values(rows: Sequence[Row], column: str) -> set[str]:
    return {value for row in rows if (value := row.text(column))}


def _subset_with(labels: Iterable[str]) -> str | None:
    """Return the subset that has the most of these labels, or None if neither has any."""
    names = set(map(LabelParser(STYLE, ()).canonical, labels))
    styles, emotions = (len(names.intersection(trial.LABELS[name])) for name in (STYLE, EMOTION))
    return STYLE if styles > emotions else EMOTION if emotions else None


def _label_column(rows: Sequence[Row], subset: str) -> str:
    """Return the column that holds this subset's labels. A corpus may have one for each subset."""
    if subset == PARALINGUISTIC:
        return "label"
    for column in dict.fromkeys(("label", subset, *LABEL_COLUMNS)):
        labels = _values(rows, column)
        is_named = not all(map(_CODE.fullmatch, labels))
        if labels and (column == subset or (is_named and _subset_with(labels) in (subset, None))):
            return column
    # Codes are then refused where they are read, with their line.
    return next(
        (name for name in LABEL_COLUMNS if any(map(_CODE.fullmatch, _values(rows, name)))), "label"
    )


def labelled_rows(rows: Sequence[Row], subset: str) -> list[LabelledRow]:
    require_in_all_or_none(rows, "speaker", "lang", "task_sub")
    column = _label_column(rows, subset)
    labelled = [_labelled(*each, subset, column) for each in zip(clip_ids(rows), rows, strict=True)]
    manifests.require_one_numbering((each.row, each.iteration) for each in labelled)
    return labelled


def rows_by_clip(labelled: Sequence[LabelledRow]) -> list[list[LabelledRow]]:
    """Return the rows of each clip, which may have one for each listener."""
    by_clip: defaultdict[object, dict[str, LabelledRow]] = defaultdict(dict)
    for each in labelled:
        row = each.row
        key = each.path, each.iteration, each.item.text, row.text("task_sub"), row.text("id")
        listener = name_key(row.text("listener") or "")
        if (first := by_clip[key].setdefault(listener, each)) is not each:
            remedy = (
                "Remove one." if listener else "For several listeners, add a 'listener' column."
            )
            raise row.error(
                f"{manifests.written_path(row)} is also on line {first.row.line}, so it would "
                f"count twice. {remedy}"
            )
    groups = [list(heard.values()) for heard in by_clip.values()]
    manifests.warn_of_shared_clips(group[0].row for group in groups)
    return groups


def _labelled(name: str, row: Row, subset: str, label_column: str) -> LabelledRow:
    text_label = None
    if subset == PARALINGUISTIC:
        text, people = tagged_text(row), _rating(row)
        if not (tag := TAG.search(text)):
            raise row.error("the text has no tag. Write one, such as [Sigh], where it belongs.")
        target = row.text("task_sub") or tag[0]
    else:
        text, people = row.text("gen_text") or "", _label(row, label_column)
        text_label = _label(row, "text_label")
        target = _label(row, "task_sub") or ""
    speaker = name_key(row.text("speaker") or "")
    item = Item(name, text, language(row), speaker, target)
    iteration, path = manifests.iteration_of(row), manifests.audio_path(row)
    return LabelledRow(row, item, iteration, path, people, text_label)


def _label(row: Row, field: str) -> str | None:
    label = row.text(field) or ""
    if _CODE.fullmatch(label):
        raise row.error(f"'{field}' is {label}. Give the label's name, such as happy.")
    return None if as_word(label) in _BLANKS else label.lower()


def _rating(row: Row) -> str | None:
    given = row.text("rating") or row.text("label") or ""
    if as_word(given) in _BLANKS or TAG.fullmatch(given):
        return None
    if not re.fullmatch(r"[123]([.,]0+)?", given):
        raise row.error(f"the rating is '{given}'. Give 1, 2 or 3, in a row for each listener.")
    return given[0]
