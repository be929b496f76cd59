"""The clips of an audit, with what is known of each before any judge hears it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.io.manifests import (
    audio_path,
    iteration_of,
    require_one_numbering,
    warn_of_shared_clips,
    written_path,
)
from stepeval_ext.io.rows import Row, require_in_all_or_none
from stepeval_ext.suites.common.ordering import interleave
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit import trial
from stepeval_ext.suites.step_audio_edit.dataset import language, tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    RATING_FIELD,
    clip_name,
    subset_of,
)
from stepeval_ext.suites.step_audio_edit.options import EMOTION, PARALINGUISTIC, SPELLINGS, STYLE
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser
from stepeval_ext.suites.step_audio_edit.tags import TAG

# What people and their programs put in a cell that they have no label for.
_BLANKS = frozenset({"", "na", "n_a", "nan", "null", "unknown", "xxx"})


@dataclass(frozen=True)
class Case:
    row: Row
    item: Item
    """Its label is the target: `task_sub`, else what people heard, else empty."""
    iteration: Iteration
    path: Path
    people: str | None
    """The label or the rating that people gave."""
    words: str | None
    """The label that its words suggest."""


def subset_for(rows: Sequence[Row], given: str | None) -> str:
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
    labels = {label for row in rows if (label := row.text("task_sub") or row.text("label"))}
    if any(map(TAG.fullmatch, labels)) or any(
        row.text("rating") or row.text(RATING_FIELD) for row in rows
    ):
        return PARALINGUISTIC
    heard = set(map(LabelParser(STYLE, ()).canonical, labels))
    styles, emotions = (len(heard.intersection(trial.LABELS[name])) for name in (STYLE, EMOTION))
    return STYLE if styles > emotions or ("style" in rows[0].fields and not emotions) else EMOTION


def read_cases(rows: Sequence[Row], subset: str) -> list[Case]:
    require_in_all_or_none(rows, "speaker", "lang", "task_sub")
    cases = [_case(row, subset) for row in rows]
    require_one_numbering((case.row, case.iteration) for case in cases)
    first: dict[object, Row] = {}
    for case in cases:
        row = case.row
        key = (case.path, case.iteration, case.item.text, row.text("task_sub"), row.text("id"))
        if first.setdefault(key, row) is not row:
            raise row.error(
                f"{written_path(row)} is also on line {first[key].line}, so it would count twice. "
                "Give each clip one row, with the label that most listeners chose."
            )
    warn_of_shared_clips(rows)
    return cases


def _case(row: Row, subset: str) -> Case:
    words = None
    if subset == PARALINGUISTIC:
        text, people = tagged_text(row), _rating(row)
        if not (tag := TAG.search(text)):
            raise row.error("the text has no tag. Write one, such as [Sigh], where it belongs.")
        target = row.text("task_sub") or tag[0]
    else:
        text, people, words = row.text("gen_text") or "", _label(row), _label(row, "text_label")
        target = _label(row, "task_sub") or people or ""
    speaker = (row.text("speaker") or "").lower()
    item = Item(clip_name(row), text, language(row), speaker, target)
    return Case(row, item, iteration_of(row), audio_path(row), people, words)


def _label(row: Row, field: str = "label") -> str | None:
    label = row.text(field) or ""
    if re.fullmatch(r"[-\d.,]*\d", label):
        raise row.error(f"'{field}' is {label}. Give the label's name, such as happy.")
    return None if as_word(label) in _BLANKS else label.lower()


def _rating(row: Row) -> str | None:
    given = row.text("rating") or row.text("label") or ""
    if as_word(given) in _BLANKS or TAG.fullmatch(given):
        return None
    if not re.fullmatch(r"[123]([.,]0+)?", given):
        raise row.error(f"the rating is '{given}'. Give 1, 2 or 3: of several, the median.")
    return given[0]


def fair_sample(
    cases: Sequence[Case], iterations: Sequence[int] | None, limit: int | None
) -> list[Case]:
    """The first `limit` rows of each iteration, in an order that `--limit` has in a task too."""
    by_id = {case.item.id: case for case in cases}
    groups: defaultdict[Iteration, list[Item]] = defaultdict(list)
    for case in cases:
        if iterations is None or case.iteration in iterations:
            groups[case.iteration].append(case.item)
    if absent := [n for n in iterations or () if n not in groups]:
        raise InputError(f"{cases[0].row.file} has no iteration {absent[0]}. Mend --iters.")
    in_order = (groups[n] for n in sorted(groups, key=lambda n: n or 0))
    return [by_id[item.id] for items in in_order for item in interleave(items)[:limit]]
