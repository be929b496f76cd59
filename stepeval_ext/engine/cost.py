"""Money: the cost of a call, the estimate of a run, the budget, and what has been spent."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Answer, Judge, Question, Usage
from stepeval_ext.core.record import Spending
from stepeval_ext.io.console import format_dollars, pluralize
from stepeval_ext.services.prices import Price, Prices

ASSUMED_SECONDS = 10
"""The length that estimates assume for a clip that is not made yet."""
_FLEX_FACTOR = 0.5
_FREE = Price(input=0, output=0)
_ASCII_PER_TOKEN = 4
_MIN_ANSWERS_FOR_MEAN = 20
# The assumed length of an answer is a guess, and may be wrong by this factor either way.
_GUESS_ERROR = 4
# The longest answers arrive last, so those seen so far say little about the calls in flight.
_LONG_ANSWER_TOKENS, _LONGEST_SEEN_MARGIN = 8192, 1.5
_MAX_UNSPENT = 0.1
_ROUNDING = 1e-9


class CostModel:
    """The expected and the actual cost of one judge's calls. Both are None without a price."""

    def __init__(
        self, judge: Judge, prices: Prices, flex: bool, output_tokens: Sequence[int]
    ) -> None:
        """`output_tokens` are the lengths of this judge's stored answers."""
        self.price = prices.price_for(judge.identity.model) if judge.remote else _FREE
        self._prices, self._flex = prices, flex
        self._guessed = len(output_tokens) < _MIN_ANSWERS_FOR_MEAN
        guess = (self.price or _FREE).output_tokens
        self._output_tokens = round(guess if self._guessed else fmean(output_tokens))
        longest = max([self._output_tokens, *output_tokens])
        self._long_tokens = max(_LONG_ANSWER_TOKENS, round(_LONGEST_SEEN_MARGIN * longest))

    def expected_usage(self, question: Question) -> Usage:
        text = question.text
        ascii_count = len(text.encode("ascii", errors="ignore"))
        seconds = sum(clip.seconds for clip in question.clips)
        return Usage(
            # Chinese takes about one token for each character.
            text_tokens=ascii_count // _ASCII_PER_TOKEN + len(text) - ascii_count,
            audio_tokens=round(seconds * (self.price or _FREE).audio_tokens_per_second),
            output_tokens=self._output_tokens,
        )

    def expected_cost(self, usage: Usage) -> float | None:
        if self.price is None:
            return None
        return self.price.dollars(usage) * (_FLEX_FACTOR if self._flex else 1)

    def cost_range(self, usage: Usage) -> tuple[float, float]:
        """Return a low and a high `expected_cost`. They are equal once answers have been seen."""
        error = _GUESS_ERROR if self._guessed else 1
        low, high = (
            self.expected_cost(replace(usage, output_tokens=round(usage.output_tokens * factor)))
            for factor in (1 / error, error)
        )
        return low or 0, high or 0

    def long_answer_cost(self, usage: Usage) -> float:
        """Return the cost of a call that thinks for long. A flex call may get the full price."""
        return (self.price or _FREE).dollars(replace(usage, output_tokens=self._long_tokens))

    def actual_cost(self, answer: Answer, expected: Usage) -> float | None:
        """Price an answer. Counts that the service left out are taken from `expected`."""
        if self.price is None:
            return None
        usage = answer.usage
        if not usage.text_tokens + usage.audio_tokens:
            usage += Usage(expected.text_tokens, expected.audio_tokens)
        elif not usage.audio_tokens:
            audio = min(expected.audio_tokens, usage.text_tokens)
            usage = Usage(usage.text_tokens - audio, audio, usage.output_tokens)
        if answer.reply and not usage.output_tokens:
            usage += Usage(output_tokens=expected.output_tokens)
        # Another model may have answered and been billed. The budget needs the higher price.
        answering = self._prices.price_for(answer.model) or self.price
        dollars = max(self.price.dollars(usage), answering.dollars(usage))
        return dollars * (_FLEX_FACTOR if self._flex and not answer.full_price else 1)


@dataclass(frozen=True)
class GenerationEstimate:
    """The clips that a run still has to make."""

    clips: int = 0
    characters: int = 0
    """The length of the text that goes to a speech service."""
    usd: float | None = 0
    gemini_calls: int = 0
    """The calls that count against Gemini's daily quota for a speech model."""

    def __str__(self) -> str:
        cost = f"about {format_dollars(self.usd)}" if self.usd else format_dollars(self.usd)
        hosted = f", with {pluralize(self.characters, 'character')} for the speech service, {cost}"
        return f"{pluralize(self.clips, 'clip')} to make{hosted if self.characters else ''}."


