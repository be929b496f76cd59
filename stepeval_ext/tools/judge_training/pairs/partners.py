"""Which events may be mixed into a clip."""

from collections.abc import Iterator, Sequence
from functools import cache

from stepeval_ext.suites.critique.expectations import words
from stepeval_ext.tools.judge_training.pairs.sounds import Sound


def two_events(
    clip: Sound, events: Sequence[Sound], start: int = 0, next_start: int = 0
) -> tuple[Sound, Sound] | None:
    """The first from `start` that suits the clip, and one from `next_start` to replace it."""
    tried = set()
    for first in _new_to(clip, events, start):
        if first.caption in tried:
            continue  # a file of one class of sound would take hours to refuse
        tried.add(first.caption)
        for second in _new_to(clip, events, next_start):
            if not _holds(first, second) and not _holds(second, first):
                return first, second
    return None


def _new_to(clip: Sound, events: Sequence[Sound], start: int) -> Iterator[Sound]:
    """To remove "a dog barking" from a clip whose background has one would leave it there."""
    from_start = (events[(start + step) % len(events)] for step in range(len(events)))
    return (event for event in from_start if not _holds(clip, event))


def _holds(whole: Sound, part: Sound) -> bool:
    said, sought = _spaced(whole.caption), _spaced(part.caption)
    return whole.content == part.content or sought in said


@cache
def _spaced(caption: str) -> str:
    return f" {' '.join(words(caption))} "
