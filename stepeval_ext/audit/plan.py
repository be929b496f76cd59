"""Lists every question of a task's audit, so that the whole cost is known before the first call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.audit.clips import AuditClip, AuditedTask
from stepeval_ext.audit.findings import CHECKS
from stepeval_ext.audit.inputs import read_saved
from stepeval_ext.audit.other_judge import judges_in, match_verdicts
from stepeval_ext.audit.questions import (
    asks_for_label,
    choice_request,
    first_request,
    in_other_order,
)
from stepeval_ext.audit.signal_probe import ALTERATIONS, SWAPPED, altered_copies
from stepeval_ext.audit.words_probe import shipped_clips
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Criterion, repeated, with_changed_requests
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.clip_reading import MISSING, read_clips
from stepeval_ext.engine.clip_state import RowClip, TaskClips
from stepeval_ext.io.audio import ClipChangedError, inspect_clip
from stepeval_ext.io.console import format_list, pluralize, progress
from stepeval_ext.io.rows import name_key
from stepeval_ext.suites.common.ordering import interleave

FIRST, AGAIN, OTHER, SHIPPED = "first verdict", "asked again", "other judge", "shipped clips"

Audio = Mapping[AuditClip, Clip | Failure]


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    checks: Sequence[str] | None
    """None for all that can run."""
    against_file: Path | None
    iterations: Sequence[int] | None
    limit: int | None
    asked_again: int
    """How many clips are asked again and altered."""


class AuditPart:
    """Clips that one judge is asked about for one purpose."""

    def __init__(
        self, audited: AuditedTask, audio: Audio, judge: Judge, criterion: Criterion | None = None
    ) -> None:
        criterion = replace(criterion or audited.criterion, metrics=(audited.metric,))
        # An audit reports a judge that gives one verdict, and its own clips should all get one.
        scorecard = replace(audited.task.scorecard, criteria=(criterion,), verdicts_vary=False)
        # A row may have two systems' clips at one iteration, so each row's clips are numbered.
        counts, self._row_clips = Counter[str](), {}
        for clip, sound in audio.items():
            self._row_clips[clip] = RowClip(clip.item, counts[clip.item.id], sound)
            counts[clip.item.id] += 1
        task = replace(audited.task, scorecard=scorecard)
        self.clips = TaskClips(task, list(self._row_clips.values()), judge)

    def outcomes(self, record: TaskRecord) -> dict[AuditClip, Outcome]:
        found = {(each.item_id, each.iteration): each for each in record.outcomes}
        return {clip: found[x.item.id, x.iteration] for clip, x in self._row_clips.items()}


class AuditPlan:
    """`judges` are the one under audit, then any other to ask."""

    def __init__(
        self, audited: AuditedTask, judges: Sequence[Judge], options: AuditOptions
    ) -> None:
        self.judges, cache_dir = judges, audited.task.settings.cache_dir
        self.audio = _read_audio(audited, _select(audited, options.iterations, options.limit))
        if not (readable := _readable(self.audio)):
            raise InputError(f"{audited.source} names no readable audio. Check its paths.")
        example, sound = next(iter(readable.items()))
        self.request = request = choice_request(audited.criterion, example.item, sound)
        """None if values are compared, and not labels."""
        is_unread = request and not any(judge.view(request.question).text for judge in judges)
        if is_unread and audited.prompt == "benchmark":
            audited = replace(audited, prompt="unread")
        self.audited = audited
        self._shipped = shipped_clips(audited.criterion, example.item, sound)
        self._first_request = asked = first_request(audited.criterion, example.item, sound)

        has_two_clips = asked and len(asked.question.clips) == 2
        wanted = options.checks or [each for each in CHECKS if each != "order" or has_two_clips]
        file = options.against_file
        self.not_checked = {k: why for k, why in self._unavailable_checks(file) if k in wanted}
        self.checks = [check for check in wanted if check not in self.not_checked]
        self.from_file = None
        if "other" in self.checks and not judges[1:]:
            saved = read_saved(file, audited, cache_dir) if file else audited.saved
            self.from_file = match_verdicts(file or audited.source, saved, readable, audited)

    def parts(self, asked_again: int) -> dict[str, AuditPart]:
        """Return each part by its name. If the budget ends, the last are not asked."""
        audited, checks, (judge, *others) = self.audited, self.checks, self.judges
        last_iteration = [*self.audio][-1].iteration  # its score is the headline
        last = {c: sound for c, sound in self.audio.items() if c.iteration == last_iteration}
        again = _distinct(last, asked_again) if {"itself", "signal", "order"} & {*checks} else {}
        first = {
            clip: sound
            for clip, sound in self.audio.items()
            if "other" in checks
            or ("people" in checks and clip.votes)
            or ("itself" in checks and clip in last)
            or ("words" in checks and clip.text_label)
            or clip in again
        }
        shipped = {clip: inspect_clip(clip.path) for clip in self._shipped if "words" in checks}
        copies = _write_copies(again, audited.task.settings.cache_dir) if "signal" in checks else {}
        parts = {
            FIRST: AuditPart(audited, first, judge),
            SHIPPED: AuditPart(audited, shipped, judge),
            AGAIN: AuditPart(audited, again, judge, repeated(audited.criterion, 1)),
            **{name: AuditPart(audited, altered, judge) for name, altered in copies.items()},
        }
        if "order" in checks:
            swapped = with_changed_requests(audited.criterion, in_other_order)
            parts[SWAPPED] = AuditPart(audited, again, judge, swapped)
        if others and "other" in checks:
            parts[OTHER] = AuditPart(audited, _readable(self.audio), others[0])
        return {name: part for name, part in parts.items() if part.clips.clips}

    def _unavailable_checks(self, against_file: Path | None) -> Iterator[tuple[str, str]]:
        if not any(clip.votes for clip in self.audio):
            yield "people", self.audited.how_to_add_votes
        elif not self.request:
            yield (
                "people",
                "listeners answered a part of the question. Use `stepeval listen score`.",
            )
        # The input may hold verdicts itself, such as those of a judge that is no longer offered.
        earlier = judges_in(self.audited.saved) - {str(self.judges[0].identity)}
        if not (self.judges[1:] or against_file or earlier):
            yield "other", "no other judge is named. Give --against a judged file, or JUDGE:MODEL."
        if not (self._first_request and self._first_request.in_other_order):
            yield "order", "the question has no two clips that can change places."
        if self._shipped or any(clip.text_label for clip in self.audio):
            return
        if asks_for_label(self.request):
            yield "words", "no shipped clips match these labels. Add your own, with a 'text_label'."
        else:
            yield "words", "the question's choices are not emotions, styles or ratings of a sound."


def _select(
    audited: AuditedTask, iterations: Sequence[int] | None, limit: int | None
) -> list[AuditClip]:
    """Return `limit` clips of each iteration, spread over speakers and labels."""
    groups: defaultdict[Iteration, list[Item]] = defaultdict(list)
    for n, clip in enumerate(audited.clips):
        if iterations is None or clip.iteration in iterations:
            numbered = replace(clip.item, id=str(n), speaker=name_key(clip.item.speaker))
            groups[clip.iteration].append(numbered)
    if absent := [n for n in iterations or () if n not in groups]:
        raise InputError(f"{audited.source} has no iteration {absent[0]}. Fix --iters.")
    in_order = (groups[n] for n in sorted(groups, key=lambda n: n or 0))
    return [audited.clips[int(item.id)] for items in in_order for item in interleave(items)[:limit]]


def _read_audio(audited: AuditedTask, clips: Sequence[AuditClip]) -> Audio:
    settings = audited.task.settings
    missing = [clip.name for clip in clips if not clip.path.is_file()]
    if missing and not settings.allow_missing:
        raise InputError(
            f"{audited.source}: {len(missing):,} of {pluralize(len(clips), 'clip')} are missing: "
            f"{format_list(missing)}. Check their paths, or add --allow-missing to audit without "
            "them."
        )
    read = read_clips([c.path for c in clips if c.path.is_file()], settings.cache_dir, "Reading")
    audio = {clip: read.get(clip.path, MISSING) for clip in clips}
    for clip, sound in _readable(audio).items():
        if clip.sha256 not in ("", sound.sha256):
            source = "the listeners heard" if clip.votes else "the run had"
            audio[clip] = Failure("service", f"not the audio that {source}")
    return audio


def _readable(audio: Audio) -> dict[AuditClip, Clip]:
    return {clip: sound for clip, sound in audio.items() if isinstance(sound, Clip)}


def _distinct(audio: Audio, count: int) -> dict[AuditClip, Clip]:
    """Return the first `count` readable clips whose audio differs."""
    by_hash: dict[str, tuple[AuditClip, Clip]] = {}
    for clip, sound in _readable(audio).items():
        by_hash.setdefault(sound.sha256, (clip, sound))
    return dict([*by_hash.values()][:count])


def _write_copies(audio: Mapping[AuditClip, Clip], cache_dir: Path) -> Mapping[str, Audio]:
    """Store the altered copies of each clip, and return them by alteration."""
    copies: dict[str, dict[AuditClip, Clip | Failure]] = {name: {} for name in ALTERATIONS}
    with progress("Altering", len(audio)) as advance:
        for clip, sound in audio.items():
            try:
                for name, data, suffix in altered_copies(sound):
                    copies[name][clip] = inspect_clip(add_clip(cache_dir, data, suffix))
            except ClipChangedError as error:
                raise IncompleteError(f"{error}. Run the same command again.") from error
            advance("clips")
    return copies
