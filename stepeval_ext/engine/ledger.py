"""What an invocation has spent, and whether it must stop."""

import math
from dataclasses import dataclass, replace

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Answer, JudgeIdentity
from stepeval_ext.core.record import Spending
from stepeval_ext.engine.budget import Budget
from stepeval_ext.io.console import format_dollars, warn
from stepeval_ext.services.prices import same_model


@dataclass(frozen=True)
class Stop:
    cause: str
    detail: str
    bad_input: bool = False
    always_fails: bool = False
    """Whether the run fails even if its coverage is high enough."""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail.rstrip('.')}"


class Ledger:
    def __init__(self, budget_usd: float | None) -> None:
        self.spending = Spending()
        self.budget = Budget(math.inf if budget_usd is None else budget_usd)
        self.stop: Stop | None = None
        self.abandoned = False
        """Set when the user will not wait for the calls in flight."""
        self._models_seen: set[tuple[str, str]] = set()

    def halt(self, stop: Stop) -> None:
        self.stop = self.stop or stop

    def require_good_input(self) -> None:
        """Raise if the run stopped at a wrong key, model or setting."""
        if self.stop and self.stop.bad_input:
            raise InputError(f"{self.stop}. Verdicts from before are kept.")

    def halt_for_budget(self) -> None:
        detail = (
            f"{format_dollars(self.budget.spent)} is spent, and another call might pass "
            f"budget_usd={self.budget.limit:g}. Raise it to go on; it counts each run afresh"
        )
        self.halt(Stop("the budget is used up", detail, always_fails=True))

    def count(self, answer: Answer, cost: float | None) -> None:
        spent = self.spending
        usd = None if cost is None or spent.usd is None else spent.usd + cost
        self.spending = replace(
            spent, answers=spent.answers + 1, usage=spent.usage + answer.usage, usd=usd
        )

    def count_making(self, clips: int = 0, usd: float = 0, unpriced_characters: int = 0) -> None:
        spent = self.spending
        self.spending = replace(
            spent,
            clips_made=spent.clips_made + clips,
            usd=None if spent.usd is None else spent.usd + usd,
            unpriced_characters=spent.unpriced_characters + unpriced_characters,
        )

    def count_reused(self, answers: int) -> None:
        self.spending = replace(self.spending, reused=self.spending.reused + answers)

    def check_model(self, judge: JudgeIdentity, answered_by: str) -> None:
        if (judge.model, answered_by) not in self._models_seen:
            self._models_seen.add((judge.model, answered_by))
            if not same_model(judge.model, answered_by):
                warn(
                    f"{judge.model} was asked, but {answered_by} answered. The scores are that "
                    "model's, as the signature will say."
                )

    def note(self) -> str:
        tokens, usd = self.spending.usage.total, self.spending.usd
        return f"{tokens:,} tokens, {format_dollars(usd)}" if tokens or usd else ""
