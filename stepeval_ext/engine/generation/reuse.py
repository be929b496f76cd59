"""Decides which stored clips of a system a run may use, and stores the new ones.

A set of clips comes from one version of the system. One identity can have several sets, since
not every change can be seen. A run adds to a set only if it has checked it.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from math import inf

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError, StepevalError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.clips import ClipIndex, IndexEntry
from stepeval_ext.engine.cache.runs import SystemKeys
from stepeval_ext.engine.generation.chains import EditChain
from stepeval_ext.engine.generation.jobs import GenerationJob, GenerationQueue
from stepeval_ext.engine.generation.replies import seconds_waited
from stepeval_ext.engine.generation.reuse_check import CLIPS, Audio, ReuseCheck, Stored
from stepeval_ext.engine.generation.runner import Runner
from stepeval_ext.engine.generation.supervisor import is_bad_audio
from stepeval_ext.io.console import Advance, format_age, notice, pluralize, progress

_PROGRESS_FROM_ROWS = 500
_Row = tuple[EditChain, GenerationJob]
"""A row and its next job."""
_BEGUN, _ANEW, _SCORED = "begun", "anew", "scored"
"""Marks of a set. One with no mark, such as an imported one, counts as scored."""


@dataclass(frozen=True)
class Work:
    """What a command is to do."""

    tasks: Sequence[str]
    step: str
    """Tells it from the other commands of one run, such as the other shards."""
    shared_by: object
    """What the shards of one run have in common. None if this is no shard."""


class StoredClips:
    """The stored clips of one generator or editor, in one run.

    Args:
        runner: The generator or editor.
        settings: Gives `cache_dir`, `reuse_clips`, `retry_failed` and `clip_timeout`.
        next_job: Gives a row's next job, or None if that is not for this runner.
        work: What the command is to do.
    """

    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        next_job: Callable[[EditChain], GenerationJob | None],
        work: Work,
    ) -> None:
        self.index = ClipIndex(settings.cache_dir, runner.identity, runner.state)
        self.reused: list[Stored] = []
        self.checked = runner.may_change
        """Whether the system was seen to give the reused clips again."""
        self._runner, self._next_job, self._work = runner, next_job, work
        self._reuse, self._retry_failed = settings.reuse_clips, settings.retry_failed
        self._timeout = settings.clip_timeout
        self._check = ReuseCheck(self._make, runner.works_in_batches)
        self._accepted: dict[tuple[str, str], bool] = {}
        """For each set and method in use: whether it is known to be this system's."""
        self._rejected: set[str] = set()
        self._has_changed = False
        self._new_set: str | None = None
        self._workers = CLIPS
        # As of now: a run that ends while this one waits for it is the same work.
        marks = self.index.marks()
        self._finished = {
            name
            for name in self.index.sets()
            if _BEGUN not in marks[name] or marks[name] & self._marks(_SCORED)
        }
        if self._reuse is False:
            runner.forget()
            # It resumes only what it began itself, and has not completed.
            done = {name for name in marks if marks[name] & self._marks(work.step)}
            self._rejected = self._finished | done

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
        timing = asdict(job.timing) if job.timing and isinstance(result, Clip) else None
        self.index.add(
            job.key, result, clip_set=name, batch=job.batch, timing=timing, system=title, usd=usd
        )

    def finish(self, scored: bool) -> None:
        """Note that the command has succeeded, and whether it has scored all its rows."""
        for name in {name for name, _ in self._accepted}:
            self.index.mark(name, self._marks(_SCORED if scored else self._work.step))

    def used_keys(self) -> SystemKeys:
        """Return the stored and the new clips that the run has used so far."""
        return SystemKeys(
            identity=self._runner.identity,
            earlier=list(self._runner.earlier_identities),
            clips=dict(sorted(self.index.used.items())),
        )

    def _marks(self, step: str) -> set[str]:
        return {digest([step, task])[:16] for task in self._work.tasks}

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
            marks = self.index.marks()
            others = [name for name in others if _ANEW in marks[name]]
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
            entry = self.index.failure(job.key, sets)
            if entry and entry.failure and (seconds_waited(entry.failure) or inf) >= self._timeout:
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
        runner = self._runner
        unchecked = {each.job.method for each in stored if runner.may_change}
        if runner.may_change and not self._reuse:
            try:
                found = self._check.run(stored)
            except _CannotRunError as error:
                runner.close()
                self._require_unfinished(stored, f"cannot be run here ({error})")
            else:
                if found.changed:
                    self._reject(found.changed, stored)
                    return False
                if found.failure_fixed:
                    notice(f"{runner.title} now does a row that it failed on, so all are retried.")
                    self._retry_failed = True
                    return False
                unchecked = found.varying
                runner.history.varies |= bool(unchecked)
                if not runner.has_revision:
                    varying = [each for each in stored if each.job.method in unchecked]
                    self._require_unfinished(varying, "gives other audio each time")
        self._accepted |= {each.part: each.job.method not in unchecked for each in stored}
        self.checked &= not unchecked
        if self._has_changed:  # so that the next run tries these first
            self.index.mark_used({each.entry.clip_set for each in stored})
        return True

    def _require_unfinished(self, stored: Sequence[Stored], problem: str) -> None:
        """Raise unless clips that cannot be checked are the work of a run that is going on."""
        if doubtful := [each for each in stored if each.entry.clip_set in self._finished]:
            raise InputError(
                f"{self._runner.title} {problem}, so stepeval cannot tell whether it is still the "
                f"system that made the stored clips of {_date(doubtful)}. If it is, add --metadata "
                "reuse_clips=true to use them. If it has changed, add --metadata "
                "reuse_clips=false to make new ones."
            )

    def _reject(self, sets: set[str], stored: Sequence[Stored]) -> None:
        if not self._has_changed:
            old = [each for each in stored if each.entry.clip_set in sets]
            notice(
                f"{self._runner.title} has changed: it now gives other audio than its stored "
                f"clips of {_date(old)}, so those are not used."
            )
        self._rejected, self._has_changed = self._rejected | sets, True
        self._accepted = {p: same for p, same in self._accepted.items() if p[0] not in sets}
        self._runner.forget()

    def _make(self, jobs: Sequence[GenerationJob]) -> list[Audio]:
        """Make clips as a run does, so that an outage is not taken for a change."""
        made: dict[GenerationJob, Audio] = {}
        try:
            self._runner.open(self._workers)
        except StepevalError as error:
            raise _CannotRunError(str(error).rstrip(".")) from error
        if stop := self._runner.run(GenerationQueue(jobs), made.__setitem__):
            if any(job.failure and is_bad_audio(job) for job in jobs):
                raise IncompleteError(f"The run stopped, {stop}. Its stored clips are kept.")
            raise _CannotRunError(stop.detail)
        return [made[job] for job in jobs]

    def _begin_set(self) -> str:
        if not self._new_set:
            anew, shared_by = self._reuse is False, self._work.shared_by
            # Shards that start from the same cache choose the same name.
            same_run = shared_by and [sorted(self._finished | self._rejected), anew]
            self._new_set = digest([shared_by, same_run or secrets.token_hex()])[:16]
            self.index.mark(self._new_set, [_BEGUN, _ANEW] if anew else [_BEGUN])
        return self._new_set


class _CannotRunError(Exception):
    """The system does not load, raises whatever the row, or is a server that is off."""


def _add(chain: EditChain, job: GenerationJob, entry: IndexEntry, result: Clip | Failure) -> Stored:
    chain.add(result, entry.timing)
    return Stored(job, entry, result, (chain.item.lang, chain.task.name, chain.item.label))


def _oldest(stored: Sequence[Stored]) -> float:
    return min(each.entry.time for each in stored)


def _date(stored: Sequence[Stored]) -> str:
    return f"{datetime.fromtimestamp(_oldest(stored)).astimezone():%Y-%m-%d %H:%M}"
