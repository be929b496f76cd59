"""The rows of an audit, from a manifest, a judged JSONL file, a run record or a listening test."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.audit.samples import LABEL_COLUMNS
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.signature import UNKNOWN, Signature
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.moved_audio import AudioFinder, find_moved_audio
from stepeval_ext.io.platforms import LISTENER_COLUMNS, read_answer_rows
from stepeval_ext.io.records import read_record
from stepeval_ext.io.rows import Row, normalize_name
from stepeval_ext.listening.key import KEY_FILE, read_key
from stepeval_ext.listening.rated import is_test, rated_clips
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import verdict_field
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, SPELLINGS, subset_named
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE, VERDICT

# Our name for a field, then other names that a corpus may use.
_FIELD_NAMES = {
    "audio_path": ("audio_path", "file", "file_name", "filename", "path", "audio"),
    "gen_text": ("gen_text", "text", "transcript", "transcription"),
    "speaker": ("speaker", "speaker_id"),
    "listener": LISTENER_COLUMNS,
}


def read_audit_rows(
    path: Path, subset: str | None, cache_dir: Path, answers: Sequence[Path] = ()
) -> list[Row]:
    """Return the rows of a file, or of one task of a run or a test, under the benchmark's names."""
    if is_test(path):
        return _test_rows(path, subset, cache_dir, answers)
    rows = read_answer_rows(path, _FIELD_NAMES["audio_path"], (*LABEL_COLUMNS, "rating"))
    if "tasks" not in rows[0].fields:
        return [_renamed(row) for row in rows]
    tasks = {t.name: t for t in find_moved_audio(read_record(path), path, cache_dir).tasks}
    with_clips = [name for name, task in tasks.items() if any(o.clip for o in task.outcomes)]
    headlines = {name: task.headline for name, task in tasks.items()}
    task = tasks[_choose_task(path, "a run", headlines, with_clips, subset)]
    if absent := sum(not outcome.clip for outcome in task.outcomes):
        warn(
            f"{path} lacks {pluralize(absent, 'clip')} that its system failed to make. Scores and "
            "shifts here are of the other clips, and so are not the run's own."
        )
    items, made = {item.id: item for item in task.items}, (o for o in task.outcomes if o.clip)
    return [
        Row(path, n, _fields(task.signature, task.headline, items[outcome.item_id], outcome))
        for n, outcome in enumerate(made, start=1)
    ]


def _test_rows(
    folder: Path, subset: str | None, cache_dir: Path, answers: Sequence[Path]
) -> list[Row]:
    """Return a row for each answer, as a manifest with several listeners has."""
    key, path = read_key(folder), folder / KEY_FILE
    if key.kind != "label":
        raise InputError(
            f"{folder} is a test of the kind {key.kind}, whose listeners did not answer the "
            "judge's question. Give one made with --kind label."
        )
    clips, finder = rated_clips(folder, key, answers), AudioFinder(path, cache_dir)
    metrics = {task.name: [task.metric.name] for task in key.tasks}
    name = _choose_task(folder, "a test", metrics, {clip.task.name for clip in clips}, subset)
    rows = []
    for n, clip in enumerate((each for each in clips if each.task.name == name), start=1):
        fields = _fields(clip.signature, metrics[name], clip.item, finder.outcome(clip.outcome))
        # Two runs' clips are pooled. They may be the same file, or of different iterations.
        fields |= {"id": f"{clip.item.id} {n}", "iter": None}
        for listener, answer in clip.answers.items():
            rows.append(Row(path, n, fields | {"listener": listener, "label": answer}))
    return rows


def _choose_task(
    path: Path,
    what: str,
    metrics: Mapping[str, Sequence[str]],
    with_clips: Collection[str],
    subset: str | None,
) -> str:
    """Return the name of the task to audit, given each task's headline metrics."""
    asked = {ACCURACY.name, PARALINGUISTIC_SCORE.name}
    possible = [name for name, own in metrics.items() if asked.intersection(own)]
    if metrics and not possible:
        raise InputError(
            f"{path} is {what} of {', '.join(metrics)}, and an audit asks only about emotion, "
            f"style or paralinguistic tags. Give {what} of one of those tasks, or a manifest of "
            "clips."
        )
    names = [name for name in possible if name in with_clips]
    chosen = [name for name in names if len(names) == 1 or subset_named(name) == subset]
    if len(chosen) != 1:
        raise InputError(
            f"{path} has clips of {', '.join(names) or 'no task'}. "
            "Name one subset after the file, as in: stepeval audit RUN emotion"
        )
    return chosen[0]


def _renamed(row: Row) -> Row:
    fields = {normalize_name(name): value for name, value in row.fields.items()}
    for own, names in _FIELD_NAMES.items():
        if given := next((name for name in names if name in fields), None):
            fields[own] = fields[given]
    return replace(row, fields=fields)


def _fields(
    signature: Signature, metrics: Sequence[str], item: Item, outcome: Outcome
) -> dict[str, object]:
    assert outcome.clip
    rated = PARALINGUISTIC_SCORE.name in metrics
    subset = PARALINGUISTIC if rated else subset_named(signature.task)
    verdict = outcome.verdicts.get(VERDICT)
    return {
        "id": item.id,
        "audio_path": str(outcome.clip.path),
        "audio_sha256": outcome.clip.sha256,
        "task": subset if subset in SPELLINGS else None,
        "task_sub": item.label,
        "gen_text": item.text,
        "speaker": item.speaker,
        "lang": item.lang,
        "iter": outcome.iteration,
        "judge": signature.judge,
        "prompt_digest": None if signature.prompt == UNKNOWN else signature.prompt,
        verdict_field(subset): verdict and verdict.value,
    }
