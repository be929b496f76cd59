"""Workers that each load the model once and take orders from one queue. A dead one is replaced."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.generation.order_queue import OrderQueue
from stepeval_ext.engine.generation.orders import Order
from stepeval_ext.engine.generation.replies import death_in, trouble_in
from stepeval_ext.engine.generation.workers import Worker
from stepeval_ext.engine.ledger import Stop
from stepeval_ext.io.console import notice, warn
from stepeval_ext.systems.worker.wire import Message

MOST_DEATHS = 3
"""Of workers: over one clip, over loading, or in one seat over clips that others then made."""
LOAD_SECONDS = 3600  # a first load may download the model
_HOPELESS_AFTER_CLIPS = 10


@dataclass(frozen=True)
class _Started:
    seat: int
    trouble: str
    """Empty if its worker has loaded the model."""


@dataclass(frozen=True)
class _Answered:
    seat: int
    order: Order
    reply: Message


class Pool:
    """A seat is one GPU, or one share of a machine. It holds one worker after another."""

    def __init__(
        self,
        title: str,
        starters: Sequence[Callable[[], Worker]],
        load: Message,
        call_for: Callable[[Order], Message],
        timeout: float,
    ) -> None:
        self._title, self._load, self._call_for, self._timeout = title, load, call_for, timeout
        self._queue = OrderQueue()
        self._events: queue.SimpleQueue[_Started | _Answered | Exception] = queue.SimpleQueue()
        self._workers: dict[int, Worker] = {}
        self._in_service = set(range(len(starters)))
        self._strikes = Counter[int]()
        self._starting = threading.Lock()
        for seat, start in enumerate(starters):
            threading.Thread(target=self._serve, args=(seat, start), daemon=True).start()

    def wait_for_one(self) -> None:
        """Until a worker has loaded the model. The others join as they are ready."""
        failed = []
        while isinstance(event := self._next_event(), _Started) and event.trouble:
            failed.append(event)
            if len(failed) == len(self._in_service):
                raise InputError(f"{self._title} could not be loaded: {failed[0].trouble}")
        for each in failed:
            self._retire(each.seat, f"could not load it: {each.trouble}")

    def run(
        self, orders: Sequence[Order], take: Callable[[Order, Message | Failure], None]
    ) -> Stop | None:
        self._queue.add(orders)
        left = len(orders)
        # Held back until a clip succeeds. If none does, the fault is not theirs.
        killers: list[tuple[Order, Failure]] = []
        while left and self._in_service and len(killers) < _HOPELESS_AFTER_CLIPS:
            event = self._next_event()
            if isinstance(event, _Started):
                if event.trouble:
                    self._retire(event.seat, f"could not load it: {event.trouble}")
            elif death := death_in(event.reply):
                if self._gives_up(event, death):
                    killers.append((event.order, death))
                    left -= 1
            else:
                take(event.order, event.reply)
                self._blame_seats(event)
                for order, death in killers:
                    take(order, death)
                killers, left = [], left - 1
        if not self._in_service:
            return Stop(f"{self._title} has no worker left", "none could load the model again")
        if len(killers) >= _HOPELESS_AFTER_CLIPS:
            last = f"the last {killers[-1][1].detail}. See what it printed above"
            return Stop(f"the worker of {self._title} dies on every clip", last)
        for order, death in killers:
            take(order, death)
        return None

    def close(self) -> None:
        with self._starting:
            for seat in self._in_service:
                self._queue.dismiss(seat)
        workers = list(self._workers.values())
        with ThreadPoolExecutor(len(workers) or 1) as threads:
            list(threads.map(lambda worker: worker.stop(), workers))

    def _gives_up(self, event: _Answered, death: Failure) -> bool:
        order = event.order
        order.died_in.append(event.seat)
        notice(f"a worker {death.detail}, at {order.request.id}. Starting another.")
        if len(order.died_in) < MOST_DEATHS:
            self._queue.add_again(order)
        return len(order.died_in) >= MOST_DEATHS

    def _blame_seats(self, made: _Answered) -> None:
        """The clip could be made, so whatever died over it did so by its own fault."""
        self._strikes.update(made.order.died_in)
        del self._strikes[made.seat]
        for seat in self._in_service.intersection(made.order.died_in):
            if self._strikes[seat] >= MOST_DEATHS and len(self._in_service) > 1:
                self._retire(seat, "keeps dying over clips that the others can make")

    def _retire(self, seat: int, reason: str) -> None:
        self._in_service.discard(seat)
        self._queue.dismiss(seat)
        warn(f"{self._title} goes on without its worker {seat}, which {reason}")

    def _next_event(self) -> _Started | _Answered:
        event = self._events.get()
        if isinstance(event, Exception):
            raise event
        return event

    def _serve(self, seat: int, start: Callable[[], Worker]) -> None:
        try:
            while worker := self._loaded(seat, start):
                while order := self._queue.take(seat):
                    reply = worker.ask(self._call_for(order), self._timeout)
                    self._events.put(_Answered(seat, order, reply))
                    if death_in(reply):
                        break
        except Exception as error:  # noqa: BLE001 (raised again on the thread that waits)
            self._events.put(error)

    def _loaded(self, seat: int, start: Callable[[], Worker]) -> Worker | None:
        for _ in range(MOST_DEATHS):
            with self._starting:
                if self._queue.dismissed(seat):
                    return None
                if seat in self._workers:
                    self._workers.pop(seat).stop()
                worker = self._workers[seat] = start()
            fields, _ = worker.ask(self._load, LOAD_SECONDS)
            if "died" not in fields:
                break
        self._events.put(_Started(seat, trouble := trouble_in(fields)))
        return None if trouble else worker
