"""What a judge's calls should cost, and what they did cost."""

from dataclasses import dataclass

from stepeval_ext.core.judging import Answer, Judge, Question, Usage
from stepeval_ext.services.prices import Price, Prices

_FLEX = 0.5
_FREE = Price(input=0, output=0)
_ASCII_A_TOKEN = 4


@dataclass(frozen=True)
class Tariff:
    price: Price | None
    """None where it is not known. Then no cost is known either."""
    prices: Prices
    flex: bool
    output_tokens: float

    @classmethod
    def of(cls, judge: Judge, prices: Prices, flex: bool, usual_output: float | None) -> "Tariff":
        price = prices.of(judge.identity.model) if judge.remote else _FREE
        return cls(price, prices, flex, usual_output or (price or _FREE).output_tokens)

    def expected_usage(self, question: Question) -> Usage:
        text = "".join(part for part in question.parts if isinstance(part, str))
        in_ascii = len(text.encode("ascii", errors="ignore"))
        seconds = sum(clip.seconds for clip in question.clips)
        return Usage(
            # Chinese takes about a token a character.
            text_tokens=in_ascii // _ASCII_A_TOKEN + len(text) - in_ascii,
            audio_tokens=round(seconds * (self.price or _FREE).audio_tokens_per_second),
            output_tokens=round(self.output_tokens),
        )

    def expected(self, question: Question) -> float | None:
        if self.price is None:
            return None
        return self.price.dollars(self.expected_usage(question)) * (_FLEX if self.flex else 1)

    def cost(self, question: Question, answer: Answer) -> float | None:
        """Where in doubt, the higher figure: a budget rests on this."""
        if self.price is None:
            return None
        usage, guess = answer.usage, self.expected_usage(question)
        if not usage.text_tokens + usage.audio_tokens:
            usage += Usage(guess.text_tokens, guess.audio_tokens)
        elif not usage.audio_tokens:
            audio = min(guess.audio_tokens, usage.text_tokens)
            usage = Usage(usage.text_tokens - audio, audio, usage.output_tokens)
        if answer.reply and not usage.output_tokens:
            usage += Usage(output_tokens=guess.output_tokens)
        # A request for one model may be answered, and billed, as another.
        answering = self.prices.of(answer.model) or self.price
        dollars = max(self.price.dollars(usage), answering.dollars(usage))
        return dollars * (_FLEX if self.flex and not answer.full_price else 1)
