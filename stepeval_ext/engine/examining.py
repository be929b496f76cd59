"""From clips to evidence: measurements and questions in turn, since each may lead to the other."""

from collections.abc import Sequence

from stepeval_ext.core.items import Clip
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.estimates import Estimate
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.engine.judging import Judging, Plan
from stepeval_ext.engine.ledger import Ledger
from stepeval_ext.engine.measuring import Measuring
from stepeval_ext.measures import make_measure


class Examining:
    """`estimate` and `check_ahead` fill their hearings with guesses, so give them spare ones."""

    def __init__(self, store: Store, settings: Settings, ledger: Ledger) -> None:
        self._judging = Judging(store, settings, ledger)
        self._measuring = Measuring(store)

    def estimate(self, hearings: Sequence[SampleState]) -> Estimate:
        return self._judging.estimate(self._rehearse(hearings)[0])

    def check_ahead(self, hearings: Sequence[SampleState], usd_before: float = 0) -> None:
        """Refuse now a run that would fail at a key, the budget or a model after hours of work."""
        plan, unmeasured = self._rehearse(hearings)
        self._judging.check_ahead(plan, usd_before)
        if unmeasured or plan.work:
            cards = {id(h.card): h.card for h in hearings if isinstance(h.take.clip, Clip)}
            for instrument in {each for card in cards.values() for each in card.measures}:
                make_measure(instrument).fetch()

    def examine(self, hearings: Sequence[SampleState]) -> None:
        # Measures go first: they are free, and a fault in one then costs no call.
        self._measuring.measure(hearings)
        self._judging.hear(hearings)
        while self._measuring.measure(hearings):
            self._judging.hear(hearings)

    def _rehearse(self, hearings: Sequence[SampleState]) -> tuple[Plan, int]:
        plan, unmeasured = Plan(), self._measuring.rehearse(hearings)
        while self._judging.rehearse(hearings, plan):
            unmeasured += self._measuring.rehearse(hearings)
        return plan, unmeasured