@dataclass(frozen=True)
class CostEstimate:
    """The calls to judges that a run still has to make."""

    questions: int
    stored: int
    calls: int
    """Identical questions share one call."""
    usage: Usage
    usd: float | None
    usd_range: tuple[float, float]
    judges: tuple[str, ...]
    prices: str
    gemini_calls: int
    """The calls that count against the Gemini API's daily quota."""

    def __str__(self) -> str:
        start = f"{pluralize(self.questions, 'question')}, {self.stored:,} answered in the store"
        if not self.calls:
            return f"{start}: no call to make."
        cost = format_dollars(self.usd)
        cost = f"about {cost} at {self.prices}" if self.usd else cost
        if self.usd and self.usd_range[0] < self.usd_range[1]:
            low, high = map(format_dollars, self.usd_range)
            cost = f"{low} to {high} by how long it thinks; our guess is {cost}"
        return f"{start}: {pluralize(self.calls, 'call')} to {' and '.join(self.judges)}, {cost}."


def unknown_price(model: str, entry: str, unit: str) -> InputError:
    """Build the error for a budget with no price. `entry` is what the price file must hold."""
    return InputError(
        f"budget_usd is set, but {model} has no known price, so the budget could not be kept. "
        f"Write `{entry}`, for a million {unit}, in a file, and name it in the setting `prices`."
    )


class Budget:
    """Keeps a run within `budget_usd`. Judges and speech services share it, from their threads.

    The cost of a call to a judge is known only afterwards, so each call in flight reserves the
    cost of a long answer.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self.in_flight = 0
        self._lock = threading.Lock()
        self._reserved = 0.0
        self._max_cost = 0.0

    @property
    def exceeded(self) -> bool:
        return self.spent > self.limit + _ROUNDING

    def try_start(self, expected: float, long_answer: float) -> float | None:
        """Reserve for one call to a judge. Return the amount, or None if there is no room now."""
        with self._lock:
            room = self.limit + _ROUNDING - self.spent - self._reserved
            needed = amount = max(long_answer, _LONGEST_SEEN_MARGIN * self._max_cost)
            if not self.in_flight:
                # Otherwise a budget of a few long answers would be left mostly unspent.
                needed = max(expected, self._max_cost, min(amount, _MAX_UNSPENT * self.limit))
            if needed > room:
                return None
            self._reserved += amount
            self.in_flight += 1
            return amount

    def finish(self, reserved: float, cost: float) -> None:
        """Replace a call's reservation with its cost."""
        with self._lock:
            self.in_flight -= 1
            self._reserved = self._reserved - reserved if self.in_flight else 0.0
            self.spent += cost
            self._max_cost = max(self._max_cost, cost)

    def cost_of_lost_reply(self, expected: float) -> float:
        """Return what to count for a call that may have been billed."""
        return max(self._max_cost, expected)

    def try_spend(self, usd: float) -> bool:
        """Count a cost that is known in advance, if there is room for it."""
        with self._lock:
            if usd and self.spent + self._reserved + usd > self.limit + _ROUNDING:
                return False
            self.spent += usd
            return True

    def add(self, usd: float) -> None:
        """Count a cost that is already paid, or a refund if it is negative."""
        with self._lock:
            self.spent += usd


class CostTracker:
    """A run's budget, and its spending for the record."""

    def __init__(self, budget_usd: float | None) -> None:
        self.budget = Budget(math.inf if budget_usd is None else budget_usd)
        self.spending = Spending()
        self._lock = threading.Lock()

    def add(self, more: Spending) -> None:
        with self._lock:
            total = self.spending
            self.spending = Spending(
                answers=total.answers + more.answers,
                reused=total.reused + more.reused,
                imported=total.imported + more.imported,
                usage=total.usage + more.usage,
                usd=None if total.usd is None or more.usd is None else total.usd + more.usd,
                clips_made=total.clips_made + more.clips_made,
                unpriced_characters=total.unpriced_characters + more.unpriced_characters,
            )

    def summary(self) -> str:
        """Return the spending so far, for a progress bar."""
        tokens, usd = self.spending.usage.total, self.spending.usd
        return f"{tokens:,} tokens, {format_dollars(usd)}" if tokens or usd else ""
