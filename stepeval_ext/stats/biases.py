"""Permutation tests that separate a judge's bias from its noise."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.agreement import widen_for_zero_events
from stepeval_ext.stats.means import Floats, clustered_mean

_RESAMPLES = 19_999
_TOLERANCE = 1e-9


def permutation_p_value(options: Floats) -> float:
    """Return the one-sided p-value of a Monte Carlo permutation test. The seed is fixed.

    Args:
        options: In each row, the observed value and then the values that are equally likely
            under the null hypothesis. The test statistic is the sum over the rows.
    """
    rows = Counter(tuple(sorted(row)) for row in options.round(9).tolist() if any(row))
    rng, totals = np.random.default_rng(0), np.zeros(_RESAMPLES)
    for row, count in sorted(rows.items()):
        totals += rng.multinomial(count, [1 / len(row)] * len(row), _RESAMPLES) @ row
    observed = options[:, 0].round(9).sum()
    return (1 + int((totals >= observed - _TOLERANCE).sum())) / (1 + _RESAMPLES)


def excess_disagreement(triples: Sequence[Sequence[str]]) -> Floats:
    """Return how much more each of a clip's three verdicts disagrees than the other two do.

    If altering a clip has no effect, the verdict on the altered clip disagrees as often as each
    of the two verdicts on the original, however noisy the judge is.
    """

    def excess(verdict: str, first: str, second: str) -> float:
        return ((verdict != first) + (verdict != second)) / 2 - (first != second)

    return np.array([[excess(a, b, c), excess(b, a, c), excess(c, a, b)] for a, b, c in triples])


def excess_values(triples: Floats) -> Floats:
    """Return each of a clip's three values minus the mean of the other two."""
    excess: Floats = triples - (triples.sum(axis=1, keepdims=True) - triples) / 2
    return excess


@dataclass(frozen=True)
class LexicalObservation:
    """The label that a clip's voice suggests, the label of its words, and a judge's verdicts."""

    voice: str
    words: str
    verdicts: Collection[str]
    text: Hashable
    lang: str = ""


@dataclass(frozen=True)
class LexicalBias:
    """How much words that suggest a label raise the percentage of clips given that label."""

    with_words: float
    without_words: float
    effect: Score
    p: float


def lexical_bias(observations: Sequence[LexicalObservation]) -> LexicalBias | None:
    """Estimate the effect of the words. Returns None unless a voice has two kinds of words.

    Only clips of one voice and language are compared, so a judge that merely mistakes one voice
    for another shows no bias.
    """
    terms = list(_contrasts(observations))
    if not terms:
        return None
    suggests, hits, centred = (np.array([t[n] for t in terms], dtype=float) for n in (1, 2, 3))
    texts = [observation.text for observation, *_ in terms]
    weights = suggests**2 / (suggests**2).sum()
    effect = clustered_mean(100 * centred / suggests, weights, [""] * len(terms), texts)
    by_text: defaultdict[Hashable, float] = defaultdict(float)
    for text, term in zip(texts, suggests * centred, strict=True):
        by_text[text] += term
    sums = np.array([*by_text.values()])
    with_words = 100 * float(np.average(hits, weights=suggests.clip(min=0)))
    conflicts = int((suggests > 0).sum())
    effect = replace(effect, clips=conflicts)
    return LexicalBias(
        with_words=round(with_words, 8),
        without_words=abs(round(with_words - effect.value, 8)),
        effect=widen_for_zero_events(effect, 100, -100, 100),
        p=permutation_p_value(np.column_stack([sums, -sums])),
    )


def _contrasts(
    observations: Sequence[LexicalObservation],
) -> Iterator[tuple[LexicalObservation, float, bool, float]]:
    """Yield (observation, x - mean(x), y, y - mean(y)) for each clip and label.

    x is whether the words suggest the label, and y is whether the judge gave it.
    """
    groups: defaultdict[tuple[str, str], list[LexicalObservation]] = defaultdict(list)
    for observation in observations:
        groups[observation.voice, observation.lang].append(observation)
    for (voice, _), group in groups.items():
        conflicting = [observation for observation in group if observation.words != voice]
        labels = sorted({observation.words for observation in conflicting})
        # Words that match the voice may have been easier to act, so use them only if needed.
        compared = conflicting if len(labels) > 1 else group
        for label in labels:
            suggests = np.array([observation.words == label for observation in compared])
            hits = np.array([label in observation.verdicts for observation in compared])
            if not suggests.all():
                centred = suggests - suggests.mean(), hits, hits - hits.mean()
                yield from zip(compared, *centred, strict=True)
