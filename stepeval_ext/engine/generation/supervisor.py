"""Tells a system that fails on a row from one that is down, by how it behaves.

A failure counts against the row only if it happens again, each time just after a call that
worked. Where no such call is at hand, the supervisor makes one: a probe, which repeats a request
that has worked before. If the probes fail too, the system is down. The last attempt is made alone,
since one row that kills an engine makes the rows beside it fail too.
"""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.generation.jobs import (
    GenerationJob,
    GenerationQueue,
    OnResult,
    SystemHistory,
)
from stepeval_ext.engine.workers.worker import DownError
from stepeval_ext.io.audio import checked_wav

CRASHED = "the system crashed or hung"
PAUSES = (0, 0, 1, 4, 10)
"""The seconds to wait after each failed probe. One more failure means that the system is down."""
_RESTART_AFTER_PAUSE = 3
_PROBE_AFTER_FAILURES = 10
_MAX_BRIEF_FAILURES = 4
_ATTEMPTS, _ATTEMPTS_IF_UNRELIABLE = 3, 6
_RELIABLE_AFTER_PROBES = 20


class Supervisor:
    """Gives jobs to one worker, or to one service, until the queue is finished.

    Args:
        title: The system's name in messages.
        history: What all its workers have seen.
        call: Tries some jobs once, and reports the result of each.
        restart: Replaces the worker, if that is possible.
    """

    def __init__(
        self,
        title: str,
        history: SystemHistory,
        call: Callable[[Sequence[GenerationJob], OnResult], None],
        restart: Callable[[], None] = lambda: None,
    ) -> None:
        self._title, self._history, self._call, self._restart = title, history, call, restart
        # It varies, or a fault on every second or third call would always fall on the retry.
        self._successes_before_retry = itertools.cycle((1, 2))
        self._successes = 0
        """The number of calls that have worked since the last failure."""
        self._failures: list[GenerationJob] = []
        """The jobs that have failed since the last success."""

    def run(
        self,
        queue: GenerationQueue,
        jobs_at_once: int,
        deliver: OnResult,
        leaving: int | None = None,
    ) -> None:
        """Give `deliver` each job's WAV file or final failure. Raises `DownError`.

        With `leaving`, a second thread may run this, whose calls wait behind those of the first.
        It leaves that many new jobs to others, and all retries, which must not have calls between.
        """
        take = queue.take if leaving is None else partial(queue.take_ahead, leaving=leaving)
        taken: dict[GenerationJob, None] = {}

        def finish(job: GenerationJob, result: bytes | Failure) -> None:
            del taken[job]
            deliver(job, result)
            queue.finish_one()

        def on_result(job: GenerationJob, audio: bytes | Failure) -> None:
            if (result := self._after_attempt(job, audio, alone)) is not None:
                finish(job, result)

        while taken := dict.fromkeys(take(jobs_at_once)):
            first, alone = next(iter(taken)), len(taken) == 1
            try:
                if first.failed_attempts:
                    self._prepare_retry(first)
                    for job in filter(self._sampled_bad_audio, list(taken)):
                        finish(job, _system_failure(job))
                self._call(list(taken), on_result)
                # With no job in hand the queue may be finished, and the worker in other use.
                if taken:
                    self._check_after_failures()
            finally:
                queue.put_back(list(taken))

    def _after_attempt(
        self, job: GenerationJob, audio: bytes | Failure, alone: bool
    ) -> bytes | Failure | None:
        """Return the job's final result, or None if it must be tried again."""
        result = self._checked(audio)
        if isinstance(result, bytes):
            if job.failed_attempts:
                self._history.add_false_failure()
            self._history.add(job, digest_bytes(result))
            self._count_success()
            return result
        if job.one_attempt:
            return result
        if isinstance(audio, bytes) and result.fault == "service":
            return result  # the audio is fine, but too large for us
        job.failure, job.brief_failure = replace(result, fault="service"), False
        job.failed_attempts += 1
        self._count_failure(job)
        its_own = alone or not job.may_fail_with_others
        final = its_own and job.failed_attempts >= self._attempts() and self._history.probe_for(job)
        return _system_failure(job) if final else None

    @property
    def _reliable(self) -> bool:
        return self._history.good_probes >= _RELIABLE_AFTER_PROBES

    def _attempts(self) -> int:
        """Return how often a job must fail. The more other calls fail, the less a failure shows."""
        if self._reliable:
            return _ATTEMPTS - 1
        if false_failures := self._history.false_failures:
            return _ATTEMPTS_IF_UNRELIABLE + int(math.log2(false_failures))
        return _ATTEMPTS

    def _sampled_bad_audio(self, job: GenerationJob) -> bool:
        # A model that samples gets no second try at bad audio, which would raise its score.
        return self._history.varies and job.brief_failure and is_bad_audio(job)

    def _prepare_retry(self, job: GenerationJob) -> None:
        if is_bad_audio(job) and not self._history.good_probes:
            self._successes = 0  # only a probe shows whether the system samples
        self._require_successes(1 if self._reliable else next(self._successes_before_retry), job)

    def _check_after_failures(self) -> None:
        if len(self._failures) < _PROBE_AFTER_FAILURES:
            return
        job = self._failures[-1]
        # With nothing to probe with, go on: later rows may be in a language that it can speak.
        # But not through crashes, each of which loads the model again.
        if self._history.probe_for(job) or _system_failure(job).cause == CRASHED:
            self._require_successes(1, job)

    def _require_successes(self, count: int, job: GenerationJob) -> None:
        """Probe until the last `count` calls have worked, and one like `job` has at some time."""
        failed = 0
        while self._successes < count or not self._history.probe_for(job):
            if failure := self._probe(job):
                if failed == len(PAUSES):
                    raise DownError(failure)
                time.sleep(PAUSES[failed])
                if failed == _RESTART_AFTER_PAUSE:
                    self._restart()
                failed += 1

    def _probe(self, like: GenerationJob) -> Failure | None:
        """Repeat a request that has worked, or else `like` itself. Return its failure, if any."""
        known = self._history.probe_for(like)
        job, sha256 = known or (GenerationJob(like.key, like.request), None)
        results: list[bytes | Failure] = []
        self._call([job], lambda _, audio: results.append(audio))
        result = self._checked(results[0])
        if isinstance(result, Failure):
            if known:
                self._history.add_false_failure()
            self._count_failure(job)
            return result
        self._history.good_probes += bool(known)
        self._history.varies |= sha256 not in (None, digest_bytes(result))
        self._history.add(job, digest_bytes(result))
        self._count_success()
        return None

    def _checked(self, audio: bytes | Failure) -> bytes | Failure:
        return audio if isinstance(audio, Failure) else checked_wav(audio, self._title)

    def _count_failure(self, job: GenerationJob) -> None:
        self._successes = 0
        self._failures.append(job)

    def _count_success(self) -> None:
        for job in self._failures:
            job.brief_failure = len(self._failures) <= _MAX_BRIEF_FAILURES
        self._successes, self._failures = self._successes + 1, []


def _system_failure(job: GenerationJob) -> Failure:
    assert job.failure, "it has failed"
    return replace(job.failure, fault="system")


def is_bad_audio(job: GenerationJob) -> bool:
    """Return whether the job's last failure was empty audio, silent audio and so on."""
    return _system_failure(job).cause.endswith(" audio")
