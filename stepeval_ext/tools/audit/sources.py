"""The rows of a manifest, a judged JSONL or a run record, all under the benchmark's field names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.records import read_record
from stepeval_ext.io.rows import Row, plain_name, read_rows
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import verdict_field
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, SPELLINGS, subset_named
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE, VERDICT

# A field's own name, then what else a corpus may call it.
_NAMES = {
    "audio_path": ("audio_path", "file", "file_name", "filename", "path", "audio"),
    "gen_text": ("gen_text", "text", "transcript", "transcription"),
    "label": ("label", "emotion", "style"),
    "speaker": ("speaker", "speaker_id"),
}


def read_source(path: Path, subset: str | None) -> list[Row]:
    rows = read_rows(path, _NAMES["audio_path"])
    if "tasks" not in rows[0].fields:
        return [_renamed(row) for row in rows]
    every = read_record(path).tasks
    if every and not any(map(_can_be_audited, every)):
        raise InputError(
            f"{path} is a run of {', '.join(task.name for task in every)}, and an audit asks only "
            "about emotion, style or paralinguistic tags. Give a run of one of those tasks, or a "
            "manifest of clips."
        )
    tasks = [t for t in every if _can_be_audited(t) and any(o.clip for o in t.outcomes)]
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
    return [Row(path, n, fields) for n, fields in enumerate(_as_judged(chosen[0]), start=1)]


def _can_be_audited(task: TaskRecord) -> bool:
    return bool({ACCURACY.name, PARALINGUISTIC_SCORE.name}.intersection(task.headline))


def _renamed(row: Row) -> Row:
    fields = {plain_name(name): value for name, value in row.fields.items()}
    for own, names in _NAMES.items():
        if given := next((name for name in names if name in fields), None):
            fields[own] = fields[given]
    return replace(row, fields=fields)


def _as_judged(task: TaskRecord) -> Iterator[dict[str, object]]:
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
