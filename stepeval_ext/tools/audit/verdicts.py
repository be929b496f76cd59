"""From the verdicts of an audit's parts to what each check found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.clip_reading import MISSING
from stepeval_ext.tools.audit import comparisons, signal_probe, words_probe
from stepeval_ext.tools.audit.comparisons import VerdictPair
from stepeval_ext.tools.audit.findings import (
    JudgeAgreement,
    LeftOut,
    RepeatNoise,
    SignalFinding,
    WordsFinding,
)
from stepeval_ext.tools.audit.plan import AGAIN, FIRST, OTHER, SHIPPED
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample
from stepeval_ext.tools.audit.signal_probe import ALTERATIONS

SampleVerdict = tuple[AuditSample, str | Failure]


@dataclass(frozen=True)
class AuditVerdicts:
    prompt: AuditPrompt
    parts: Mapping[str, list[SampleVerdict]]

    def people(self) -> JudgeAgreement | None:
        pairs = [
            VerdictPair(c, c.people, verdict) for c, verdict in self._verdicts(FIRST) if c.people
        ]
        return comparisons.against_people(pairs, self.prompt) if pairs else None

    def other(self, name: str) -> JudgeAgreement | None:
        pairs = self._paired_with_first(OTHER)
        return comparisons.compare(name, pairs, self.prompt, shifts=True) if pairs else None

    def itself(self) -> RepeatNoise | None:
        if not (pairs := self._paired_with_first(AGAIN)):
            return None
        scored = [x for x in self._verdicts(FIRST) if x[0].iteration == pairs[0].sample.iteration]
        return comparisons.against_itself(pairs, scored, self.prompt)

    def words(self) -> list[WordsFinding]:
        own = any(sample.words for sample, _ in self.parts[FIRST])
        tests, found = own + bool(self.parts[SHIPPED]), []
        if self.parts[SHIPPED]:
            found.append(words_probe.in_shipped_clips(self._verdicts(SHIPPED), self.prompt, tests))
        if own:
            found.append(words_probe.in_manifest(self._verdicts(FIRST), tests))
        return found

    def signal(self) -> Iterator[SignalFinding]:
        twice = {pair.sample.item.id: pair for pair in self._paired_with_first(AGAIN)}
        for name in ALTERATIONS:
            triples = [
                signal_probe.VerdictTriple(sample, (verdict, pair.judge, pair.reference))
                for sample, verdict in self._verdicts(name)
                if (pair := twice.get(sample.item.id))
            ]
            yield signal_probe.effect_of(name, triples, self.prompt)

    def left_out(self) -> list[LeftOut]:
        return [
            LeftOut(part, sample.item.id, verdict.cause, verdict.detail)
            for part, rows in self.parts.items()
            for sample, verdict in rows
            if isinstance(verdict, Failure)
        ]

    def coverage(self) -> float:
        """Return the lowest coverage of any part, since a total could hide a small one's loss."""
        # A clip can only be missing where the user has allowed that.
        parts = [
            [verdict for _, verdict in rows if verdict != MISSING] for rows in self.parts.values()
        ]
        shares = [sum(isinstance(x, str) for x in part) / len(part) for part in parts if part]
        return 100 * min(shares, default=0)

    def _verdicts(self, part: str) -> list[tuple[AuditSample, str]]:
        return [
            (sample, verdict) for sample, verdict in self.parts[part] if isinstance(verdict, str)
        ]

    def _paired_with_first(self, part: str) -> list[VerdictPair]:
        first = {sample.item.id: verdict for sample, verdict in self._verdicts(FIRST)}
        return [
            VerdictPair(sample, verdict, first[sample.item.id])
            for sample, verdict in self._verdicts(part)
            if sample.item.id in first
        ]
