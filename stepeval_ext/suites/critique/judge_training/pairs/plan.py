"""Choosing the sounds of each pair, and writing its captions in English or Chinese."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize
from stepeval_ext.suites.critique.expectations import EDIT_TYPES, EditType, Expectation
from stepeval_ext.suites.critique.judge_training.pairs.recordings import (
    CaptionedClip,
    SplitPool,
    choose_events,
    held_out_size,
    split_recordings,
)
from stepeval_ext.suites.critique.prompts import language_of

_EVENT_LEVELS_DB = (-3.0, 6.0)
"""The range of an event's level, relative to the background's."""


@dataclass(frozen=True)
class EditPair:
    id: str
    edit_type: EditType
    background: CaptionedClip
    removed: CaptionedClip | None
    added: CaptionedClip | None
    level_db: float
    position: float
    """From 0 to 1: how late in the background the event comes."""

    @property
    def files(self) -> tuple[str, str]:
        return f"original/{self.id}.wav", f"edited/{self.id}.wav"

    def row(self) -> dict[str, str]:
        """Return the manifest row. It has an `audio_path`, so system=files can read it too."""
        kept = self.background.caption
        old, new = (event.caption if event else None for event in (self.removed, self.added))
        instruction = edit_instruction(old, new)
        sources = {"background": self.background, "removed": self.removed, "added": self.added}
        return {
            "id": self.id,
            "original_audio": self.files[0],
            "audio_path": self.files[1],
            "edit_type": self.edit_type,
            "instruction": instruction,
            "original_caption": mixture_caption(kept, old),
            "target_caption": mixture_caption(kept, new, replacing=old is not None),
            "expected_difference": instruction,
            "expected_commonality": kept,
            "source": self.background.source or self.background.name,  # `calibrate` groups by it
            **{f"{role}_source": sound.name for role, sound in sources.items() if sound},
        }


def plan_pairs(
    clips: Sequence[CaptionedClip], events: Sequence[CaptionedClip], count: int, seed: int
) -> dict[str, list[EditPair]]:
    """Return the pairs of each split, `count` in total. The same seed gives the same pairs."""
    held_out = held_out_size(count)
    counts = {"train": count - 2 * held_out, "validation": held_out, "test": held_out}
    pools = split_recordings(clips, events, seed)
    return {split: list(_plan_split(split, pools[split], n, seed)) for split, n in counts.items()}


def _plan_split(split: str, pool: SplitPool, count: int, seed: int) -> Iterator[EditPair]:
    rng = random.Random(f"{seed} {split}")
    clips = [clip for clip in pool.clips if choose_events(clip, pool.events)]
    if not clips:
        raise InputError(
            f"The {split} split has {pluralize(len(pool.clips), 'clip')} and "
            f"{pluralize(len(pool.events), 'event')}, too few for a replacement. Each of the "
            "three splits needs its own clip and two events, whose captions differ and are not "
            "part of the clip's. Add recordings: at least 3 clips and 6 events are needed. Copies "
            "of one recording, and cuts of one source, count once."
        )
    rng.shuffle(clips)
    for number in range(count):
        # Cycle through the clips, and give each a different edit type in the next cycle.
        cycle, index = divmod(number, len(clips))
        clip, edit_type = clips[index], EDIT_TYPES[(index + cycle) % len(EDIT_TYPES)]
        starts = (rng.randrange(len(pool.events)) for _ in range(2))
        first, second = choose_events(clip, pool.events, *starts) or (None, None)
        events = {"add": (None, first), "delete": (first, None), "replace": (first, second)}
        removed, added = events[edit_type]
        level, position = rng.uniform(*_EVENT_LEVELS_DB), rng.random()
        yield EditPair(f"{split}-{number:06}", edit_type, clip, removed, added, level, position)


def _is_chinese(text: str) -> bool:
    return language_of(Expectation(text, "")) == "Chinese"


def edit_instruction(removed: str | None, added: str | None) -> str:
    old, new = _phrase(removed or ""), _phrase(added or "")
    if _is_chinese(old + new):
        return f"把{old}替换为{new}" if old and new else f"添加{new}" if new else f"删除{old}"
    return f"Replace {old} with {new}" if old and new else f"Add {new}" if new else f"Remove {old}"


def mixture_caption(background: str, event: str | None, replacing: bool = False) -> str:
    """Return the caption of a background with an event mixed in.

    A replacement uses another joining word, so that its two captions share only the background.
    """
    if event is None:
        return background
    joiners = ("，伴有", "，还有") if _is_chinese(background + event) else (", with ", ", and ")
    return f"{_unpunctuated(background)}{joiners[replacing]}{_phrase(event)}"


def _phrase(text: str) -> str:
    """Return the text as it is written inside a sentence. "TV static" keeps its capitals."""
    return re.sub(r"^[A-Z](?![A-Z])", lambda first: first[0].lower(), _unpunctuated(text))


def _unpunctuated(text: str) -> str:
    return text.rstrip(" .!;,。！；，")
