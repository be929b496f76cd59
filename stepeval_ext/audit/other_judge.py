"""Reads another judge's verdicts from a file, and matches each to its clip."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.audit.prompt import AuditPrompt
from stepeval_ext.audit.samples import AuditSample
from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.manifests import audio_path, iteration_of, normalize_file_name
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import (
    subset_of,
    verdict_field,
)
from stepeval_ext.suites.step_audio_edit.options import SPELLINGS


@dataclass(frozen=True)
class VerdictsFromFile:
    judge: str
    verdicts: Mapping[AuditSample, str | Failure]
    notes: Sequence[str]


def judges_in(rows: Sequence[Row], subset: str) -> set[str]:
    return {row.text("judge") or UNKNOWN for row in rows if row.text(verdict_field(subset))}


def match_verdicts(
    rows: Sequence[Row], clips: Mapping[AuditSample, Clip], prompt: AuditPrompt
) -> VerdictsFromFile:
    """Find the verdict on each clip among the rows of a judged file."""
    file, field = rows[0].file, verdict_field(prompt.subset)
    if (named := subset_of(rows)) in SPELLINGS and named != prompt.subset:
        raise InputError(f"{file} is for {named}, not {prompt.subset}. Give another --against.")
    if not (judges := judges_in(rows, prompt.subset)):
        raise InputError(f"{file}: no row has a '{field}'. Give --against a judged file.")
    found, matched_by_name = _find_rows(rows, clips, prompt)
    if not found:
        raise InputError(
            f"{file} has a verdict on none of these clips: their paths or their audio differ. "
            "Give the verdicts on exactly these clips, or audit that file itself."
        )
    verdicts: dict[AuditSample, str | Failure] = {}
    for sample in clips:
        row = found.get(sample)
        written = row and row.text(field)
        if value := written and prompt.criterion.parse_saved(written):
            verdicts[sample] = prompt.normalize(value)
        elif row is None:
            verdicts[sample] = Failure("service", f"no row for this audio in {file}")
        else:
            verdicts[sample] = Failure("service", f"no verdict in {file}", written or "")
    notes = []
    if matched_by_name:
        notes.append(
            f"The audio of {pluralize(matched_by_name, 'row')} of {file} is no longer at its "
            "path, so iteration and file name were matched. Be sure that the clips are the same."
        )
    if UNKNOWN in judges:
        notes.append(
            f"{file} names no judge, like the files of the benchmark's script. That script drops "
            "a row whose verdict is an unlisted label, and the shift holds only for rows it kept."
        )
    if any(_has_other_prompt(row, sample, clips[sample], prompt) for sample, row in found.items()):
        notes.append(f"{file} was judged with another prompt, so the shift includes the prompt's.")
    if len(judges) > 1:
        notes.append(
            f"{file} mixes the verdicts of several judges, so its shift holds for none of them."
        )
    return VerdictsFromFile(" and ".join(sorted(judges)), verdicts, notes)


def _find_rows(
    rows: Sequence[Row], clips: Mapping[AuditSample, Clip], prompt: AuditPrompt
) -> tuple[dict[AuditSample, Row], int]:
    """Return each clip's row, and how many were matched only by file name.

    A row is found by its path, else by its audio's hash, else by name if its file has moved.
    """
    index: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        path = audio_path(row)
        index[path.resolve()].append(row)
        if sha256 := row.text("audio_sha256"):
            index[sha256].append(row)
        elif not path.is_file():
            index[_name(row, path)].append(row)
    found, matched_by_name = {}, 0
    for sample, clip in clips.items():
        name = _name(sample.row, sample.path)
        for key in (sample.path.resolve(), clip.sha256, name):
            if matches := [row for row in index[key] if _is_same_clip(row, sample, clip, prompt)]:
                if key == name and len(matches) > 1:
                    raise matches[1].error(
                        f"this row and line {matches[0].line} could both be {sample.path}, and "
                        "neither's file is there. Fix their paths."
                    )
                matched_by_name += key == name
                found[sample] = next((row for row in matches if row is sample.row), matches[0])
                break
    return found, matched_by_name


def _name(row: Row, path: Path) -> tuple[object, ...]:
    return iteration_of(row), normalize_file_name(path.name)


def _has_other_prompt(row: Row, sample: AuditSample, clip: Clip, prompt: AuditPrompt) -> bool:
    if prompt.origin == "unread":
        return False
    # A record and a judged JSONL hash the prompt in different ways.
    text = prompt.criterion.request(sample.item, clip).question.text
    ours = (None, prompt.criterion.prompt_digest, digest_bytes(text.encode()))
    return (row.text("prompt_digest") or row.text("prompt_sha256")) not in ours


def _is_same_clip(row: Row, sample: AuditSample, clip: Clip, prompt: AuditPrompt) -> bool:
    # A rating is of a clip and its text together.
    same_text = not prompt.is_rating or row.text("gen_text") in (None, sample.item.text.strip())
    return same_text and row.text("audio_sha256") in (None, clip.sha256)
