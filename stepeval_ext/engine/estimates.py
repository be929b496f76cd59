"""What a run still has to ask, and what that should cost."""

from collections.abc import Iterable
from dataclasses import dataclass

from stepeval_ext.core.judging import Question, Usage
from stepeval_ext.engine.tariff import Tariff
from stepeval_ext.io.console import format_dollars, pluralize

ASSUMED_SECONDS = 10
"""Of a clip that is not made yet."""


@dataclass(frozen=True)
class Unmade:
    """The clips that a run still has to make."""

    clips: int = 0
    characters: int = 0
    """Of text for a speech service."""
    usd: float | None = 0

    def __str__(self) -> str:
        cost = f"about {format_dollars(self.usd)}" if self.usd else format_dollars(self.usd)
        hosted = f", with {pluralize(self.characters, 'character')} for the speech service, {cost}"
        return f"{pluralize(self.clips, 'clip')} to make{hosted if self.characters else ''}."


@dataclass(frozen=True)
class Estimate:
    questions: int
    stored: int
    calls: int
    """Fewer than the questions left, where some are the same in every byte."""
    usage: Usage
    usd: float | None
    judges: tuple[str, ...]
    prices: str

    def __str__(self) -> str:
        start = f"{pluralize(self.questions, 'question')}, {self.stored:,} answered in the store"
        if not self.calls:
            return f"{start}: no call to make."
        cost = (
            f"about {format_dollars(self.usd)} at {self.prices}"
            if self.usd
            else format_dollars(self.usd)
        )
        return f"{start}: {pluralize(self.calls, 'call')} to {' and '.join(self.judges)}, {cost}."


def priced(calls: Iterable[tuple[Tariff, Question]]) -> tuple[Usage, float | None]:
    usage, costs = Usage(), []
    for tariff, question in calls:
        usage += tariff.expected_usage(question)
        costs.append(tariff.expected(question))
    return usage, None if None in costs else sum(cost or 0 for cost in costs)
