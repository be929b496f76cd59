"""Dealing recordings to the three splits, so that none is heard in two."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from scipy.cluster.hierarchy import DisjointSet

from stepeval_ext.core.digests import digest
from stepeval_ext.suites.critique.expectations import words
from stepeval_ext.tools.judge_training.pairs.partners import two_events
from stepeval_ext.tools.judge_training.pairs.sounds import Sound

SPLITS = ("train", "validation", "test")


@dataclass
class Stock:
    clips: list[Sound] = field(default_factory=list)
    events: list[Sound] = field(default_factory=list)

    def take(self, other: "Stock") -> None:
        self.clips += other.clips
        self.events += other.events

    @property
    def event_captions(self) -> set[tuple[str, ...]]:
        return {tuple(words(event.caption)) for event in self.events}


def tenth(number: int) -> int:
    return max(1, (number + 5) // 10)


def deal(clips: Sequence[Sound], events: Sequence[Sound], seed: int) -> dict[str, Stock]:
    """A tenth of the clips and of the events to each of validation and test."""
    families = _families(clips, events, seed)
    clips_due = tenth(sum(bool(family.clips) for family in families))
    events_due = tenth(sum(bool(family.events) for family in families))
    stocks = {name: Stock() for name in SPLITS}
    for name in SPLITS[1:]:
        stock, rest = stocks[name], []
        with_clips = with_events = 0
        for family in families:
            if (family.clips and with_clips < clips_due) or (
                family.events and with_events < events_due
            ):
                stock.take(family)
                with_clips += bool(family.clips)
                with_events += bool(family.events)
            else:
                rest.append(family)
        families = _topped_up(stock, rest)
    for family in families:
        stocks["train"].take(family)
    return stocks


def _topped_up(stock: Stock, families: Sequence[Stock]) -> list[Stock]:
    """Gives a small split more events, until a replacement can be made. Returns the others."""
    rest: list[Stock] = []
    for number, family in enumerate(families):
        if any(two_events(clip, stock.events) for clip in stock.clips):
            return [*rest, *families[number:]]
        if family.event_captions - stock.event_captions:
            stock.take(family)
        else:
            rest.append(family)
    return rest


def _families(clips: Sequence[Sound], events: Sequence[Sound], seed: int) -> list[Stock]:
    """Rows that share their samples or their source, in either file, stay together."""
    kin = DisjointSet(sound.content for sound in (*clips, *events))
    first_of: dict[str, str] = {}
    for sound in (*clips, *events):
        if sound.source:
            kin.merge(sound.content, first_of.setdefault(sound.source.casefold(), sound.content))
    families: defaultdict[str, Stock] = defaultdict(Stock)
    for sound in clips:
        families[kin[sound.content]].clips.append(sound)
    for sound in events:
        families[kin[sound.content]].events.append(sound)
    return [families[key] for key in sorted(families, key=lambda key: digest([seed, key]))]
