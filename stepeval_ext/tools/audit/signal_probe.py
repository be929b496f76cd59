"""Does the verdict change with loudness or encoding alone, beyond the judge's own noise?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepeval_ext.stats.agreement import widen_for_zero_events
from stepeval_ext.stats.biases import excess_changes, excess_values, randomisation_p
from stepeval_ext.stats.means import clustered_mean
from stepeval_ext.tools.audit.alterations import ALTERATIONS
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.comparisons import differences
from stepeval_ext.tools.audit.findings import SignalFinding, result_of
from stepeval_ext.tools.audit.inquiry import Inquiry

# For each alteration: more changes than noise explains, a higher score, and a lower one.
_TESTS = 3 * len(ALTERATIONS)


@dataclass(frozen=True)
class Triple:
    """The verdicts on an altered copy, on the original, and on the original asked again."""

    case: Case
    verdicts: tuple[str, str, str]


def effect_of(alteration: str, triples: Sequence[Triple], inquiry: Inquiry) -> SignalFinding:
    if not triples:
        return SignalFinding(alteration, "too_few")
    count = len(triples)
    changes = excess_changes([triple.verdicts for triple in triples])
    texts = [triple.case.item.text or triple.case.item.id for triple in triples]
    labels = [triple.case.item.label for triple in triples]
    effect = clustered_mean(100 * changes[:, 0], np.full(count, 1 / count), labels, texts)
    effect = widen_for_zero_events(effect, 100, -100, 100)
    chances, shift = [randomisation_p(changes)], None
    # A noisy judge that is pushed toward its usual answer changes less, yet its score moves.
    if scored := [triple for triple in triples if triple.case.item.label]:
        worths = [[inquiry.worth(t.case.item, verdict) for verdict in t.verdicts] for t in scored]
        gains = excess_values(np.array(worths))
        chances += [randomisation_p(gains), randomisation_p(-gains)]
        rows = [
            (triple.case, float(gain)) for triple, gain in zip(scored, gains[:, 0], strict=True)
        ]
        shift = differences(rows, inquiry.metric)[inquiry.metric.name]
    p = min(1.0, _TESTS * min(chances))
    noise = 100 * sum(triple.verdicts[1] != triple.verdicts[2] for triple in triples) / count
    changed = round(noise + effect.value, 8)
    return SignalFinding(alteration, result_of(p, effect), changed, noise, effect, shift, p)
