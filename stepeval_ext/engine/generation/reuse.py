"""Decides which stored clips of a system a run may use, and stores the new ones.

A set of clips comes from one version of the system. One identity can have several sets, since
not every change can be seen. A run adds to a set only if it has checked it.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.clips import ClipIndex, IndexEntry
from stepeval_ext.engine.generation.chains import EditChain
from stepeval_ext.engine.generation.jobs import GenerationJob, GenerationQueue
from stepeval_ext.engine.generation.reuse_check import CLIPS, Audio, Finding, ReuseCheck, Stored
from stepeval_ext.engine.generation.runner import Runner
from stepeval_ext.io.console import Advance, format_age, notice, pluralize, progress

_PROGRESS_FROM_ROWS = 500
_Row = tuple[EditChain, GenerationJob]
"""A row and its next job."""


class StoredClips:
    """The stored clips of one generator or editor, in one run.

    Args:
        runner: The generator or editor.
        settings: Gives `cache_dir`, `reuse_clips` and `retry_failed`.
        next_job: Gives a row's next job, or None if that is not for this runner.
        shared_by: What the shards of one run have in common. None if this is no shard.
    """

    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        next_job: Callable[[EditChain], GenerationJob | None],
        shared_by: object,
    ) -> None:
        self.index = ClipIndex(settings.cache_dir, runner.identity, runner.state)
        self.reused: list[Stored] = []
        self.checked = runner.may_change
        """Whether the system was seen to give the reused clips again."""
        self._runner, self._next_job, self._shared_by = runner, next_job, shared_by
        self._reuse, self._retry_failed = settings.reuse_clips, settings.retry_failed
        self._check = ReuseCheck(self._make)
        # As of now: a run that ends while this one waits for it is the same work.
        self._finished = set(self.index.sets()) - self.index.unfinished().keys()
        self._accepted: dict[tuple[str, str], bool] = {}
        """For each set and method in use: whether it is known to be this system's."""
        self._rejected: set[str] = set()
        self._new_set: str | None = None
        self._workers = CLIPS
        if self._reuse is False:
            runner.forget()

    def load(self, chains: Sequence[EditChain], check: bool = True) -> None:
        """Give the rows the stored clips that they may use. Only a `check` loads the system."""
        self.index.refresh()  # another run may have made some meanwhile
        while True:
            copies = [replace(chain, clips=list(chain.clips)) for chain in chains]
            found = self._find(copies)
            for each in found:
                if isinstance(each.result, Clip):
                    self._runner.history.add(each.job, each.result.sha256)
            self._workers = max(CLIPS, sum(bool(copy.remaining) for copy in copies))
            new = [each for each in found if each.part not in self._accepted]
            if not new or not check or self._accept(new):
                break
        for chain, copy in zip(chains, copies, strict=True):
            chain.clips = copy.clips
        self.reused += found
        self.index.used |= {each.job.key: each.entry.sha256 for each in found}
        if check and (clips := [(s.job, s.result) for s in new if isinstance(s.result, Clip)]):
            self._runner.check_stored(clips)
            if self.checked:
                self._runner.check_controls([job for job, _ in clips])

    def add(self, job: GenerationJob, result: Clip | Failure) -> None:
        self._runner.note_inputs()
        known = (name for (name, m), same in self._accepted.items() if same and m == job.method)
        name = next(known, None) or self._begin_set()
        self._accepted[name, job.method] = True
        title, usd = self._runner.title, self._runner.estimate([job]).usd
        self.index.add(job.key, result, clip_set=name, batch=job.batch, system=title, usd=usd)

    def finish(self) -> None:
        self.index.finish({name for name, _ in self._accepted})

    def report(self) -> None:
        if not (clips := [each for each in self.reused if isinstance(each.result, Clip)]):
            return
        count, age = len({each.job.key for each in clips}), time.time() - _oldest(clips)
        unchecked = self._runner.may_change and not self.checked
        notice(
            f"reusing {pluralize(count, 'stored clip')} of {self._runner.title}, the oldest made "
            f"{format_age(age)} ago." + " They were not checked against the system." * unchecked
        )

    def _find(self, chains: Sequence[EditChain]) -> list[Stored]:
        """Add stored results to the chains, from the latest sets that agree with each other."""
        sets = list(dict.fromkeys(name for name, _ in self._accepted))
        others = [name for name in self.index.sets() if name not in {*sets, *self._rejected}]
        if self._reuse is False:
            made_anew = self.index.unfinished()
            others = [name for name in others if made_anew.get(name)]
        found: list[Stored] = []
        waiting = [(chain, job) for chain in chains if (job := self._next_job(chain))]
        with progress("Looking for stored clips", rows := len(waiting)) as bar:
            advance = bar if rows >= _PROGRESS_FROM_ROWS else lambda *_, **__: None
            while True:
                waiting = self._extend(waiting, sets, found, advance)
                keys = [job.key for _, job in waiting]
                usable = (name for name in others if self.index.adds_to(sets, name, keys))
                if (name := next(usable, None)) is None:
                    break
                sets.append(name)
                others.remove(name)
            if found:
                advance("rows", completed=rows)
        for chain, job in () if self._retry_failed else waiting:
            if (entry := self.index.failure(job.key, sets)) and entry.failure:
                failure = replace(entry.failure, detail=redact_exception(entry.failure.detail))
                found.append(_add(chain, job, entry, failure))
        return found

    def _extend(
        self, rows: Sequence[_Row], sets: list[str], found: list[Stored], advance: Advance
    ) -> list[_Row]:
        """Add the clips that the sets have, and return the rows that wait for more."""
        waiting = []
        for chain, first in rows:
            job: GenerationJob | None = first
            while job and (stored := self.index.clip(job.key, sets)):
                found.append(_add(chain, job, *stored))
                job = self._next_job(chain)
            if job:
                waiting.append((chain, job))
            else:
                advance("rows")
        return waiting

    def _accept(self, stored: Sequence[Stored]) -> bool:
        """Accept the clips, or raise, or rule some out and return False."""
        runner, same = self._runner, not self._runner.may_change
        if runner.may_change and not self._reuse:
            try:
                finding, changed = self._check.run(stored)
            except StepevalError as error:
                runner.close()
                self._require_trust(stored, f"cannot be run here ({str(error).rstrip('.')})")
            else:
                if finding is Finding.CHANGED:
                    self._reject(changed, stored)
                    return False
                if finding is Finding.FAILURE_FIXED:
                    notice(f"{runner.title} now does a row that it failed on, so all are retried.")
                    self._retry_failed = True
                    return False
                if not (same := finding is Finding.SAME):
                    runner.history.samples = True
                    self._require_trust(stored, "gives other audio each time")
        self._accepted |= dict.fromkeys((each.part for each in stored), same)
        self.checked &= same
        if self._rejected:  # so that the next run tries these first
            self.index.mark_used({each.entry.clip_set for each in stored})
        return True

    def _require_trust(self, stored: Sequence[Stored], problem: str) -> None:
        """Raise unless clips that cannot be checked have a revision, or are unfinished work."""
        doubtful = [each for each in stored if each.entry.clip_set in self._finished]
        if doubtful and not self._runner.has_revision:
            raise InputError(
                f"{self._runner.title} {problem}, so stepeval cannot tell whether it is still the "
                f"system that made the stored clips of {_date(doubtful)}. If it is, add --metadata "
                "reuse_clips=true to use them. If it has changed, add --metadata "
                "reuse_clips=false to make new ones."
            )

    def _reject(self, sets: set[str], stored: Sequence[Stored]) -> None:
        if not self._rejected:
            old = [each for each in stored if each.entry.clip_set in sets]
            notice(
                f"{self._runner.title} has changed: it now gives other audio than its stored "
                f"clips of {_date(old)}, so those are not used."
            )
        self._rejected |= sets
        self._accepted = {
            part: same for part, same in self._accepted.items() if part[0] not in sets
        }
        self._runner.forget()

    def _make(self, jobs: Sequence[GenerationJob]) -> list[Audio]:
        """Make clips as a run does, so that an outage is not taken for a change."""
        made: dict[GenerationJob, Audio] = {}
        self._runner.open(self._workers)
        if stop := self._runner.run(GenerationQueue(jobs), made.__setitem__):
            raise StepevalError(str(stop))
        return [made[job] for job in jobs]

    def _begin_set(self) -> str:
        if not self._new_set:
            anew = self._reuse is False
            # Shards that start from the same cache choose the same name.
            same_run = self._shared_by and [sorted(self._finished | self._rejected), anew]
            self._new_set = digest([self._shared_by, same_run or secrets.token_hex()])[:16]
            self.index.begin(self._new_set, anew)
        return self._new_set


def _add(chain: EditChain, job: GenerationJob, entry: IndexEntry, result: Clip | Failure) -> Stored:
    chain.add(result)
    return Stored(job, entry, result, (chain.item.lang, chain.task.name, chain.item.label))


def _oldest(stored: Sequence[Stored]) -> float:
    return min(each.entry.time for each in stored)


def _date(stored: Sequence[Stored]) -> str:
    return f"{datetime.fromtimestamp(_oldest(stored)).astimezone():%Y-%m-%d %H:%M}"
