"""From the verdicts of an audit's parts to what each check found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.clip_reading import MISSING
from stepeval_ext.tools.audit import comparisons, signal_probe, words_probe
from stepeval_ext.tools.audit.alterations import ALTERATIONS
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.comparisons import Pair
from stepeval_ext.tools.audit.findings import (
    Comparison,
    LeftOut,
    Noise,
    SignalFinding,
    WordsFinding,
)
from stepeval_ext.tools.audit.inquiry import Inquiry
from stepeval_ext.tools.audit.plan import AGAIN, FIRST, OTHER, SHIPPED

Said = tuple[Case, str | Failure]


@dataclass(frozen=True)
class Evidence:
    inquiry: Inquiry
    parts: Mapping[str, list[Said]]

    def people(self) -> Comparison | None:
        pairs = [Pair(c, c.people, said) for c, said in self._verdicts(FIRST) if c.people]
        return comparisons.against_people(pairs, self.inquiry) if pairs else None

    def other(self, name: str) -> Comparison | None:
        pairs = self._beside_the_first(OTHER)
        return comparisons.compare(name, pairs, self.inquiry, shifts=True) if pairs else None

    def itself(self) -> Noise | None:
        if not (pairs := self._beside_the_first(AGAIN)):
            return None
        scored = [x for x in self._verdicts(FIRST) if x[0].iteration == pairs[0].case.iteration]
        return comparisons.against_itself(pairs, scored, self.inquiry)

    def words(self) -> list[WordsFinding]:
        own = any(case.words for case, _ in self.parts[FIRST])
        tests, found = own + bool(self.parts[SHIPPED]), []
        if self.parts[SHIPPED]:
            found.append(words_probe.in_shipped_clips(self._verdicts(SHIPPED), self.inquiry, tests))
        if own:
            found.append(words_probe.in_manifest(self._verdicts(FIRST), tests))
        return found

    def signal(self) -> Iterator[SignalFinding]:
        twice = {pair.case.item.id: pair for pair in self._beside_the_first(AGAIN)}
        for name in ALTERATIONS:
            triples = [
                signal_probe.Triple(case, (said, pair.judge, pair.reference))
                for case, said in self._verdicts(name)
                if (pair := twice.get(case.item.id))
            ]
            yield signal_probe.effect_of(name, triples, self.inquiry)

    def left_out(self) -> list[LeftOut]:
        return [
            LeftOut(part, case.item.id, said.cause, said.detail)
            for part, rows in self.parts.items()
            for case, said in rows
            if isinstance(said, Failure)
        ]

    def coverage(self) -> float:
        """Of the worst part, since a small one could be lost whole in a large total."""
        # A clip can only be missing where the user has allowed that.
        parts = [[said for _, said in rows if said != MISSING] for rows in self.parts.values()]
        shares = [sum(isinstance(x, str) for x in part) / len(part) for part in parts if part]
        return 100 * min(shares, default=0)

    def _verdicts(self, part: str) -> list[tuple[Case, str]]:
        return [(case, said) for case, said in self.parts[part] if isinstance(said, str)]

    def _beside_the_first(self, part: str) -> list[Pair]:
        first = {case.item.id: said for case, said in self._verdicts(FIRST)}
        return [
            Pair(case, said, first[case.item.id])
            for case, said in self._verdicts(part)
            if case.item.id in first
        ]
