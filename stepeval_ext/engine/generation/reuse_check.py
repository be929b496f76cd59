"""Makes a few stored clips again, to see whether the system is still the one that made them."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import cycle, islice

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import IndexEntry
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.engine.generation.replies import seconds_waited
from stepeval_ext.engine.generation.same_speech import same_samples, same_speech
from stepeval_ext.io.audio import clip_bytes

CLIPS = 3
_KINDS_OF_FAILURE = 5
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


class _Result(Enum):
    SAME = auto()
    CHANGED = auto()
    VARIES = auto()


@dataclass
class Findings:
    changed: set[str] = field(default_factory=set)
    """The sets whose clips are not this system's."""
    varying: set[str] = field(default_factory=set)
    """The methods that give other audio each time, so that their clips cannot be checked."""
    failure_fixed: bool = False


class ReuseCheck:
    """The checks of one system in one run.

    Args:
        make: Gives the audio of some jobs, which it sends together.
        works_in_batches: Says whether the system may work on several jobs of a method at once.
    """

    def __init__(
        self,
        make: Callable[[Sequence[GenerationJob]], Sequence[Audio]],
        works_in_batches: Callable[[str], bool],
    ) -> None:
        self._make, self._works_in_batches = make, works_in_batches
        self._takes: dict[str, list[Audio]] = {}
        self._adds_noise = False

    def run(self, stored: Sequence[Stored]) -> Findings:
        clips = [each for each in stored if isinstance(each.result, Clip)]
        failures = _one_of_each_kind(stored)
        findings, results = Findings(), dict[tuple[str, str], _Result]()
        for number, each in enumerate(self._choose(clips), 1):
            is_spare = each.part in results and number + len(failures) + self._adds_noise > CLIPS
            if is_spare or each.job.method in findings.varying:
                continue
            # After one clip differs, the others show whether it repeats itself only by chance.
            differs = results.get(each.part) is _Result.CHANGED
            result = self._compare(each, () if differs else clips)
            results[each.part] = _Result.CHANGED if differs else result
            if result is _Result.VARIES:
                findings.varying.add(each.job.method)
        for (name, method), result in results.items():
            if result is _Result.CHANGED and method not in findings.varying:
                findings.changed.add(name)
        # A second try would raise the score of a model that samples.
        if clips and not (findings.changed or findings.varying):
            jobs = (GenerationJob(s.job.key, s.job.request, one_attempt=True) for s in failures)
            findings.failure_fixed = any(isinstance(self._make([j])[0], bytes) for j in jobs)
        return findings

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

    def _compare(self, stored: Stored, clips: Sequence[Stored]) -> _Result:
        """Make the clip again alone, and if it then differs, with some of the other `clips`."""
        assert isinstance(stored.result, Clip)
        old, new = clip_bytes(stored.result), self._take(stored.job, 0)
        if self._same(old, new):
            return _Result.SAME
        again = self._take(stored.job, 1)
        if not self._same(new, again):
            # Only a system that adds noise gets the wider tolerance, which hides small changes.
            if not (
                isinstance(new, bytes) and isinstance(again, bytes) and same_speech(new, again)
            ):
                return _Result.VARIES
            self._adds_noise = True
            if self._same(old, new):
                return _Result.SAME
        if not (clips and self._works_in_batches(stored.job.method)):
            return _Result.CHANGED
        # Its output may depend on the rows beside it, or on a server's load.
        batch = [each for each in clips if each.entry.batch == stored.entry.batch]
        if stored.entry.batch.endswith(f"/{len(batch)}"):
            batch.sort(key=lambda each: each.entry.time)
            same = self._same(old, self._together(batch)[batch.index(stored)])
            return _Result.SAME if same else _Result.CHANGED
        others = (each for each in clips if each.job.method == stored.job.method)
        audio = self._together([*islice(cycle(others), CLIPS), stored])[-1]
        return _Result.CHANGED if self._same(new, audio) else _Result.VARIES

    def _together(self, clips: Sequence[Stored]) -> Sequence[Audio]:
        return self._make([GenerationJob(each.job.key, each.job.request) for each in clips])

    def _take(self, job: GenerationJob, number: int) -> Audio:
        takes = self._takes.setdefault(job.key, [])
        if len(takes) == number:
            takes += self._make([GenerationJob(job.key, job.request)])
        return takes[number]

    def _same(self, one: Audio, other: Audio) -> bool:
        if isinstance(one, Failure) or isinstance(other, Failure):
            return isinstance(one, Failure) and isinstance(other, Failure)
        return (same_speech if self._adds_noise else same_samples)(one, other)


def _one_of_each_kind(stored: Sequence[Stored]) -> list[Stored]:
    """Choose the failures to try again. A call that hung would take as long again."""
    kinds: dict[Hashable, Stored] = {}
    for each in stored:
        if isinstance(failure := each.result, Failure) and not seconds_waited(failure):
            kinds.setdefault((failure.cause, re.sub(r"\d", "", failure.detail)[:30]), each)
    return list(kinds.values())[:_KINDS_OF_FAILURE]
