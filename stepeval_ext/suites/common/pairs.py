"""Judging a clip against a baseline's clip of the same row, in one order or in both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.judging import JudgeRequest, ListenerQuestion, Question
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, MetricValues, ScoringContext

BASELINE = "baseline"
"""The key of the clip to beat, in an item's `inputs`."""
FIRST, SECOND, TIE = CHOICES = "first", "second", "tie"
"""What a judge may answer."""
WIN, LOSS = "win", "loss"
"""With `TIE`, the verdicts. They are about the clip that is scored, wherever it was heard."""
POINTS = {WIN: 100.0, TIE: 50.0, LOSS: 0.0}

WIN_RATE = Metric("win_rate", True, low=0, high=100, failure_value=POINTS[LOSS], margin=5)
# A judge that picks a winner at random has 50, and one that goes by the order alone has 100.
ORDER_FLIPS = Metric(
    "order_flips", False, low=0, high=100, failure_value=0, informational=True, distrust_above=50
)
"""The percentage of pairs whose verdict changes when the two clips change places."""

_LISTENERS_QUESTION = {
    "en": "Which says this text better, the reference or the clip?",
    "zh": "参考录音和这段音频，哪一个把这段文字说得更好？",
}
_LISTENERS_CHOICES = {
    LOSS: {"en": "The reference", "zh": "参考录音"},
    WIN: {"en": "The clip", "zh": "这段音频"},
    TIE: {"en": "About the same", "zh": "差不多"},
}


@dataclass(frozen=True)
class PairQuestion:
    """Asks a judge which of a row's two clips is better."""

    ask: Callable[[Item, Clip, Clip], Question]
    """Builds the question, given the clips in the order that they are heard."""
    read: Callable[[str], str | None]
    """Turns a reply into one of `CHOICES`, or into None if it is not clear."""
    prompt_digest: str
    judge_options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)

    def request(self, item: Item, clip: Clip, goes_first: bool) -> JudgeRequest:
        """Set `clip` against the row's baseline. `goes_first` says where `clip` is heard."""
        place, baseline = FIRST if goes_first else SECOND, item.inputs[BASELINE]
        clips = (clip, baseline) if goes_first else (baseline, clip)

        def parse(reply: str) -> str | None:
            choice = reply.strip() if reply.strip() in CHOICES else self.read(reply)
            if choice in (None, TIE):
                return choice
            return WIN if choice == place else LOSS

        return JudgeRequest(
            f"heard_{place}",
            self.ask(item, *clips),
            parse,
            placeholder=TIE,
            for_listeners=(ListenerQuestion(_LISTENERS_QUESTION, _LISTENERS_CHOICES, item.text),),
        )

    def order_flips(self, goes_first: Callable[[Item], bool]) -> Criterion:
        """Build the criterion that hears both orders. `goes_first` gives a row's usual one."""

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            # Another criterion asks for the usual order, so both questions go out together.
            orders = not goes_first(item), goes_first(item)
            other, usual = (scoring.verdict(self.request(item, clip, each)) for each in orders)
            return {ORDER_FLIPS.name: 100.0 * (other.value != usual.value)}

        return Criterion((ORDER_FLIPS,), score, uses_judge=True, missing_input=missing_baseline)

    def in_both_orders(self) -> tuple[Criterion, Criterion]:
        """Return the criteria for `win_rate` as the mean of the two orders, and `order_flips`."""

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            verdicts = [scoring.verdict(self.request(item, clip, each)) for each in (True, False)]
            return {WIN_RATE.name: sum(POINTS[each.value] for each in verdicts) / 2}

        win_rate = Criterion((WIN_RATE,), score, uses_judge=True, missing_input=missing_baseline)
        return win_rate, self.order_flips(lambda item: True)


def missing_baseline(item: Item) -> str | None:
    return None if BASELINE in item.inputs else "the baseline's clip"
