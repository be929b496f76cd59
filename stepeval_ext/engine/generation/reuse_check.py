"""Makes a few stored clips again, to see whether the system is still the one that made them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import IndexEntry
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.engine.generation.same_speech import same_samples, same_speech
from stepeval_ext.engine.generation.supervisor import CRASHED
from stepeval_ext.io.audio import clip_bytes

CLIPS = 3
Audio = bytes | Failure


@dataclass(frozen=True, slots=True, eq=False)
class Stored:
    """A stored clip or failure that a run could use."""

    job: GenerationJob
    entry: IndexEntry
    result: Clip | Failure
    kind: tuple[str | None, ...]
    """The row's language, task and label. A change may affect only one of them."""

    @property
    def part(self) -> tuple[str, str]:
        """Its set and its method. A class's `edit` can change while its `generate` does not."""
        return self.entry.clip_set, self.job.method


class Finding(Enum):
    SAME = auto()
    CHANGED = auto()
    SAMPLES = auto()
    FAILURE_FIXED = auto()


class ReuseCheck:
    """The checks of one system in one run. It makes no request more than twice.

    Args:
        make: Gives the audio of some jobs, which it sends together.
    """

    def __init__(self, make: Callable[[Sequence[GenerationJob]], Sequence[Audio]]) -> None:
        self._make = make
        self._takes: dict[str, list[Audio]] = {}
        self._adds_noise = False

    def run(self, stored: Sequence[Stored]) -> tuple[Finding, set[str]]:
        """Return what the system now does, and the sets of the clips that differ."""
        clips = [each for each in stored if isinstance(each.result, Clip)]
        # A crash is not repeated, since it could hang for as long as clip_timeout.
        failed = [s for s in stored if isinstance(s.result, Failure) and s.result.cause != CRASHED]
        changed, checked = set[str](), set[tuple[str, str]]()
        for number, each in enumerate(self._choose(clips), 1):
            if each.part in checked and number + bool(failed) + self._adds_noise > CLIPS:
                break
            checked.add(each.part)
            # After one clip differs, the others show whether it repeats itself only by chance.
            finding = self._compare(each, clips, known_to_differ=each.entry.clip_set in changed)
            if finding is Finding.SAMPLES:
                return finding, set()
            if finding is Finding.CHANGED:
                changed.add(each.entry.clip_set)
        if changed:
            return Finding.CHANGED, changed
        if failed and clips:
            job = GenerationJob(failed[0].job.key, failed[0].job.request, one_attempt=True)
            if isinstance(self._make([job])[0], bytes):
                return Finding.FAILURE_FIXED, set()
        return Finding.SAME, set()

    def _choose(self, clips: Sequence[Stored]) -> list[Stored]:
        """Choose clips that have little in common, and one of each part before any other."""

        def features(each: Stored) -> tuple[Hashable, ...]:
            return each.part, each.entry.file, *enumerate(each.kind)

        def rank(each: Stored) -> tuple[object, ...]:
            is_new = [feature not in seen for feature in features(each)]
            return is_new[0], each.job.key in self._takes, is_new, -each.entry.time

        chosen, seen, others = [], set[Hashable](), list(clips)
        for _ in range(min(len(clips), max(CLIPS, len({each.part for each in clips})))):
            others.remove(best := max(others, key=rank))
            chosen.append(best)
            seen.update(features(best))
        return chosen

    def _compare(self, stored: Stored, clips: Sequence[Stored], known_to_differ: bool) -> Finding:
        assert isinstance(stored.result, Clip)
        old, new = clip_bytes(stored.result), self._take(stored.job, 0)
        if self._same(old, new):
            return Finding.SAME
        again = self._take(stored.job, 1)
        if not self._same(new, again):
            # Only a system that adds noise gets the wider tolerance, which hides small changes.
            if (
                isinstance(new, Failure)
                or isinstance(again, Failure)
                or not same_speech(new, again)
            ):
                return Finding.SAMPLES
            self._adds_noise = True
            if self._same(old, new):
                return Finding.SAME
        if stored.entry.batch and not known_to_differ:
            # A model's output can depend on the rows beside it.
            batch = [each for each in clips if each.entry.batch == stored.entry.batch]
            batch.sort(key=lambda each: each.entry.time)
            together = self._make([GenerationJob(each.job.key, each.job.request) for each in batch])
            if self._same(old, together[batch.index(stored)]):
                return Finding.SAME
        return Finding.CHANGED

    def _take(self, job: GenerationJob, number: int) -> Audio:
        takes = self._takes.setdefault(job.key, [])
        if len(takes) == number:
            takes += self._make([GenerationJob(job.key, job.request)])
        return takes[number]

    def _same(self, one: Audio, other: Audio) -> bool:
        if isinstance(one, Failure) or isinstance(other, Failure):
            return isinstance(one, Failure) and isinstance(other, Failure)
        return (same_speech if self._adds_noise else same_samples)(one, other)
