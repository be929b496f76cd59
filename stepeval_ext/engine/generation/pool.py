"""Workers that each load the model once and share one queue. A crashed one is replaced."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.generation.jobs import GenerationJob, GenerationQueue, OnResult
from stepeval_ext.engine.generation.supervisor import SystemDownError
from stepeval_ext.engine.generation.workers import LOAD_SECONDS, Worker, error_in, needs_restart
from stepeval_ext.io.console import notice, warn
from stepeval_ext.systems.worker.wire import Message

_LOAD_ATTEMPTS = 3


class Slot:
    """One GPU, or one share of a machine. It has one worker at a time."""

    def __init__(self, factory: Callable[[], Worker], load: Message) -> None:
        self.loaded: Future[dict[str, Any]] = Future()
        """The reply of its first worker to `load`."""
        self._factory, self._load = factory, load
        self._worker: Worker | None = None
        self._usable = self._stopped = False
        self._lock = threading.Lock()
        threading.Thread(target=self._load_first_worker, daemon=True).start()

    def request(self, message: Message, timeout: float) -> Message:
        """Return the worker's reply. Raises `SystemDownError` if no worker can load the model."""
        if not self._usable:
            self._start_worker()
        assert self._worker
        reply = self._worker.request(message, timeout)
        if needs_restart(reply) and not self._stopped:
            notice(f"a worker failed, and is replaced: {error_in(reply[0])}")
            self.restart()
        return reply

    def restart(self) -> None:
        self._usable = False

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        if self._worker:
            self._worker.stop()

    def _load_first_worker(self) -> None:
        try:
            self.loaded.set_result(self._start_worker())
        except Exception as error:  # noqa: BLE001 (raised again on the thread that waits)
            self.loaded.set_exception(error)

    def _start_worker(self) -> dict[str, Any]:
        for _ in range(_LOAD_ATTEMPTS):
            with self._lock:
                if self._stopped:
                    raise SystemDownError(Failure("service", "stopped"))
                if self._worker:
                    self._worker.stop()
                worker = self._worker = self._factory()
            fields, _ = worker.request(self._load, LOAD_SECONDS)
            if "died" not in fields:
                break
        if error := error_in(fields):
            raise SystemDownError(Failure("service", "could not be loaded", error))
        self._usable = True
        return fields


class WorkerPool:
    """Starts loading the model in every slot.

    Args:
        title: The system's name in messages.
        factories: For each slot, a function that starts a worker.
        load: The message that makes a worker load the model.
    """

    def __init__(
        self, title: str, factories: Sequence[Callable[[], Worker]], load: Message
    ) -> None:
        self._title = title
        self._slots = {number: Slot(factory, load) for number, factory in enumerate(factories)}

    def wait_for_one(self) -> dict[str, Any]:
        """Return the first reply of a worker that has loaded the model. The others join later."""
        loads = [slot.loaded for slot in self._slots.values()]
        first = next((load for load in as_completed(loads) if not load.exception()), loads[0])
        try:
            return first.result()
        except SystemDownError as error:
            raise InputError(f"{self._title} {error}") from None

    def run(
        self, jobs: GenerationQueue, work: Callable[[Slot, OnResult], None], deliver: OnResult
    ) -> None:
        """Run `work` on a thread for each slot, and `deliver` on this one, until all jobs are done.

        A slot that is down is dropped. The last one's `SystemDownError` is raised.
        """
        events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        remaining = jobs.unfinished

        def on_result(job: GenerationJob, result: bytes | Failure) -> None:
            nonlocal remaining
            remaining -= 1
            deliver(job, result)

        def serve(number: int, slot: Slot) -> None:
            try:
                slot.loaded.result()
                work(slot, lambda job, result: events.put(partial(on_result, job, result)))
            except Exception as error:  # noqa: BLE001 (handled on the thread that waits)
                events.put(partial(self._drop, number, error))

        for number_and_slot in self._slots.items():
            threading.Thread(target=serve, args=number_and_slot, daemon=True).start()
        try:
            while remaining:
                events.get()()
        finally:
            jobs.close()

    def stop(self) -> None:
        with ThreadPoolExecutor(len(self._slots)) as threads:
            list(threads.map(Slot.stop, self._slots.values()))

    def _drop(self, number: int, error: Exception) -> None:
        if len(self._slots) == 1 or not isinstance(error, SystemDownError):
            raise error
        self._slots.pop(number).stop()
        warn(f"{self._title} goes on without its worker {number}, which is down: {error}")
