"""Sends jobs to a worker that has a class loaded, alone or in batches, and reads its replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Request
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.clips import clip_folder
from stepeval_ext.engine.generation import workers
from stepeval_ext.engine.generation.jobs import GenerationJob, OnResult, SystemHistory
from stepeval_ext.engine.generation.workers import Worker, error_in
from stepeval_ext.io.console import warn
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
        for method, same_method in groupby(jobs, lambda job: job.method):
            group = list(same_method)
            for batch in [group] if method in self.batch_sizes else [[job] for job in group]:
                self._call_batch(worker, batch, on_result)

    def _call_batch(
        self, worker: Worker, jobs: Sequence[GenerationJob], on_result: OnResult
    ) -> bool:
        """Make one call, and split it if it fails. Return whether any job failed on its own."""
        timeout = self._settings.clip_timeout * len(jobs)
        fields, blocks = worker.request(self._call_message(jobs), timeout)
        self._on_reply(jobs, fields)
        if "results" in fields:
            remaining = iter(blocks)
            replies = [(result, list(islice(remaining, n))) for result, n in fields["results"]]
            # A wrong return value stops the run unless a clip has been made, so those go last.
            for job, reply in sorted(zip(jobs, replies, strict=True), key=_is_wrong):
                on_result(job, self._audio_in(job, reply))
            return False
        if len(jobs) == 1:
            on_result(jobs[0], self._audio_in(jobs[0], (fields, blocks)))
            return True
        halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
        failed = [self._call_batch(worker, half, on_result) for half in halves]
        if not (any(failed) or self._warned_of_batch_size):
            self._warned_of_batch_size = True
            warn(
                f"{self._spec.title} failed on a batch of {len(jobs)}, and not on its halves: "
                f"{error_in(fields)} If that goes on, a smaller batch_size will be faster."
            )
        return any(failed)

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

    def _audio_in(self, job: GenerationJob, reply: Message) -> bytes | Failure:
        fields, _ = reply
        # Warn now, and not hours later with the scores, so that a bug can be fixed early.
        if "raised" in fields and fields.get("where") not in self._error_locations:
            self._error_locations.add(fields.get("where"))
            warn(f"{self._spec.title} raised on {job.request.id}: {error_in(fields)}")
        audio = workers.audio_in(reply)
        if isinstance(audio, Failure) and audio.cause == workers.WRONG_RETURN:
            detail = f"{job.method} returned {audio.detail}. {workers.RETURN_HELP}"
            if not self._history.probe_for(job):
                raise InputError(f"{self._spec.title}: {detail}.")
            return Failure("system", audio.cause, detail)
        return audio


def _is_wrong(job_and_reply: tuple[GenerationJob, Message]) -> bool:
    return "wrong" in job_and_reply[1][0]
