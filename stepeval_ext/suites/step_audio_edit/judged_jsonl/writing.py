"""Writes a judged JSONL file, and keeps each verdict that the file had before."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.judging import Judge, Question
from stepeval_ext.core.outcomes import Failure, Verdict
from stepeval_ext.io.console import notice, pluralize
from stepeval_ext.io.files import encode_jsonl, write_atomically
from stepeval_ext.io.manifests import written_path
from stepeval_ext.io.rows import Row, normalize_name, read_json_rows, read_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    LABEL_FIELD,
    RATING_FIELD,
    REPLY_FIELD,
)

Fields = Mapping[str, Any]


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
        reply = {REPLY_FIELD: verdict.reply} if verdict.reply else {}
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
