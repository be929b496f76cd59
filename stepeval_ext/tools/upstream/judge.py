"""Judging the rows of one manifest into a judged JSONL, as the benchmark's script does."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.engine.judging import Judging
from stepeval_ext.engine.ledger import Ledger
from stepeval_ext.engine.samples import MISSING, Sample, inspect_all
from stepeval_ext.io.console import format_list, pluralize, warn
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.manifests import audio_path, warn_of_shared_clips, written_path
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
from stepeval_ext.suites.step_audio_edit.scoring import VERDICT, LabelCriterion, benchmark_criterion
from stepeval_ext.tools.upstream.judged_output import Fields, JudgedOutput, Stamp


@dataclass(frozen=True)
class ManifestJob:
    manifest: Path
    subset: str | None
    output: Path
    prompt_file: Path | None
    mix_judges: bool


def judge_manifest(
    job: ManifestJob, judge: Judge, settings: Settings
) -> tuple[list[Outcome], Ledger]:
    """Write the output file, and give an outcome for each row of the manifest."""
    rows = read_rows(job.manifest, ("audio_path",))
    subset = _subset(job, rows)
    refuse_duplicates(rows)
    warn_of_shared_clips(rows)
    output = JudgedOutput(job.output, job.manifest, verdict_field(subset), job.mix_judges)
    require_writable(job.output.parent, "Give --output a place that you may write to.")
    written = [output.claim_upstream(row) for row in rows]
    waiting = [n for n, fields in enumerate(written) if fields is None]

    rubric = benchmark_criterion(subset, settings, job.prompt_file)
    if job.prompt_file:
        source.warn_if_changed(job.prompt_file, source.PROMPT_FILE)
    labels = [label.lower() for row in rows if (label := row.text("task_sub"))]
    if isinstance(rubric, LabelCriterion) and (unknown := rubric.not_offered(labels)):
        warn(f"the prompt does not offer {format_list(unknown)}. Give a --prompt_file that does.")
    card = rubric.scorecard()
    takes = _takes([rows[n] for n in waiting], subset, settings)
    hearings = {n: SampleState(take, card, judge) for n, take in zip(waiting, takes, strict=True)}
    stamps = {n: stamp for n, hearing in hearings.items() if (stamp := _stamp(hearing, judge))}
    for n, stamp in stamps.items():
        verdict = output.earlier_verdict(stamp)
        if verdict and rubric.parse_written(verdict.value) == verdict.value:
            hearings[n].verdicts[VERDICT] = verdict

    with closing(Store(settings.cache_dir)) as store:
        judging = Judging(store, settings)
        judging.hear([*hearings.values()])
    judging.ledger.require_good_input()

    outcomes, final = [], list[Fields]()
    for n, (row, fields) in enumerate(zip(rows, written, strict=True)):
        outcome = Outcome(clip_name(row), None) if fields else hearings[n].outcome()
        if outcome.failure:
            fields = output.failed(row, outcome.failure)
        outcomes.append(outcome)
        final.append(fields or output.judged(row, outcome.verdicts[VERDICT], stamps[n]))
    output.write(final)
    return outcomes, judging.ledger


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
        # Not echoed: with the task left out, what stands in its place is the key.
        raise InputError(f"That is not a task type. {suggest(subset, SPELLINGS)}")
    if in_rows in SPELLINGS and subset != in_rows:
        raise InputError(
            f"The rows of {job.manifest} are for {in_rows}, which is not the task type given. "
            f"Give --task_type {in_rows}."
        )
    return subset


def _takes(rows: Sequence[Row], subset: str, settings: Settings) -> list[Sample]:
    items = [
        Item(
            id=clip_name(row),
            text=tagged_text(row) if subset == PARALINGUISTIC else "",
            lang="",
            speaker="",
            label="",
        )
        for row in rows
    ]
    paths = [audio_path(row) for row in rows]
    missing = [row for row, path in zip(rows, paths, strict=True) if not path.is_file()]
    if missing and not settings.allow_missing:
        raise missing[0].error(
            f"{len(missing):,} of {pluralize(len(rows), 'clip')} are missing: "
            f"{format_list([written_path(row) for row in missing])}. Give paths relative to the working "
            "directory or to this file, or add --allow-missing to count those rows as wrong."
        )
    clips = inspect_all((path for path in paths if path.is_file()), "Reading")
    return [Sample(i, None, clips.get(p, MISSING)) for i, p in zip(items, paths, strict=True)]


def _stamp(hearing: SampleState, judge: Judge) -> Stamp | None:
    if not isinstance(hearing.take.clip, Clip):
        return None
    (ask,) = hearing.asks()
    prompt = "".join(part for part in ask.question.parts if isinstance(part, str))
    return Stamp(
        judge=str(judge.identity),
        endpoint_sha256=digest_bytes(judge.identity.endpoint.encode()),
        audio_sha256=hearing.take.clip.sha256,
        prompt_sha256=digest_bytes(prompt.encode()),
    )
