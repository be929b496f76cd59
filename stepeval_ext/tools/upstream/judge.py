"""Judging the rows of one manifest into a judged JSONL, as the benchmark's script does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.clip_reading import read_manifest_clips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.manifests import warn_of_shared_clips
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.dataset import tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    clip_name,
    refuse_duplicates,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC, SPELLINGS, subset_named
from stepeval_ext.suites.step_audio_edit.scoring import (
    VERDICT,
    LabelCriterion,
    benchmark_criterion,
    subset_scorecard,
)
from stepeval_ext.tools.upstream.judged_output import Fields, JudgedOutput, Stamp


@dataclass(frozen=True)
class ManifestJob:
    manifest: Path
    subset: str | None
    output: Path
    prompt_file: Path | None
    mix_judges: bool


def judge_manifest(
    job: ManifestJob, judge: Judge, settings: Settings, evaluation: Evaluation
) -> list[Outcome]:
    """Judge the manifest's rows, write the output file, and return an outcome for each row."""
    rows = read_rows(job.manifest, ("audio_path",))
    subset = _subset(job, rows)
    refuse_duplicates(rows)
    warn_of_shared_clips(rows)
    output = JudgedOutput(job.output, job.manifest, verdict_field(subset), job.mix_judges)
    require_writable(job.output.parent, "Give --output a place that you may write to.")
    from_upstream = [output.take_upstream_row(row) for row in rows]
    to_judge = [n for n, fields in enumerate(from_upstream) if fields is None]

    criterion = benchmark_criterion(subset, settings, job.prompt_file)
    if job.prompt_file:
        source.warn_if_changed(job.prompt_file, source.PROMPT_FILE)
    labels = [label.lower() for row in rows if (label := row.text("task_sub"))]
    if isinstance(criterion, LabelCriterion) and (unknown := criterion.not_offered(labels)):
        warn(f"the prompt does not offer {format_list(unknown)}. Give a --prompt_file that does.")

    samples = _samples([rows[n] for n in to_judge], subset, settings)
    scorecard = subset_scorecard(criterion)
    states, stamps = dict[int, SampleState](), dict[int, Stamp]()
    for n, sample in zip(to_judge, samples, strict=True):
        states[n] = SampleState(sample, scorecard, judge)
        if isinstance(sample.clip, Clip):
            stamps[n] = Stamp.of_question(
                judge, criterion.request(sample.item, sample.clip).question
            )
            verdict = output.earlier_verdict(stamps[n])
            if verdict and criterion.parse_saved(verdict.value) == verdict.value:
                states[n].verdicts[VERDICT] = verdict
    evaluation.submit_states(list(states.values()))
    evaluation.wait()
    evaluation.raise_for_bad_input()

    outcomes, judged_rows = [], list[Fields]()
    for n, (row, fields) in enumerate(zip(rows, from_upstream, strict=True)):
        outcome = Outcome(clip_name(row), None) if fields else states[n].outcome()
        if outcome.failure:
            fields = output.failed(row, outcome.failure)
        outcomes.append(outcome)
        judged_rows.append(fields or output.judged(row, outcome.verdicts[VERDICT], stamps[n]))
    output.write(judged_rows)
    return outcomes


def _subset(job: ManifestJob, rows: Sequence[Row]) -> str:
    in_rows = subset_of(rows)
    subset = subset_named(job.subset) if job.subset else in_rows
    if subset is None:
        raise InputError(
            f"The rows of {job.manifest} name no task. Give --task_type, one of "
            f"{', '.join(SPELLINGS)}."
        )
    # A prompt file of the user's own may have other sections.
    if subset not in SPELLINGS and job.prompt_file is None:
        # The value is not shown: if the user left out the task, it is their key.
        raise InputError(f"That is not a task type. {suggest(subset, SPELLINGS)}")
    if in_rows in SPELLINGS and subset != in_rows:
        raise InputError(
            f"The rows of {job.manifest} are for {in_rows}, which is not the task type given. "
            f"Give --task_type {in_rows}."
        )
    return subset


def _samples(rows: Sequence[Row], subset: str, settings: Settings) -> list[Sample]:
    texts = [tagged_text(row) if subset == PARALINGUISTIC else "" for row in rows]
    clips = read_manifest_clips(rows, settings.allow_missing, "count those rows as wrong")
    return [
        Sample(Item(clip_name(row), text, lang="", speaker="", label=""), None, clip)
        for row, text, clip in zip(rows, texts, clips, strict=True)
    ]
