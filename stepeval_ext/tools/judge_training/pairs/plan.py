"""Choosing the sounds of each pair."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize
from stepeval_ext.suites.critique.expectations import EDIT_TYPES, EditType
from stepeval_ext.tools.judge_training.pairs import wording
from stepeval_ext.tools.judge_training.pairs.partners import two_events
from stepeval_ext.tools.judge_training.pairs.sounds import Sound
from stepeval_ext.tools.judge_training.pairs.splits import Stock, deal, tenth

EVENT_LEVELS_DB = (-3.0, 6.0)
"""An event's level over its background's."""


@dataclass(frozen=True)
class Pair:
    id: str
    edit_type: EditType
    background: Sound
    removed: Sound | None
    added: Sound | None
    level_db: float
    position: float
    """From 0 to 1: how late in the background the event comes."""

    @property
    def files(self) -> tuple[str, str]:
        return f"original/{self.id}.wav", f"edited/{self.id}.wav"

    def row(self) -> dict[str, str]:
        """Both the task's row and, by its `audio_path`, a row for system=files."""
        kept = self.background.caption
        old, new = (event.caption if event else None for event in (self.removed, self.added))
        instruction = wording.instruction(old, new)
        sources = {"background": self.background, "removed": self.removed, "added": self.added}
        return {
            "id": self.id,
            "original_audio": self.files[0],
            "audio_path": self.files[1],
            "edit_type": self.edit_type,
            "instruction": instruction,
            "original_caption": wording.caption(kept, old),
            "target_caption": wording.caption(kept, new, replacing=old is not None),
            "expected_difference": instruction,
            "expected_commonality": kept,
            "source": self.background.source or self.background.name,  # `calibrate` holds out by it
            **{f"{role}_source": sound.name for role, sound in sources.items() if sound},
        }


def plan_pairs(
    clips: Sequence[Sound], events: Sequence[Sound], count: int, seed: int
) -> dict[str, list[Pair]]:
    held = tenth(count)
    return {
        split: list(_pairs(split, stock, count - 2 * held if split == "train" else held, seed))
        for split, stock in deal(clips, events, seed).items()
    }


def _pairs(split: str, stock: Stock, count: int, seed: int) -> Iterator[Pair]:
    chance = random.Random(f"{seed} {split}")
    clips = [clip for clip in stock.clips if two_events(clip, stock.events)]
    if not clips:
        raise InputError(
            f"The {split} split has {pluralize(len(stock.clips), 'clip')} and "
            f"{pluralize(len(stock.events), 'event')}, too few for a replacement. Each of the three "
            "splits needs a clip and two events of its own, whose captions differ and are no part "
            "of the clip's. Add recordings: 3 clips and 6 events are the least, and copies of one "
            "recording or cuts of one source count once."
        )
    chance.shuffle(clips)
    for number in range(count):
        # Each clip has one edit before any has two, and then one of another type.
        lap, place = divmod(number, len(clips))
        clip, edit_type = clips[place], EDIT_TYPES[(place + lap) % len(EDIT_TYPES)]
        starts = (chance.randrange(len(stock.events)) for _ in range(2))
        first, second = two_events(clip, stock.events, *starts) or (None, None)
        removed, added = {"add": (None, first), "delete": (first, None)}.get(
            edit_type, (first, second)
        )
        level, position = chance.uniform(*EVENT_LEVELS_DB), chance.random()
        yield Pair(f"{split}-{number:06}", edit_type, clip, removed, added, level, position)
