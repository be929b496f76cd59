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
USUAL_ORDER, OTHER_ORDER = "verdict", "verdict_in_other_order"
"""The names of a row's two requests."""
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


@dataclass(frozen=True)
class PairJudging:
    """A question, with each row's usual order of the clips."""

    question: PairQuestion
    goes_first: Callable[[Item], bool]
    """Whether the scored clip is heard first. That should be so for about half of the rows."""

    def request(self, item: Item, clip: Clip, name: str = USUAL_ORDER) -> JudgeRequest:
        """Set `clip` against the row's baseline, in `USUAL_ORDER` or in `OTHER_ORDER`."""
        place, baseline = self.place(item, name), item.inputs[BASELINE]
        clips = (clip, baseline) if place == FIRST else (baseline, clip)
        other_name = OTHER_ORDER if name == USUAL_ORDER else USUAL_ORDER

        def parse(reply: str) -> str | None:
            choice = reply.strip() if reply.strip() in CHOICES else self.question.read(reply)
            if choice in (None, TIE):
                return choice
            return WIN if choice == place else LOSS

        return JudgeRequest(
            name,
            self.question.ask(item, *clips),
            parse,
            placeholder=TIE,
            for_listeners=(ListenerQuestion(_LISTENERS_QUESTION, _LISTENERS_CHOICES, item.text),),
            in_other_order=lambda: self.request(item, clip, other_name),
        )

    def place(self, item: Item, name: str) -> str:
        """Return where the scored clip is heard in one of the two requests."""
        return FIRST if self.goes_first(item) == (name == USUAL_ORDER) else SECOND

    def mean_of_orders(self) -> Criterion:
        """Build the criterion for a `win_rate` that hears each row in both orders."""

        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            verdicts = self._verdicts(item, clip, scoring, USUAL_ORDER, OTHER_ORDER)
            return {WIN_RATE.name: sum(POINTS[each] for each in verdicts) / 2}

        return Criterion((WIN_RATE,), score, uses_judge=True, missing_input=missing_baseline)

    def order_flips(self) -> Criterion:
        def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
            # The win rate starts with the usual order, so both questions go out together.
            other, usual = self._verdicts(item, clip, scoring, OTHER_ORDER, USUAL_ORDER)
            return {ORDER_FLIPS.name: 100.0 * (other != usual)}

        return Criterion((ORDER_FLIPS,), score, uses_judge=True, missing_input=missing_baseline)

    def _verdicts(self, item: Item, clip: Clip, scoring: ScoringContext, *names: str) -> list[str]:
        return [scoring.verdict(self.request(item, clip, name)).value for name in names]


def missing_baseline(item: Item) -> str | None:
    return None if BASELINE in item.inputs else "the baseline's clip"
