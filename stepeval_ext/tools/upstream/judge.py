"""Judges the rows of a manifest into `NAME_gemini.jsonl`, as the benchmark's script does.

If that file exists, no verdict in it is lost or paid for twice.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import Judge, Question
from stepeval_ext.core.outcomes import Failure, Outcome, Verdict
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.clip_reading import read_manifest_clips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.io.console import format_list, notice, pluralize, warn
from stepeval_ext.io.files import encode_jsonl, require_writable, write_atomically
from stepeval_ext.io.manifests import warn_of_shared_clips, written_path
from stepeval_ext.io.rows import Row, normalize_name, read_json_rows, read_rows, read_text
from stepeval_ext.suites.step_audio_edit import source
from stepeval_ext.suites.step_audio_edit.dataset import tagged_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    LABEL_FIELD,
    RATING_FIELD,
    REPLY_FIELD,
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

Fields = Mapping[str, Any]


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

    samples = _samples([rows[n] for n in to_judge], subset, settings)
    scorecard, states, keys = subset_scorecard(criterion), {}, {}
    for n, sample in zip(to_judge, samples, strict=True):
        states[n] = SampleState(sample, scorecard, judge)
        if isinstance(sample.clip, Clip):
            question = criterion.request(sample.item, sample.clip).question
            keys[n] = VerdictKey.of_question(judge, question)
            verdict = output.earlier_verdict(keys[n])
            if verdict and criterion.parse_saved(verdict.value) == verdict.value:
                states[n].saved[VERDICT] = verdict
    evaluation.submit_states(list(states.values()))
    evaluation.wait()
    evaluation.raise_for_bad_input()

    outcomes, judged_rows = [], []
    for n, (row, written) in enumerate(zip(rows, from_upstream, strict=True)):
        outcome = Outcome(clip_name(row), None) if written else states[n].outcome()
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


def _samples(rows: Sequence[Row], subset: str, settings: Settings) -> list[Sample]:
    texts = [tagged_text(row) if subset == PARALINGUISTIC else "" for row in rows]
    clips = read_manifest_clips(rows, settings.allow_missing, "count those rows as wrong")
    return [
        Sample(Item(clip_name(row), text, lang="", speaker="", label=""), None, clip)
        for row, text, clip in zip(rows, texts, clips, strict=True)
    ]


@dataclass(frozen=True)
class VerdictKey:
    """The judge, clip and prompt of a verdict. A row is not sent again while they match."""

    judge: str
    endpoint_sha256: str
    """Two servers may give one name to different models. A hash, since the file gets shared."""
    audio_sha256: str
    prompt_sha256: str

    @classmethod
    def of_question(cls, judge: Judge, question: Question) -> "VerdictKey":
        return cls(
            judge=str(judge.identity),
            endpoint_sha256=digest_bytes(judge.identity.endpoint.encode()),
            audio_sha256=question.clips[0].sha256,
            prompt_sha256=digest_bytes(question.text.encode()),
        )

    @classmethod
    def of_row(cls, row: Row) -> "VerdictKey | None":
        parts = [row.text(name) or "" for name in _KEY_FIELDS]
        return cls(*parts) if all(parts) else None


_KEY_FIELDS = [field.name for field in fields(VerdictKey)]
_ADDED_FIELDS = {LABEL_FIELD, RATING_FIELD, REPLY_FIELD, "answered_by", "fault", *_KEY_FIELDS}


class JudgedOutput:
    """The rows that the output file has now, and the writing of new ones."""

    def __init__(self, path: Path, manifest: Path, field: str, mix_judges: bool) -> None:
        self.path = path
        self._field = field
        self._replaced_file = path.with_name(f"{path.name}.replaced")
        self._replaced = {VerdictKey.of_row(row): row for row in _rows_if_any(self._replaced_file)}
        self._keyed_rows: dict[VerdictKey, Row] = {}
        self._upstream: defaultdict[tuple[str | None, ...], list[Row]] = defaultdict(list)
        for row in _rows_if_any(path):
            if not (row.text(LABEL_FIELD) or row.text(RATING_FIELD)):
                if row.text("error") or path.samefile(manifest) or mix_judges:
                    continue
                raise row.error(
                    "this is not a judged row, so the file is not overwritten. "
                    "Give another --output."
                )
            if key := VerdictKey.of_row(row):
                self._keyed_rows[key] = row
            elif mix_judges:
                self._upstream[_upstream_key(row)].append(row)
            else:
                raise row.error(
                    "this verdict records no judge, as those of the benchmark's own script do, "
                    "so it is not overwritten. Give --output FILE for a fresh file, or "
                    "--mix-judges to keep such verdicts and judge only the rows that have none."
                )

    def take_upstream_row(self, row: Row) -> Fields | None:
        """Return the row that the benchmark's script wrote for this one. It is kept unchanged."""
        rows = self._upstream.get(_upstream_key(row))
        return rows.pop(0).fields if rows else None

    def earlier_verdict(self, key: VerdictKey) -> Verdict | None:
        row = self._keyed_rows.get(key) or self._replaced.get(key)
        if not (row and (value := row.text(self._field))):
            return None
        return Verdict(value, row.verbatim(REPLY_FIELD) or "", row.text("answered_by") or "")

    def judged_row(self, row: Row, verdict: Verdict, key: VerdictKey) -> Fields:
        result = {self._field: verdict.value, "answered_by": verdict.model}
        reply = {REPLY_FIELD: verdict.reply} if verdict.reply else {}  # an older row has none
        return {**_user_fields(row), **result, **reply, **asdict(key)}

    def failed_row(self, row: Row, failure: Failure) -> Fields:
        return {**_user_fields(row), "error": str(failure), "fault": failure.fault}

    def write(self, rows: Sequence[Fields]) -> None:
        kept = {VerdictKey.of_row(Row(self.path, 0, row)) for row in rows}
        known = kept | self._replaced.keys()
        if outdated := [row.fields for key, row in self._keyed_rows.items() if key not in known]:
            before = self._replaced_file.read_bytes() if self._replaced else b""
            write_atomically(self._replaced_file, before + encode_jsonl(outdated))
            notice(
                f"moved {pluralize(len(outdated), 'verdict')} of another judge, clip or prompt "
                f"to {self._replaced_file}"
            )
        unmatched = [row.fields for group in self._upstream.values() for row in group]
        write_atomically(self.path, encode_jsonl([*rows, *unmatched]))


def _rows_if_any(path: Path) -> list[Row]:
    return read_json_rows(path) if path.exists() and read_text(path).strip() else []


def _upstream_key(row: Row) -> tuple[str | None, ...]:
    return written_path(row), row.text("speaker"), row.text("task_sub"), row.text("gen_text")


def _user_fields(row: Row) -> dict[str, Any]:
    """Return the user's fields, without what an earlier judging added."""
    added = _ADDED_FIELDS | {"error"} if row.text("fault") else _ADDED_FIELDS
    return {name: value for name, value in row.fields.items() if normalize_name(name) not in added}
