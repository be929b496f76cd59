"""Writing `NAME_gemini.jsonl` again without losing, or paying again for, what it holds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.judging import Judge, Question
from stepeval_ext.core.outcomes import Failure, Verdict
from stepeval_ext.io.console import notice, pluralize
from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.manifests import written_path
from stepeval_ext.io.rows import Row, normalize_name, read_json_rows, read_text
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import LABEL_FIELD, RATING_FIELD

Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Stamp:
    """What a verdict was given on. A row is not sent again while all of it matches."""

    judge: str
    endpoint_sha256: str
    """Two servers may give one name to different models. A hash, since the file gets shared."""
    audio_sha256: str
    prompt_sha256: str

    @classmethod
    def of_question(cls, judge: Judge, question: Question) -> "Stamp":
        return cls(
            judge=str(judge.identity),
            endpoint_sha256=digest_bytes(judge.identity.endpoint.encode()),
            audio_sha256=question.clips[0].sha256,
            prompt_sha256=digest_bytes(question.text.encode()),
        )

    @classmethod
    def of_row(cls, row: Row) -> "Stamp | None":
        parts = [row.text(field.name) or "" for field in fields(cls)]
        return cls(*parts) if all(parts) else None


_OUR_FIELDS = {LABEL_FIELD, RATING_FIELD, "answered_by", "fault", *(f.name for f in fields(Stamp))}


def default_output(manifest: Path) -> Path:
    return manifest.parent / f"{manifest.stem}_gemini.jsonl"


class JudgedOutput:
    """The rows that the output file has now, and the writing of new ones."""

    def __init__(self, path: Path, manifest: Path, field: str, mix_judges: bool) -> None:
        self.path = path
        self._field = field
        self._replaced_file = path.with_name(f"{path.name}.replaced")
        self._replaced_rows = {Stamp.of_row(row): row for row in _rows_if_any(self._replaced_file)}
        self._stamped: dict[Stamp, Row] = {}
        self._upstream: defaultdict[tuple[str | None, ...], list[Row]] = defaultdict(list)
        for row in _rows_if_any(path):
            if not (row.text(LABEL_FIELD) or row.text(RATING_FIELD)):
                if row.text("error") or path.samefile(manifest) or mix_judges:
                    continue
                raise row.error(
                    "this is not a judged row, so the file is not overwritten. "
                    "Give another --output."
                )
            if stamp := Stamp.of_row(row):
                self._stamped[stamp] = row
            elif mix_judges:
                self._upstream[_identity(row)].append(row)
            else:
                raise row.error(
                    "this verdict records no judge, as those of the benchmark's own script do, "
                    "so it is not overwritten. Give --output FILE for a fresh file, or "
                    "--mix-judges to keep such verdicts and judge only the rows that have none."
                )

    def take_upstream_row(self, row: Row) -> Fields | None:
        """Return the row that the benchmark's script wrote for this one. It is kept unchanged."""
        rows = self._upstream.get(_identity(row))
        return rows.pop(0).fields if rows else None

    def earlier_verdict(self, stamp: Stamp) -> Verdict | None:
        row = self._stamped.get(stamp) or self._replaced_rows.get(stamp)
        value = row and row.text(self._field)
        return Verdict(value, value, row.text("answered_by") or "") if row and value else None

    def judged(self, row: Row, verdict: Verdict, stamp: Stamp) -> Fields:
        result = {self._field: verdict.value, "answered_by": verdict.model}
        return {**_own_fields(row), **result, **asdict(stamp)}

    def failed(self, row: Row, failure: Failure) -> Fields:
        return {**_own_fields(row), "error": str(failure), "fault": failure.fault}

    def write(self, rows: Sequence[Fields]) -> None:
        kept = {Stamp.of_row(Row(self.path, 0, row)) for row in rows}
        known = kept | self._replaced_rows.keys()
        if outdated := [row.fields for stamp, row in self._stamped.items() if stamp not in known]:
            before = self._replaced_file.read_bytes() if self._replaced_rows else b""
            write_atomically(self._replaced_file, before + _jsonl(outdated))
            notice(
                f"moved {pluralize(len(outdated), 'verdict')} of another judge, clip or prompt "
                f"to {self._replaced_file}"
            )
        unmatched = [row.fields for group in self._upstream.values() for row in group]
        write_atomically(self.path, _jsonl([*rows, *unmatched]))


def _rows_if_any(path: Path) -> list[Row]:
    return read_json_rows(path) if path.exists() and read_text(path).strip() else []


def _identity(row: Row) -> tuple[str | None, ...]:
    return written_path(row), row.text("speaker"), row.text("task_sub"), row.text("gen_text")


def _own_fields(row: Row) -> dict[str, Any]:
    """Return the user's fields, without what an earlier judging added."""
    ours = _OUR_FIELDS | {"error"} if row.text("fault") else _OUR_FIELDS
    return {name: value for name, value in row.fields.items() if normalize_name(name) not in ours}


def _jsonl(rows: Iterable[Fields]) -> bytes:
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return text.encode(errors="backslashreplace")
