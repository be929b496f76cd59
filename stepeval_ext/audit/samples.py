"""The samples of an audit: each clip, with its target and what people heard."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tags import TAG
from stepeval_ext.io import manifests
from stepeval_ext.io.rows import Row, name_key, require_in_all_or_none
from stepeval_ext.suites.common.ordering import interleave
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit import trial
from stepeval_ext.suites.step_audio_edit.dataset import language, tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    RATING_FIELD,
    clip_name,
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
# Common ways to write that a cell has no label.
_BLANKS = frozenset({"", "na", "n_a", "nan", "null", "unknown", "xxx"})
# A number or a letter stands for different labels in different corpora.
_CODE = re.compile(r"[-\d.,]*\d|[A-Za-z]")


@dataclass(frozen=True, eq=False)
class AuditSample:
    """One row under audit. Samples are compared by identity, so they can be keys."""

    row: Row
    item: Item
    """Its label is the target: `task_sub`, or empty until `with_normalized_labels` fills it in."""
    iteration: Iteration
    path: Path
    human_verdict: str | None
    """The label or the rating that most people gave."""
    text_label: str | None
    """The label that its words suggest."""
    votes: tuple[str, ...] = ()
    """Each listener's label or rating."""

    def with_votes(self, votes: Iterable[str]) -> "AuditSample":
        counts = Counter(votes := tuple(votes))
        # A tie goes by a hash, since the order of the labels or of the rows would favour some.
        tie_break = {vote: digest([self.path.name, vote]) for vote in counts}
        most = max(counts, key=lambda vote: (counts[vote], tie_break[vote]), default=None)
        return replace(self, human_verdict=most, votes=votes)


Verdicts = Mapping[AuditSample, str]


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


def read_samples(rows: Sequence[Row], subset: str) -> list[AuditSample]:
    """Return a sample for each row."""
    require_in_all_or_none(rows, "speaker", "lang", "task_sub")
    column = _label_column(rows, subset)
    samples = [_sample(row, subset, column) for row in rows]
    manifests.require_one_numbering((sample.row, sample.iteration) for sample in samples)
    return samples


def merge_listeners(each_row: Sequence[AuditSample]) -> list[AuditSample]:
    """Return a sample for each clip, which may have a row for each listener."""
    by_clip: defaultdict[object, dict[str, AuditSample]] = defaultdict(dict)
    for sample in each_row:
        row, text = sample.row, sample.item.text
        key = sample.path, sample.iteration, text, row.text("task_sub"), row.text("id")
        listener = name_key(row.text("listener") or "")
        if (first := by_clip[key].setdefault(listener, sample)) is not sample:
            remedy = (
                "Remove one." if listener else "For several listeners, add a 'listener' column."
            )
            raise row.error(
                f"{manifests.written_path(row)} is also on line {first.row.line}, so it would "
                f"count twice. {remedy}"
            )
    samples = []
    for heard in by_clip.values():
        first = next(iter(heard.values()))
        samples.append(first.with_votes(vote for each in heard.values() for vote in each.votes))
    manifests.warn_of_shared_clips(sample.row for sample in samples)
    return samples


def _sample(row: Row, subset: str, label_column: str) -> AuditSample:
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
    item = Item(clip_name(row), text, language(row), speaker, target)
    iteration, path = manifests.iteration_of(row), manifests.audio_path(row)
    return AuditSample(row, item, iteration, path, people, text_label, (people,) if people else ())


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


def select_samples(
    samples: Sequence[AuditSample], iterations: Sequence[int] | None, limit: int | None
) -> list[AuditSample]:
    """Return the first `limit` rows of each iteration, in the order that a task gives them."""
    by_id = {sample.item.id: sample for sample in samples}
    groups: defaultdict[Iteration, list[Item]] = defaultdict(list)
    for sample in samples:
        if iterations is None or sample.iteration in iterations:
            groups[sample.iteration].append(sample.item)
    if absent := [n for n in iterations or () if n not in groups]:
        raise InputError(f"{samples[0].row.file} has no iteration {absent[0]}. Fix --iters.")
    in_order = (groups[n] for n in sorted(groups, key=lambda n: n or 0))
    return [by_id[item.id] for items in in_order for item in interleave(items)[:limit]]
