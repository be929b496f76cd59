"""The samples of an audit, read from a manifest, a judged JSONL file or a run record."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.tags import TAG
from stepeval_ext.io import manifests
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.moved_audio import find_moved_audio
from stepeval_ext.io.records import read_record
from stepeval_ext.io.rows import Row, normalize_name, read_rows, require_in_all_or_none
from stepeval_ext.suites.common.ordering import interleave
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.step_audio_edit import trial
from stepeval_ext.suites.step_audio_edit.dataset import language, tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    RATING_FIELD,
    clip_name,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import (
    EMOTION,
    PARALINGUISTIC,
    SPELLINGS,
    STYLE,
    subset_named,
)
from stepeval_ext.suites.step_audio_edit.parsing import LabelParser
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE, VERDICT

# Common ways to write that a cell has no label.
_BLANKS = frozenset({"", "na", "n_a", "nan", "null", "unknown", "xxx"})
# Our name for a field, then other names that a corpus may use.
_FIELD_NAMES = {
    "audio_path": ("audio_path", "file", "file_name", "filename", "path", "audio"),
    "gen_text": ("gen_text", "text", "transcript", "transcription"),
    "label": ("label", "emotion", "style"),
    "speaker": ("speaker", "speaker_id"),
}


@dataclass(frozen=True, eq=False)
class AuditSample:
    """One row under audit. Samples are compared by identity, so they can be keys."""

    row: Row
    item: Item
    """Its label is the target: `task_sub`, else what people heard, else empty."""
    iteration: Iteration
    path: Path
    human_verdict: str | None
    """The label or the rating that people gave."""
    text_label: str | None
    """The label that its words suggest."""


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
    labels = {label for row in rows if (label := row.text("task_sub") or row.text("label"))}
    if any(map(TAG.fullmatch, labels)) or any(
        row.text("rating") or row.text(RATING_FIELD) for row in rows
    ):
        return PARALINGUISTIC
    names = set(map(LabelParser(STYLE, ()).canonical, labels))
    styles, emotions = (len(names.intersection(trial.LABELS[name])) for name in (STYLE, EMOTION))
    return STYLE if styles > emotions or ("style" in rows[0].fields and not emotions) else EMOTION


def read_samples(rows: Sequence[Row], subset: str) -> list[AuditSample]:
    require_in_all_or_none(rows, "speaker", "lang", "task_sub")
    samples = [_sample(row, subset) for row in rows]
    manifests.require_one_numbering((sample.row, sample.iteration) for sample in samples)
    first: dict[object, Row] = {}
    for sample in samples:
        row, text = sample.row, sample.item.text
        key = sample.path, sample.iteration, text, row.text("task_sub"), row.text("id")
        if first.setdefault(key, row) is not row:
            raise row.error(
                f"{manifests.written_path(row)} is also on line {first[key].line}, so it would "
                "count twice. Give each clip one row, with the label that most listeners chose."
            )
    manifests.warn_of_shared_clips(rows)
    return samples


def _sample(row: Row, subset: str) -> AuditSample:
    text_label = None
    if subset == PARALINGUISTIC:
        text, people = tagged_text(row), _rating(row)
        if not (tag := TAG.search(text)):
            raise row.error("the text has no tag. Write one, such as [Sigh], where it belongs.")
        target = row.text("task_sub") or tag[0]
    else:
        text, people = row.text("gen_text") or "", _label(row)
        text_label = _label(row, "text_label")
        target = _label(row, "task_sub") or people or ""
    speaker = (row.text("speaker") or "").lower()
    item = Item(clip_name(row), text, language(row), speaker, target)
    return AuditSample(
        row, item, manifests.iteration_of(row), manifests.audio_path(row), people, text_label
    )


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


def read_audit_rows(path: Path, subset: str | None, cache_dir: Path) -> list[Row]:
    """Return the rows of a file, or of one task of a record, with the benchmark's field names."""
    rows = read_rows(path, _FIELD_NAMES["audio_path"])
    if "tasks" not in rows[0].fields:
        return [_renamed(row) for row in rows]
    all_tasks = find_moved_audio(read_record(path), path, cache_dir).tasks
    if all_tasks and not any(map(_can_be_audited, all_tasks)):
        raise InputError(
            f"{path} is a run of {', '.join(task.name for task in all_tasks)}, and an audit asks "
            "only about emotion, style or paralinguistic tags. Give a run of one of those tasks, "
            "or a manifest of clips."
        )
    tasks = [t for t in all_tasks if _can_be_audited(t) and any(o.clip for o in t.outcomes)]
    chosen = [task for task in tasks if len(tasks) == 1 or subset_named(task.name) == subset]
    if len(chosen) != 1:
        raise InputError(
            f"{path} has clips of {', '.join(task.name for task in tasks) or 'no task'}. "
            "Name one subset after the file, as in: stepeval audit RUN emotion"
        )
    if absent := sum(not outcome.clip for outcome in chosen[0].outcomes):
        warn(
            f"{path} lacks {pluralize(absent, 'clip')} that its system failed to make. Scores and "
            "shifts here are of the other clips, and so are not the run's own."
        )
    return [Row(path, n, fields) for n, fields in enumerate(_record_as_rows(chosen[0]), start=1)]


def _can_be_audited(task: TaskRecord) -> bool:
    return bool({ACCURACY.name, PARALINGUISTIC_SCORE.name}.intersection(task.headline))


def _renamed(row: Row) -> Row:
    fields = {normalize_name(name): value for name, value in row.fields.items()}
    for own, names in _FIELD_NAMES.items():
        if given := next((name for name in names if name in fields), None):
            fields[own] = fields[given]
    return replace(row, fields=fields)


def _record_as_rows(task: TaskRecord) -> Iterator[dict[str, object]]:
    items = {item.id: item for item in task.items}
    rated = PARALINGUISTIC_SCORE.name in task.headline
    subset = PARALINGUISTIC if rated else subset_named(task.name)
    for outcome in task.outcomes:
        if outcome.clip:
            item, verdict = items[outcome.item_id], outcome.verdicts.get(VERDICT)
            yield {
                "id": item.id,
                "audio_path": str(outcome.clip.path),
                "audio_sha256": outcome.clip.sha256,
                "task": subset if subset in SPELLINGS else None,
                "task_sub": item.label,
                "gen_text": item.text,
                "speaker": item.speaker,
                "lang": item.lang,
                "iter": outcome.iteration,
                "judge": task.signature.judge,
                "prompt_digest": task.signature.prompt,
                verdict_field(subset): verdict and verdict.value,
            }
