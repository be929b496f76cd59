"""Matches another judge's saved verdicts to their clips."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.audit.clips import AuditClip, AuditedTask, Judgement, SavedVerdict
from stepeval_ext.audit.questions import as_verdict, by_value, choice_request, value_of
from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.manifests import normalize_file_name


@dataclass(frozen=True)
class VerdictsFromFile:
    judge: str
    results: Mapping[AuditClip, Judgement | Failure]
    notes: Sequence[str]


def judges_in(saved: Sequence[SavedVerdict]) -> set[str]:
    return {each.judge for each in saved if each.judge}


def match_verdicts(
    file: Path, saved: Sequence[SavedVerdict], audio: Mapping[AuditClip, Clip], audited: AuditedTask
) -> VerdictsFromFile:
    """Find the verdict on each clip among those of a file."""
    if not (judges := judges_in(saved)):
        raise InputError(f"{file} has no verdict. Give --against a judged file.")
    found, matched_by_name = _find_rows(file, saved, audio, audited)
    if not found:
        raise InputError(
            f"{file} has a verdict on none of these clips: their paths or their audio differ. "
            "Give the verdicts on exactly these clips, or audit that file itself."
        )
    results: dict[AuditClip, Judgement | Failure] = {}
    for clip in audio:
        if row := found.get(clip):
            judgement = _judgement(row, clip.item, audio[clip], audited)
            results[clip] = judgement or Failure("service", f"no verdict in {file}", row.unreadable)
        else:
            results[clip] = Failure("service", f"no row for this audio in {file}")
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
    if any(_has_other_prompt(row, clip.item, audio[clip], audited) for clip, row in found.items()):
        notes.append(f"{file} was judged with another prompt, so the shift includes the prompt's.")
    if len(judges) > 1:
        notes.append(
            f"{file} mixes the verdicts of several judges, so its shift holds for none of them."
        )
    return VerdictsFromFile(" and ".join(sorted(judges)), results, notes)


def _find_rows(
    file: Path, saved: Sequence[SavedVerdict], audio: Mapping[AuditClip, Clip], audited: AuditedTask
) -> tuple[dict[AuditClip, SavedVerdict], int]:
    """Return each clip's row, and how many were matched only by file name.

    A row is found by its path, else by its audio's hash, else by name if its file has moved.
    """
    index: defaultdict[object, list[SavedVerdict]] = defaultdict(list)
    for row in saved:
        index[row.path.resolve()].append(row)
        if row.sha256:
            index[row.sha256].append(row)
        elif not row.path.is_file():
            index[_file_name(row)].append(row)
    found, matched_by_name = {}, 0
    for clip, sound in audio.items():
        name = _file_name(clip)
        for key in (clip.path.resolve(), sound.sha256, name):
            if matches := [row for row in index[key] if _is_about(row, clip.item, sound, audited)]:
                if key == name and len(matches) > 1:
                    raise InputError(
                        f"{file}: {matches[0].name} and {matches[1].name} could both be "
                        f"{clip.path}, and neither's file is there. Fix their paths."
                    )
                matched_by_name += key == name
                found[clip] = next((row for row in matches if row.name == clip.name), matches[0])
                break
    return found, matched_by_name


def _file_name(clip: AuditClip | SavedVerdict) -> tuple[object, ...]:
    return clip.iteration, normalize_file_name(clip.path.name)


def _is_about(row: SavedVerdict, item: Item, clip: Clip, audited: AuditedTask) -> bool:
    """Return whether the row has this audio and this question, which may quote the row's text."""
    if row.sha256 not in (None, clip.sha256):
        return False
    if row.item is None or row.item.content() == item.content():
        return True
    if audited.criterion.missing_input(row.item):
        return False
    ours, theirs = (
        choice_request(audited.criterion, replace(each, text=each.text.strip()), clip)
        for each in (item, row.item)
    )
    return bool(ours and theirs and ours.question.parts == theirs.question.parts)


def _judgement(row: SavedVerdict, item: Item, clip: Clip, audited: AuditedTask) -> Judgement | None:
    value = row.value if row.item and row.item.content() == item.content() else None
    if not (request := choice_request(audited.criterion, item, clip)):
        return None if value is None else by_value(value, audited.metric)
    if request.name not in row.verdicts:
        return None
    label = as_verdict(request, row.verdicts[request.name])
    return Judgement(label, value_of(audited, item, clip, label) if value is None else value)


def _has_other_prompt(row: SavedVerdict, item: Item, clip: Clip, audited: AuditedTask) -> bool:
    if audited.prompt == "unread" or row.prompt in (None, audited.task.scorecard.prompt_digest):
        return False
    request = choice_request(audited.criterion, item, clip)
    return not request or row.prompt != digest_bytes(request.question.text.encode())
