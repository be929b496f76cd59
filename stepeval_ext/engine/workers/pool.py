"""Workers that each load the model once and share one queue. A crashed one is replaced."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, TypeVar

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.workers.work_queue import J, WorkQueue
from stepeval_ext.engine.workers.worker import (
    LOAD_SECONDS,
    DownError,
    Worker,
    error_in,
    needs_restart,
)
from stepeval_ext.io.console import notice, warn
from stepeval_ext.systems.worker.wire import Message

R = TypeVar("R")
_LOAD_ATTEMPTS = 3
_FIRST_NODE_WAIT_SECONDS = 5.0
_Loaded = tuple[Worker, dict[str, Any]]
"""A worker that has the model, and its reply to `load`."""


class _NoNodeError(Exception):
    """Makes a slot put its jobs back for the others, since a free Ray node may never come."""


class Slot:
    """One GPU, or one share of a machine. It has one worker at a time."""

    def __init__(self, factory: Callable[[], Worker], load: Message) -> None:
        self._factory, self._load = factory, load
        self._worker: Worker | None = None
        self._loading: Future[_Loaded] | None = None
        self._stopped = False
        self._node_wait = _FIRST_NODE_WAIT_SECONDS
        self._lock = threading.Lock()
        self.loading()

    def loading(self) -> Future[_Loaded]:
        """Return the start of its present worker. If the last one failed, another is started."""
        with self._lock:
            if self._loading is None:
                self._loading = Future()
                threading.Thread(target=self._start, args=[self._loading], daemon=True).start()
            return self._loading

    def prepare(self) -> None:
        """Wait for a worker that has the model. Raises `DownError` if none can load it."""
        self.loading().result()

    def request(self, message: Message, timeout: float) -> Message:
        """Return the worker's reply. If this raises, the caller must put its jobs back."""
        loading, seconds = self.loading(), self._node_wait
        while not wait([loading], seconds).done:
            if getattr(self._worker, "waits_for_node", False):
                # Longer each time, or a job that kills every new node would never be found.
                self._node_wait = 4 * seconds
                raise _NoNodeError
        worker, _ = loading.result()
        reply = worker.request(message, timeout)
        if not needs_restart(reply) or self._stopped:
            return reply
        with self._lock:
            if is_first := loading is self._loading:
                self._loading = None
        if not is_first:  # it waited behind the request that the worker failed on
            return self.request(message, timeout)
        notice(f"a worker failed, and is replaced: {error_in(reply[0])}")
        return reply

    def restart(self) -> None:
        with self._lock:
            if self._loading and self._loading.done():
                self._loading = None

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        if self._worker:
            self._worker.stop()

    def _start(self, loading: Future[_Loaded]) -> None:
        try:
            loading.set_result(self._start_worker())
        except Exception as error:  # noqa: BLE001 (raised again on the thread that waits)
            loading.set_exception(error)

    def _start_worker(self) -> _Loaded:
        for _ in range(_LOAD_ATTEMPTS):
            with self._lock:
                if self._stopped:
                    raise DownError(Failure("service", "stopped"))
                if self._worker:
                    self._worker.stop()
                worker = self._worker = self._factory()
            fields, _ = worker.request(self._load, LOAD_SECONDS)
            if "died" not in fields:
                break
        if error := error_in(fields):
            raise DownError(Failure("service", "could not be loaded", error))
        return worker, fields


class WorkerPool:
    """Starts loading the model in every slot.

    Args:
        title: The name of what the workers run, in messages.
        factories: For each slot, a function that starts a worker.
        load: The message that makes a worker load the model.
    """

    def __init__(
        self, title: str, factories: Sequence[Callable[[], Worker]], load: Message
    ) -> None:
        self._title = title
        self._slots = {number: Slot(factory, load) for number, factory in enumerate(factories)}

    def __len__(self) -> int:
        return len(self._slots)

    def wait_for_one(self) -> dict[str, Any]:
        """Return the first reply of a worker that has loaded the model. The others join later."""
        loads = [slot.loading() for slot in self._slots.values()]
        first = next((load for load in as_completed(loads) if not load.exception()), loads[0])
        try:
            return first.result()[1]
        except DownError as error:
            raise InputError(f"{self._title} {error}") from None

    def run(
        self,
        jobs: WorkQueue[J],
        deliver: Callable[[J, R], None],
        *works: Callable[[Slot, Callable[[J, R], None]], None],
    ) -> None:
        """Run each work on a thread for each slot, and `deliver` on this one, until all is done.

        A work takes jobs until the queue is finished. If it raises, it must put its jobs back.
        A slot that is down is dropped. The last one's `DownError` is raised.
        """
        events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        warnings: list[str] = []

        def on_result(job: J, result: R) -> None:
            # Not before another worker has a result. If all are down, one error says enough.
            while warnings:
                warn(warnings.pop(0))
            deliver(job, result)

        def drop(number: int, error: Exception) -> None:
            if self._slots.keys() <= {number} or not isinstance(error, DownError):
                raise error
            if slot := self._slots.pop(number, None):
                slot.stop()
                text = f"{self._title} goes on without its worker {number}, which is down: {error}"
                warnings.append(text)

        def serve(
            number: int, slot: Slot, work: Callable[[Slot, Callable[[J, R], None]], None]
        ) -> None:
            try:
                while not jobs.finished:
                    slot.prepare()
                    with suppress(_NoNodeError):
                        work(slot, lambda job, result: events.put(partial(on_result, job, result)))
                events.put(lambda: None)  # wakes the thread that waits
            except Exception as error:  # noqa: BLE001 (handled on the thread that waits)
                events.put(partial(drop, number, error))

        for (number, slot), work in product(self._slots.items(), works):
            threading.Thread(target=serve, args=(number, slot, work), daemon=True).start()
        try:
            while not (jobs.finished and events.empty()):
                events.get()()
        finally:
            jobs.close()

    def stop(self) -> None:
        with ThreadPoolExecutor(len(self._slots)) as threads:
            list(threads.map(Slot.stop, self._slots.values()))
