"""Sends jobs to a worker that has a class loaded, alone or in batches, and reads its replies."""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Request, Timing
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.clips import clip_folder
from stepeval_ext.engine.generation import replies
from stepeval_ext.engine.generation.jobs import GenerationJob, OnResult, SystemHistory
from stepeval_ext.engine.workers.worker import Worker, error_in, lacks_memory
from stepeval_ext.io.audio import NOT_FINITE, checked_wav
from stepeval_ext.io.console import notice, warn
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.worker.wire import Message


class WorkerCalls:
    """The calls to one class. All its workers share this object.

    Args:
        spec: The class.
        settings: Gives `cache_dir` and `clip_timeout`.
        history: Says whether the class has made a clip yet.
        remote: Whether the workers may have no access to this machine's files.
        on_reply: Gets the jobs and the fields of each reply, before any result is reported.
    """

    def __init__(
        self,
        spec: LocalSystemSpec,
        settings: Settings,
        history: SystemHistory,
        remote: bool,
        on_reply: Callable[[Sequence[GenerationJob], Mapping[str, Any]], None],
    ) -> None:
        self.batch_sizes: dict[str, int] = {}
        """For each method that has a batch form. Known once the class is loaded."""
        self._spec, self._settings, self._history = spec, settings, history
        self._remote, self._on_reply = remote, on_reply
        self._warned_of_batch_size = False
        self._error_locations: set[str | None] = set()

    def call(self, worker: Worker, jobs: Sequence[GenerationJob], on_result: OnResult) -> None:
        """Try each job once."""
        for _, same_method in groupby(jobs, lambda job: job.method):
            self._call_batches(worker, list(same_method), on_result)

    def _call_batches(
        self, worker: Worker, jobs: Sequence[GenerationJob], on_result: OnResult, most: int = 0
    ) -> bool:
        """Make calls of at `most` that many jobs. Return whether any job failed on its own."""
        failed = False
        while jobs:
            size = min(self.batch_sizes.get(jobs[0].method, 1), most or len(jobs))
            size = min(size, self._settings.batch_size or size)
            failed |= self._call_batch(worker, jobs[:size], on_result)
            jobs = jobs[size:]
        return failed

    def _call_batch(
        self, worker: Worker, jobs: Sequence[GenerationJob], on_result: OnResult
    ) -> bool:
        """Make one call, and split it if it fails. Return whether any job failed on its own."""
        timeout = self._settings.clip_timeout * len(jobs)
        fields, blocks = worker.request(self._call_message(jobs), timeout)
        self._on_reply(jobs, fields)
        if "results" not in fields and len(jobs) > 1:
            return self._call_halves(worker, jobs, on_result, fields)
        remaining = iter(blocks)
        listed = fields.get("results", [(fields, 0)])
        results = [(result, list(islice(remaining, count))) for result, count in listed]
        audio = list(map(replies.audio_in, results, (job.request.kind for job in jobs)))
        shared = self._failed_together(audio)
        batch = f"{secrets.token_hex(4)}/{len(jobs)}"
        # A wrong return value stops the run unless a clip has been made, so those go last.
        for n in sorted(set(range(len(jobs))) - {*shared}, key=lambda n: "wrong" in results[n][0]):
            jobs[n].batch, jobs[n].timing = batch, self._timing(fields, results[n][0], len(jobs))
            on_result(jobs[n], self._explained(jobs[n], results[n][0], audio[n]))
        if not shared:
            return len(jobs) == 1 and self._is_bad(audio[0])
        failed = self._call_batches(worker, [jobs[n] for n in shared], on_result, most=1)
        if not failed:
            # More such batches would give the random failures of a sampling model a second try.
            self._limit_batches(jobs[0].method, 1, "gave bad audio in a batch, but not alone")
        return failed

    def _timing(
        self, reply: Mapping[str, Any], result: Mapping[str, Any], size: int
    ) -> Timing | None:
        if not (timing := reply.get("timing")) or "first_audio" not in result:
            return None
        device = timing["device"]
        if not self._remote and (sharing := max(Counter(self._spec.devices).values() or [1])) > 1:
            device += f" ({sharing} workers)"
        return Timing(timing["seconds"] / size, result["first_audio"], device, size)

    def _call_halves(
        self,
        worker: Worker,
        jobs: Sequence[GenerationJob],
        on_result: OnResult,
        reply: Mapping[str, Any],
    ) -> bool:
        half = len(jobs) // 2
        failed = self._call_batches(worker, jobs[:half], on_result)
        failed |= self._call_batches(worker, jobs[half:], on_result)
        if not failed and lacks_memory(reply.get("raised") or reply.get("died", "")):
            self._limit_batches(jobs[0].method, len(jobs) - half, "ran out of memory")
        elif not (failed or self._warned_of_batch_size):
            self._warned_of_batch_size = True
            warn(
                f"{self._spec.title} failed on a batch of {len(jobs)}, and not on its halves: "
                f"{error_in(reply)} If that goes on, a smaller batch_size will be faster."
            )
        return failed

    def _limit_batches(self, method: str, size: int, cause: str) -> None:
        if size < self.batch_sizes[method]:
            self.batch_sizes[method] = size
            notice(f"{self._spec.title} {cause}, so it goes on with batch_size={size}.")

    def _failed_together(self, audio: Sequence[bytes | Failure]) -> list[int]:
        """Return the positions in a batch whose bad audio may have been caused by another row.

        Other bad audio is the row's own. A second try would raise a sampling model's score.
        """
        causes = [each.cause if isinstance(each, Failure) else "" for each in audio]
        if len(audio) == 1 or replies.WRONG_RETURN in causes:
            return []
        if all(map(self._is_bad, audio)):
            return list(range(len(audio)))
        not_finite = [n for n, cause in enumerate(causes) if cause == NOT_FINITE]
        return not_finite if len(not_finite) > 1 else []

    def _is_bad(self, audio: bytes | Failure) -> bool:
        return isinstance(audio, Failure) or isinstance(checked_wav(audio, ""), Failure)

    def _call_message(self, jobs: Sequence[GenerationJob]) -> Message:
        requests = [asdict(job.request) for job in jobs]
        fields_of: dict[tuple[int, Path], list[str]] = {}
        for position, request in enumerate(requests):
            for name in filter(request.get, Request.AUDIO_FIELDS):
                fields_of.setdefault((position, Path(request[name])), []).append(name)
        # A stored clip is sent as a copy, since a system may overwrite its input.
        stored = clip_folder(self._settings.cache_dir)
        copied = [(n, p) for n, p in fields_of if self._remote or p.is_relative_to(stored)]
        try:
            blocks = [path.read_bytes() for _, path in copied]
        except OSError as error:
            raise IncompleteError(
                f"Cannot read {error.filename}: {error.strerror}. Run the same command again."
            ) from error
        # A system may use the path as a cache key, so each file gets a folder of its own.
        copies = [(f"{digest(str(p))[:12]}-{n}/{p.name}", n, fields_of[n, p]) for n, p in copied]
        fields = {"do": "call", "method": jobs[0].method, "requests": requests, "copies": copies}
        return {**fields, "report_revision": bool(self._spec.revision_argument)}, blocks

    def _explained(
        self, job: GenerationJob, fields: Mapping[str, Any], audio: bytes | Failure
    ) -> bytes | Failure:
        # Warn now, and not hours later with the scores, so that a bug can be fixed early.
        if "raised" in fields and fields.get("where") not in self._error_locations:
            self._error_locations.add(fields.get("where"))
            warn(f"{self._spec.title} raised on {job.request.id}: {error_in(fields)}")
        if isinstance(audio, Failure) and audio.cause == replies.WRONG_RETURN:
            detail = f"{job.method} returned {audio.detail}. {replies.RETURN_HELP}"
            if not self._history.probe_for(job):
                raise InputError(f"{self._spec.title}: {detail}.")
            return Failure("system", audio.cause, detail)
        return audio
