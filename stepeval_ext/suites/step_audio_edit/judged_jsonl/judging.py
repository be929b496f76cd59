"""Judges the rows of a manifest into `NAME_gemini.jsonl`, as the benchmark's script does.

If that file exists, no verdict in it is lost or paid for twice.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_reading import read_manifest_clips
from stepeval_ext.engine.clip_state import RowClip, TaskClips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.manifests import warn_of_shared_clips
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.dataset import tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    clip_ids,
    clip_name,
    refuse_duplicates,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.judged_jsonl.writing import JudgedOutput, VerdictKey
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, SPELLINGS, subset_named
from stepeval_ext.suites.step_audio_edit.scoring import (
    VERDICT,
    LabelCriterion,
    benchmark_criterion,
    subset_scorecard,
)


def judge_manifest(
    manifest: Path,
    task_type: str | None,
    output_path: Path,
    prompt_file: Path | None,
    mix_judges: bool,
    judge: Judge,
    settings: Settings,
    evaluation: Evaluation,
) -> list[Outcome]:
    """Judge the manifest's rows, write the output file, and return an outcome for each row."""
    rows = read_rows(manifest, ("audio_path",))
    subset = _subset(rows, task_type, prompt_file)
    refuse_duplicates(rows)
    warn_of_shared_clips(rows)
    output = JudgedOutput(output_path, manifest, verdict_field(subset), mix_judges)
    require_writable(output_path.parent, "Give --output a place that you may write to.")
    from_upstream = [output.take_upstream_row(row) for row in rows]
    to_judge = [n for n, written in enumerate(from_upstream) if written is None]

    criterion = benchmark_criterion(subset, settings, prompt_file)
    if prompt_file:
        source.warn_if_changed(prompt_file, source.PROMPT_FILE)
    labels = [label.lower() for row in rows if (label := row.text("task_sub"))]
    if isinstance(criterion, LabelCriterion) and (unknown := criterion.not_offered(labels)):
        warn(f"the prompt does not offer {format_list(unknown)}. Give a --prompt_file that does.")

    clips, keys = _row_clips([rows[n] for n in to_judge], subset, settings), {}
    for position, (n, each) in enumerate(zip(to_judge, clips, strict=True)):
        if isinstance(each.clip, Clip):
            question = criterion.request(each.item, each.clip).question
            keys[n] = VerdictKey.of_question(judge, question)
            verdict = output.earlier_verdict(keys[n])
            if verdict and criterion.parse_saved(verdict.value) == verdict.value:
                clips[position] = replace(each, saved={VERDICT: verdict})
    task = Task.of_scorecard(manifest.name, settings, subset_scorecard(criterion))
    (record,) = evaluation.score(TaskClips(task, clips, judge))
    judged = dict(zip(to_judge, record.outcomes, strict=True))

    outcomes, judged_rows = [], []
    for n, (row, written) in enumerate(zip(rows, from_upstream, strict=True)):
        outcome = Outcome(clip_name(row), None) if written else judged[n]
        if outcome.failure:
            written = output.failed_row(row, outcome.failure)
        outcomes.append(outcome)
        judged_rows.append(written or output.judged_row(row, outcome.verdicts[VERDICT], keys[n]))
    output.write(judged_rows)
    return outcomes


def _subset(rows: Sequence[Row], task_type: str | None, prompt_file: Path | None) -> str:
    in_rows = subset_of(rows)
    subset = subset_named(task_type) if task_type else in_rows
    if subset is None:
        raise InputError(
            f"The rows of {rows[0].file} name no task. Give --task_type, one of "
            f"{', '.join(SPELLINGS)}."
        )
    # A prompt file of the user's own may have other sections.
    if subset not in SPELLINGS and prompt_file is None:
        # The value is not shown: if the user left out the task, it is their key.
        raise InputError(f"That is not a task type. {suggest(subset, SPELLINGS)}")
    if in_rows in SPELLINGS and subset != in_rows:
        raise InputError(
            f"The rows of {rows[0].file} are for {in_rows}, which is not the task type given. "
            f"Give --task_type {in_rows}."
        )
    return subset


def _row_clips(rows: Sequence[Row], subset: str, settings: Settings) -> list[RowClip]:
    texts = [tagged_text(row) if subset == PARALINGUISTIC else "" for row in rows]
    clips = read_manifest_clips(rows, settings.allow_missing, "count those rows as wrong")
    return [
        RowClip(Item(name, text, lang="", speaker="", label=""), None, clip)
        for name, text, clip in zip(clip_ids(rows), texts, clips, strict=True)
    ]
