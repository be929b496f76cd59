"""Storing what a system makes, as it arrives."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import ClipIndex, add_clip
from stepeval_ext.engine.generation.orders import Batch, Order
from stepeval_ext.engine.ledger import Ledger
from stepeval_ext.io.audio import as_plain_wav, inspect_clip
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.io.console import Advance

_NOT_MADE = Failure("service", "not made before the run stopped")
_LASTING_AFTER = 10


class Delivery:
    """Of one iteration. A system's own failure is a result, and is stored like a clip."""

    def __init__(
        self, title: str, cache_dir: Path, index: ClipIndex, ledger: Ledger, proven: bool
    ) -> None:
        self._title, self._cache_dir, self._index, self._ledger = title, cache_dir, index, ledger
        self._proven = proven
        self._results: dict[str, Clip | Failure] = {}
        self._unstored: list[str] = []

    def batch(self, orders: Sequence[Order], advance: Advance) -> Batch:
        return Batch(orders, partial(self._deliver, advance), lambda: self._proven)

    def finish(self) -> None:
        """Failures that no good clip follows may have a passing cause, such as a full disk."""
        if self._proven and len(self._unstored) < _LASTING_AFTER:
            self._store()

    def result(self, order: Order) -> Clip | Failure:
        return self._results.get(order.key) or order.failure or _NOT_MADE

    def _deliver(self, advance: Advance, order: Order, made: bytes | Failure) -> None:
        result = self._results[order.key] = made if isinstance(made, Failure) else self._clip(made)
        if isinstance(result, Clip) or result.fault == "system":
            self._unstored.append(order.key)
        if isinstance(result, Clip):
            self._proven = True
            self._ledger.count_making(clips=1)
            self._store()
        advance("clips")

    def _store(self) -> None:
        while self._unstored:
            key = self._unstored.pop()
            self._index.add(key, self._results[key])

    def _clip(self, data: bytes) -> Clip | Failure:
        try:
            wav = as_plain_wav(data, f"What {self._title} made")
        except BadAudioError as error:
            return error.failure
        return inspect_clip(add_clip(self._cache_dir, wav))
