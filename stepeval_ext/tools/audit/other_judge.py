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
from stepeval_ext.io.manifests import audio_path, iteration_of, normalize_file_name
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    UNKNOWN_JUDGE,
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import SPELLINGS
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample


@dataclass(frozen=True)
class VerdictsFromFile:
    judge: str
    verdicts: Mapping[str, str | Failure]
    """By the id of the sample's item."""
    notes: Sequence[str]


def judges_in(rows: Sequence[Row], subset: str) -> set[str]:
    return {row.text("judge") or UNKNOWN_JUDGE for row in rows if row.text(verdict_field(subset))}


def match_verdicts(
    rows: Sequence[Row], clips: Sequence[tuple[AuditSample, Clip]], prompt: AuditPrompt
) -> VerdictsFromFile:
    """Find the verdict on each clip among the rows of a judged file."""
    file, field, judges = (
        rows[0].file,
        verdict_field(prompt.subset),
        judges_in(rows, prompt.subset),
    )
    if (named := subset_of(rows)) in SPELLINGS and named != prompt.subset:
        raise InputError(f"{file} is for {named}, not {prompt.subset}. Give another --against.")
    if not judges:
        raise InputError(f"{file}: no row has a '{field}'. Give --against a judged file.")
    index = _RowIndex(rows)
    found = {sample.item.id: index.row_for(sample, clip, prompt) for sample, clip in clips}
    if not any(found.values()):
        raise InputError(
            f"{file} has a verdict on none of these clips: their paths or their audio differ. "
            "Give the verdicts on these very clips, or audit that file itself."
        )
    verdicts: dict[str, str | Failure] = {}
    for name, row in found.items():
        written = row and row.text(field)
        if value := written and prompt.criterion.parse_saved(written):
            verdicts[name] = prompt.normalize(value)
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
    if prompt.origin != "unread" and any(
        (row := found[sample.item.id]) and _has_other_prompt(row, sample, clip, prompt)
        for sample, clip in clips
    ):
        notes.append(f"{file} was judged with another prompt, so the shift includes the prompt's.")
    if len(judges) > 1:
        notes.append(
            f"{file} mixes the verdicts of several judges, so its shift holds for none of them."
        )
    return VerdictsFromFile(" and ".join(sorted(judges)), verdicts, notes)


class _RowIndex:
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

    def row_for(self, sample: AuditSample, clip: Clip, prompt: AuditPrompt) -> Row | None:
        name = _name(sample.row, sample.path)
        for key in (sample.path.resolve(), clip.sha256, name):
            rows = [row for row in self._rows.get(key, ()) if _fits(row, sample, clip, prompt)]
            if not rows:
                continue
            if key == name and len(rows) > 1:
                raise rows[1].error(
                    f"this row and line {rows[0].line} could both be {sample.path}, and neither's "
                    "file is there. Fix their paths."
                )
            self.matched_by_name += key == name
            return next((row for row in rows if row is sample.row), rows[0])
        return None


def _name(row: Row, path: Path) -> tuple[object, ...]:
    return iteration_of(row), normalize_file_name(path.name)


def _has_other_prompt(row: Row, sample: AuditSample, clip: Clip, prompt: AuditPrompt) -> bool:
    # A record and a judged JSONL hash the prompt in different ways.
    text = prompt.criterion.request(sample.item, clip).question.text
    ours = (None, prompt.criterion.prompt_digest, digest_bytes(text.encode()))
    return (row.text("prompt_digest") or row.text("prompt_sha256")) not in ours


def _fits(row: Row, sample: AuditSample, clip: Clip, prompt: AuditPrompt) -> bool:
    # A rating is of a clip and its text together.
    same_text = prompt.parser or row.text("gen_text") in (None, sample.item.text.strip())
    return bool(same_text) and row.text("audio_sha256") in (None, clip.sha256)
