"""Workers that each load the model once and share one queue. A crashed one is replaced."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.generation.jobs import GenerationJob
from stepeval_ext.engine.generation.workers import LOAD_SECONDS, Worker, crash_in, error_in
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.console import notice, warn
from stepeval_ext.systems.worker.wire import Message

_MAX_CRASHES = 3
"""On one job, or while loading, or in one slot on jobs that other slots then did."""
_ABORT_AFTER_CRASHING_JOBS = 10


@dataclass(frozen=True)
class _Loaded:
    slot: int
    error: str
    """Empty if the slot's worker has loaded the model."""


@dataclass(frozen=True)
class _Replied:
    slot: int
    job: GenerationJob
    reply: Message


class WorkerQueue:
    """A job that crashed a worker goes first, and to another slot, in case the GPU was at fault."""

    def __init__(self) -> None:
        self._new: deque[GenerationJob] = deque()
        self._retries: list[GenerationJob] = []
        self._slots: set[int] = set()
        self._stopped: set[int] = set()
        self._changed = threading.Condition()

    def add(self, jobs: Iterable[GenerationJob], retry: bool = False) -> None:
        with self._changed:
            (self._retries if retry else self._new).extend(jobs)
            self._changed.notify_all()

    def stop_slot(self, slot: int) -> None:
        with self._changed:
            self._stopped.add(slot)
            self._changed.notify_all()

    def is_stopped(self, slot: int) -> bool:
        return slot in self._stopped

    def get(self, slot: int) -> GenerationJob | None:
        """Wait for a job. Return None once the slot is stopped."""
        with self._changed:
            self._slots.add(slot)
            while slot not in self._stopped:
                working = self._slots - self._stopped
                for position, job in enumerate(self._retries):
                    if slot not in job.crashed_slots or working.issubset(job.crashed_slots):
                        return self._retries.pop(position)
                if self._new:
                    return self._new.popleft()
                self._changed.wait()
        return None


class WorkerPool:
    """A slot is one GPU, or one share of a machine. It has one worker at a time.

    Args:
        title: The system's name in messages.
        factories: For each slot, a function that starts a worker.
        load: The message that makes a worker load the model.
        message_for: Builds the message for a job.
        timeout: The seconds that one job may take.
    """

    def __init__(
        self,
        title: str,
        factories: Sequence[Callable[[], Worker]],
        load: Message,
        message_for: Callable[[GenerationJob], Message],
        timeout: float,
    ) -> None:
        self._title, self._load = title, load
        self._message_for, self._timeout = message_for, timeout
        self._queue = WorkerQueue()
        self._events: queue.SimpleQueue[_Loaded | _Replied | Exception] = queue.SimpleQueue()
        self._workers: dict[int, Worker] = {}
        self._active_slots = set(range(len(factories)))
        self._slot_failures = Counter[int]()
        self._starting = threading.Lock()
        for slot, factory in enumerate(factories):
            threading.Thread(target=self._serve, args=(slot, factory), daemon=True).start()

    def wait_for_one(self) -> None:
        """Wait until one worker has loaded the model. The others join when they are ready."""
        failed = []
        while isinstance(event := self._next_event(), _Loaded) and event.error:
            failed.append(event)
            if len(failed) == len(self._active_slots):
                raise InputError(f"{self._title} could not be loaded: {failed[0].error}")
        for each in failed:
            self._remove_slot(each.slot, f"could not load it: {each.error}")

    def run(
        self,
        jobs: Sequence[GenerationJob],
        on_reply: Callable[[GenerationJob, Message | Failure], None],
    ) -> StopReason | None:
        """Call `on_reply` for every job, or return why some have no reply."""
        self._queue.add(jobs)
        remaining = len(jobs)
        # These fail only when another job succeeds. If none does, they are not the cause.
        crashing_jobs: list[tuple[GenerationJob, Failure]] = []
        while remaining and self._active_slots and len(crashing_jobs) < _ABORT_AFTER_CRASHING_JOBS:
            event = self._next_event()
            if isinstance(event, _Loaded):
                if event.error:
                    self._remove_slot(event.slot, f"could not load it: {event.error}")
            elif crash := crash_in(event.reply):
                if not self._try_again(event, crash):
                    crashing_jobs.append((event.job, crash))
                    remaining -= 1
            else:
                on_reply(event.job, event.reply)
                self._count_slot_failures(event)
                for job, crash in crashing_jobs:
                    on_reply(job, crash)
                crashing_jobs, remaining = [], remaining - 1
        if not self._active_slots:
            return StopReason(
                f"{self._title} has no worker left", "none could load the model again"
            )
        if len(crashing_jobs) >= _ABORT_AFTER_CRASHING_JOBS:
            last = f"the last {crashing_jobs[-1][1].detail}. See what it printed above"
            return StopReason(f"the worker of {self._title} dies on every clip", last)
        for job, crash in crashing_jobs:
            on_reply(job, crash)
        return None

    def stop(self) -> None:
        with self._starting:
            for slot in self._active_slots:
                self._queue.stop_slot(slot)
        workers = list(self._workers.values())
        with ThreadPoolExecutor(len(workers) or 1) as threads:
            list(threads.map(lambda worker: worker.stop(), workers))

    def _try_again(self, event: _Replied, crash: Failure) -> bool:
        job = event.job
        job.crashed_slots.append(event.slot)
        notice(f"a worker {crash.detail}, at {job.request.id}. Starting another.")
        if again := len(job.crashed_slots) < _MAX_CRASHES:
            self._queue.add([job], retry=True)
        return again

    def _count_slot_failures(self, success: _Replied) -> None:
        """The job succeeded elsewhere, so count its earlier crashes against those slots."""
        self._slot_failures.update(success.job.crashed_slots)
        del self._slot_failures[success.slot]
        for slot in self._active_slots.intersection(success.job.crashed_slots):
            if self._slot_failures[slot] >= _MAX_CRASHES and len(self._active_slots) > 1:
                self._remove_slot(slot, "keeps crashing on clips that the others can make")

    def _remove_slot(self, slot: int, reason: str) -> None:
        self._active_slots.discard(slot)
        self._queue.stop_slot(slot)
        warn(f"{self._title} goes on without its worker {slot}, which {reason}")

    def _next_event(self) -> _Loaded | _Replied:
        event = self._events.get()
        if isinstance(event, Exception):
            raise event
        return event

    def _serve(self, slot: int, factory: Callable[[], Worker]) -> None:
        try:
            while worker := self._start_worker(slot, factory):
                while job := self._queue.get(slot):
                    reply = worker.request(self._message_for(job), self._timeout)
                    self._events.put(_Replied(slot, job, reply))
                    if crash_in(reply):
                        break
        except Exception as error:  # noqa: BLE001 (raised again on the thread that waits)
            self._events.put(error)

    def _start_worker(self, slot: int, factory: Callable[[], Worker]) -> Worker | None:
        for _ in range(_MAX_CRASHES):
            with self._starting:
                if self._queue.is_stopped(slot):
                    return None
                if slot in self._workers:
                    self._workers.pop(slot).stop()
                worker = self._workers[slot] = factory()
            fields, _ = worker.request(self._load, LOAD_SECONDS)
            if "died" not in fields:
                break
        self._events.put(_Loaded(slot, error := error_in(fields)))
        return None if error else worker
