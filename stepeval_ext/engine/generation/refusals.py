"""Whether a speech service refused a text, which counts against it, or the whole set-up."""

from stepeval_ext.engine.generation.orders import Order

_FEW = 2


class Refusals:
    """A misspelt voice or a spending limit can come back as the same status as a bad text."""

    def __init__(self) -> None:
        self._refused: list[tuple[Order, str, float]] = []
        self._last_spoken: dict[str, float] = {}

    def refused(self, order: Order, voice: str, started: float) -> None:
        self._refused.append((order, voice, started))

    def spoke(self, voice: str, started: float) -> None:
        self._last_spoken[voice] = max(started, self._last_spoken.get(voice, started))

    def all(self) -> list[Order]:
        return [order for order, _, _ in self._refused]

    def sort(self) -> tuple[list[Order], list[Order]]:
        """Those that are the text's fault, since its voice spoke afterwards; and the doubtful."""
        own: list[Order] = []
        last: list[Order] = []
        mute: list[Order] = []
        for order, voice, started in self._refused:
            if self._last_spoken and voice not in self._last_spoken:
                mute.append(order)
            else:
                (own if self._last_spoken.get(voice, started) > started else last).append(order)
        # Some text has to come last.
        return (own + last, mute) if len(last) <= _FEW else (own, mute + last)
