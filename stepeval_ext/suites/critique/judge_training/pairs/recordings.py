"""Reading a user's captioned recordings, and splitting them so that none is in two splits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import clip_bytes, decode
from stepeval_ext.io.console import progress
from stepeval_ext.io.manifests import written_path
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.suites.common.manifests import recording_reader
from stepeval_ext.suites.critique.dataset import read_caption
from stepeval_ext.suites.critique.expectations import words

SPLITS = ("train", "validation", "test")
_MIN_PEAK = 1e-3  # -60 dB
_MIN_SECONDS = 0.05


@dataclass(frozen=True)
class CaptionedClip:
    clip: Clip
    caption: str
    name: str
    """Its path, as the user wrote it."""
    samples_hash: str
    """A digest of its samples: the same under any name, and in any lossless format."""
    source: str | None
    """The recording that it was cut from, if the user gave one."""


def read_captioned_clips(path: Path, title: str) -> list[CaptionedClip]:
    """Return the manifest's clips, sorted so that the order of its rows does not matter."""
    rows = read_rows(path, ("audio_path", "caption"))
    captions = [read_caption(row, "caption") for row in rows]
    recording, sounds = recording_reader(), []
    with progress(title, len(rows)) as advance:
        for row, caption in zip(rows, captions, strict=True):
            clip = recording(row, "audio_path")
            samples_hash, source = _samples_hash(row, clip), row.text("source")
            sounds.append(CaptionedClip(clip, caption, written_path(row), samples_hash, source))
            advance("")
    return sorted(set(sounds), key=lambda s: (s.samples_hash, s.caption, s.name, s.source or ""))


def _samples_hash(row: Row, clip: Clip) -> str:
    samples = decode(clip_bytes(clip))[0].mean(axis=1)
    # The caption of a silent clip would name a sound that nobody can hear.
    if np.abs(samples).max() < _MIN_PEAK or clip.seconds < _MIN_SECONDS:
        raise row.error(f"{written_path(row)} is silent, or too short to hear. Remove the row.")
    return digest_bytes(np.round(samples * 32768).astype("<i4").tobytes())


def choose_events(
    clip: CaptionedClip, events: Sequence[CaptionedClip], start: int = 0, next_start: int = 0
) -> tuple[CaptionedClip, CaptionedClip] | None:
    """Return an event to mix into the clip and another to replace it, or None if none fit it.

    The two searches begin at the indices `start` and `next_start`, and wrap around.
    """
    tried = set()
    for first in _absent_events(clip, events, start):
        if first.caption in tried:
            continue  # otherwise a large file with only one caption takes hours to reject
        tried.add(first.caption)
        for second in _absent_events(clip, events, next_start):
            if not _contains(first, second) and not _contains(second, first):
                return first, second
    return None


def _absent_events(
    clip: CaptionedClip, events: Sequence[CaptionedClip], start: int
) -> Iterator[CaptionedClip]:
    """Yield the events that are not in the clip. Others would still be heard after removal."""
    from_start = (events[(start + step) % len(events)] for step in range(len(events)))
    return (event for event in from_start if not _contains(clip, event))


def _contains(whole: CaptionedClip, part: CaptionedClip) -> bool:
    same_audio = whole.samples_hash == part.samples_hash
    return same_audio or _padded_words(part.caption) in _padded_words(whole.caption)


@cache
def _padded_words(caption: str) -> str:
    return f" {' '.join(words(caption))} "


@dataclass
class SplitPool:
    clips: list[CaptionedClip] = field(default_factory=list)
    events: list[CaptionedClip] = field(default_factory=list)

    def extend(self, other: "SplitPool") -> None:
        self.clips += other.clips
        self.events += other.events

    @property
    def event_captions(self) -> set[tuple[str, ...]]:
        return {tuple(words(event.caption)) for event in self.events}


def held_out_size(number: int) -> int:
    """Return a tenth of `number`, rounded, and at least 1."""
    return max(1, (number + 5) // 10)


def split_recordings(
    clips: Sequence[CaptionedClip], events: Sequence[CaptionedClip], seed: int
) -> dict[str, SplitPool]:
    """Give validation and test a tenth of the clips and events each, and train the rest."""
    groups = _group_related(clips, events, seed)
    clip_quota = held_out_size(sum(bool(group.clips) for group in groups))
    event_quota = held_out_size(sum(bool(group.events) for group in groups))
    pools = {name: SplitPool() for name in SPLITS}
    for name in SPLITS[1:]:
        pool, rest = pools[name], []
        clip_groups = event_groups = 0
        for group in groups:
            needs_clips, needs_events = clip_groups < clip_quota, event_groups < event_quota
            if (group.clips and needs_clips) or (group.events and needs_events):
                pool.extend(group)
                clip_groups += bool(group.clips)
                event_groups += bool(group.events)
            else:
                rest.append(group)
        groups = _add_events(pool, rest)
    for group in groups:
        pools["train"].extend(group)
    return pools


def _add_events(pool: SplitPool, groups: Sequence[SplitPool]) -> list[SplitPool]:
    """Add groups to a split until it allows a replacement. Returns the unused groups."""
    rest: list[SplitPool] = []
    for number, group in enumerate(groups):
        if any(choose_events(clip, pool.events) for clip in pool.clips):
            return [*rest, *groups[number:]]
        if group.event_captions - pool.event_captions:
            pool.extend(group)
        else:
            rest.append(group)
    return rest


def _group_related(
    clips: Sequence[CaptionedClip], events: Sequence[CaptionedClip], seed: int
) -> list[SplitPool]:
    """Group the recordings that share their samples or their source, in a seeded order."""
    related = DisjointSet(sound.samples_hash for sound in (*clips, *events))
    first_by_source: dict[str, str] = {}
    for sound in (*clips, *events):
        if sound.source:
            first = first_by_source.setdefault(sound.source.casefold(), sound.samples_hash)
            related.merge(sound.samples_hash, first)
    groups: defaultdict[str, SplitPool] = defaultdict(SplitPool)
    for sound in clips:
        groups[related[sound.samples_hash]].clips.append(sound)
    for sound in events:
        groups[related[sound.samples_hash]].events.append(sound)
    return [groups[key] for key in sorted(groups, key=lambda key: digest([seed, key]))]
