"""A judged JSONL file as a run, for the commands that take one. Entry points name these two."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.engine.clip_state import ClipState, TaskClips
from stepeval_ext.io.manifests import audio_path, written_path
from stepeval_ext.io.rows import Row, normalize_name
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.suites.step_audio_edit.judged_jsonl.record import (
    file_warnings,
    kept_percent,
    prompts_by_id,
    task_record,
)
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import read_judged, verdict_field
from stepeval_ext.suites.step_audio_edit.judged_jsonl.writing import JudgedOutput, VerdictKey
from stepeval_ext.suites.step_audio_edit.scoring import VERDICT


def read(path: Path) -> StoredRun:
    judged = read_judged(path)
    record = RunRecord(
        created=datetime.fromtimestamp(path.stat().st_mtime, timezone.utc),
        system=path.stem,
        system_arguments={},
        trial=False,
        stopped=None,
        spending=Spending(usd=None),
        tasks=(task_record(judged),),
    )
    return StoredRun(
        path,
        record,
        tuple(file_warnings(judged, path)),
        prompts_by_id(judged),
        judged_file=True,
        kept_percent=kept_percent(judged),
    )


def writer(run: StoredRun, clips: TaskClips) -> Callable[[Path, TaskRecord], None]:
    """Check that the file can be judged again. Return what writes it with the new verdicts."""
    if run.kept_percent:  # the new file would no longer show the loss
        raise InputError("It seems to have lost rows. Give the whole list to `stepeval judge`.")
    assert clips.judge
    keys = {}
    for each in (each for each in clips.clips if isinstance(each.clip, Clip)):
        (request,) = ClipState(each, clips.task.scorecard, clips.judge).judge_requests()
        key = VerdictKey.of_question(clips.judge, request.question)
        if run.prompts.get(each.item.id) not in (None, key.prompt_sha256):
            raise InputError(
                "It was judged with another prompt. Give the run's own --data_dir, or use "
                "`stepeval judge` with its --prompt_file and a new --output."
            )
        keys[each.item.id, each.iteration] = key

    def write(target: Path, record: TaskRecord) -> None:
        judged = read_judged(run.path)
        output = JudgedOutput(target, run.path, verdict_field(judged.subset), mix_judges=False)
        outcomes, rows = {(o.item_id, o.iteration): o for o in record.outcomes}, []
        for row, old in zip(judged.rows, run.record.tasks[0].outcomes, strict=True):
            if new := outcomes.get(place := (old.item_id, old.iteration)):
                rows.append(
                    output.failed_row(_with_whole_path(row), new.failure)
                    if new.failure
                    else output.judged_row(
                        _with_whole_path(row), new.verdicts[VERDICT], keys[place]
                    )
                )
        output.write(rows)

    return write


def _with_whole_path(row: Row) -> Row:
    """A path that is relative to the old file would name nothing beside the new one."""
    if (path := audio_path(row)) == Path(written_path(row)).absolute():
        return row
    names = [name for name in row.fields if normalize_name(name) == "audio_path"]
    return replace(row, fields={**row.fields, **dict.fromkeys(names, str(path))})
