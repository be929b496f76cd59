"""Another judge's verdicts from a file, each matched to the clip that it was given on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.manifests import audio_path, iteration_of, plain_file_name
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    UNKNOWN_JUDGE,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import SPELLINGS
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.inquiry import Inquiry


@dataclass(frozen=True)
class EarlierVerdicts:
    judge: str
    verdicts: Mapping[str, str | Failure]
    """By the id of the case's item."""
    notes: Sequence[str]


def judges_in(rows: Sequence[Row], subset: str) -> set[str]:
    return {row.text("judge") or UNKNOWN_JUDGE for row in rows if row.text(verdict_field(subset))}


def match_verdicts(
    rows: Sequence[Row], clips: Sequence[tuple[Case, Clip]], inquiry: Inquiry
) -> EarlierVerdicts:
    file, field, judges = (
        rows[0].file,
        verdict_field(inquiry.subset),
        judges_in(rows, inquiry.subset),
    )
    if (named := subset_of(rows)) in SPELLINGS and named != inquiry.subset:
        raise InputError(f"{file} is for {named}, not {inquiry.subset}. Give another --against.")
    if not judges:
        raise InputError(f"{file}: no row has a '{field}'. Give --against a judged file.")
    index = _Index(rows)
    found = {case.item.id: index.row_for(case, clip, inquiry) for case, clip in clips}
    if not any(found.values()):
        raise InputError(
            f"{file} has a verdict on none of these clips: their paths or their audio differ. "
            "Give the verdicts on these very clips, or audit that file itself."
        )
    verdicts: dict[str, str | Failure] = {}
    for name, row in found.items():
        written = row and row.text(field)
        if value := written and inquiry.rubric.parse_written(written):
            verdicts[name] = inquiry.spelt(value)
        elif row is None:
            verdicts[name] = Failure("service", f"no row for this audio in {file}")
        else:
            verdicts[name] = Failure("service", f"no verdict in {file}", written or "")
    notes = []
    if index.matched_by_name:
        notes.append(
            f"The audio of {pluralize(index.matched_by_name, 'row')} of {file} is no longer at its "
            "path, so iteration and file name were matched. Be sure that the clips are the same."
        )
    if UNKNOWN_JUDGE in judges:
        notes.append(
            f"{file} names no judge, like the files of the benchmark's script. That script drops "
            "a row whose verdict is an unlisted label, and the shift holds only for rows it kept."
        )
    if inquiry.origin != "unread" and any(
        (row := found[case.item.id]) and _asked_otherwise(row, case, clip, inquiry)
        for case, clip in clips
    ):
        notes.append(f"{file} was judged with another prompt, so the shift includes the prompt's.")
    if len(judges) > 1:
        notes.append(f"{file} mixes the verdicts of several judges, so its shift bridges to none.")
    return EarlierVerdicts(" and ".join(sorted(judges)), verdicts, notes)


class _Index:
    """Finds a row by its path, else by its audio's hash, else by name if its file has moved."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.matched_by_name = 0
        self._rows: defaultdict[object, list[Row]] = defaultdict(list)
        for row in rows:
            path, sha256 = audio_path(row), row.text("audio_sha256")
            self._rows[path.resolve()].append(row)
            if sha256:
                self._rows[sha256].append(row)
            elif not path.is_file():
                self._rows[_name(row, path)].append(row)

    def row_for(self, case: Case, clip: Clip, inquiry: Inquiry) -> Row | None:
        name = _name(case.row, case.path)
        for key in (case.path.resolve(), clip.sha256, name):
            rows = [row for row in self._rows.get(key, ()) if _fits(row, case, clip, inquiry)]
            if not rows:
                continue
            if key == name and len(rows) > 1:
                raise rows[1].error(
                    f"this row and line {rows[0].line} could both be {case.path}, and neither's "
                    "file is there. Mend their paths."
                )
            self.matched_by_name += key == name
            return next((row for row in rows if row is case.row), rows[0])
        return None


def _name(row: Row, path: Path) -> tuple[object, ...]:
    return iteration_of(row), plain_file_name(path.name)


def _asked_otherwise(row: Row, case: Case, clip: Clip, inquiry: Inquiry) -> bool:
    """A record knows its prompt by one hash, and a judged JSONL by another."""
    ask = inquiry.rubric.request(case.item, clip)
    prompt = "".join(part for part in ask.question.parts if isinstance(part, str))
    ours = (None, inquiry.rubric.prompt_digest, digest_bytes(prompt.encode()))
    return (row.text("prompt_digest") or row.text("prompt_sha256")) not in ours


def _fits(row: Row, case: Case, clip: Clip, inquiry: Inquiry) -> bool:
    # A rating is of a clip and its text together.
    same_text = inquiry.reader or row.text("gen_text") in (None, case.item.text.strip())
    return bool(same_text) and row.text("audio_sha256") in (None, clip.sha256)
