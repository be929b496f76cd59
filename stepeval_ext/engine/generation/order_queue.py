"""The orders that a pool's workers wait for."""

import threading
from collections import deque
from collections.abc import Iterable

from stepeval_ext.engine.generation.orders import Order


class OrderQueue:
    """An order that killed a worker goes first, and to another seat: the GPU may be at fault."""

    def __init__(self) -> None:
        self._fresh: deque[Order] = deque()
        self._again: list[Order] = []
        self._seats: set[int] = set()
        self._dismissed: set[int] = set()
        self._changed = threading.Condition()

    def add(self, orders: Iterable[Order]) -> None:
        with self._changed:
            self._fresh.extend(orders)
            self._changed.notify_all()

    def add_again(self, order: Order) -> None:
        with self._changed:
            self._again.append(order)
            self._changed.notify_all()

    def dismiss(self, seat: int) -> None:
        with self._changed:
            self._dismissed.add(seat)
            self._changed.notify_all()

    def dismissed(self, seat: int) -> bool:
        return seat in self._dismissed

    def take(self, seat: int) -> Order | None:
        """Waits for one. None once the seat is dismissed."""
        with self._changed:
            self._seats.add(seat)
            while seat not in self._dismissed:
                working = self._seats - self._dismissed
                for place, order in enumerate(self._again):
                    if seat not in order.died_in or working.issubset(order.died_in):
                        return self._again.pop(place)
                if self._fresh:
                    return self._fresh.popleft()
                self._changed.wait()
        return None
