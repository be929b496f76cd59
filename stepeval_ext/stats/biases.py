"""Tests that tell a judge's bias from its noise."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stepeval_ext.core.outcomes import Score
from stepeval_ext.stats.agreement import widen_for_zero_events
from stepeval_ext.stats.means import Floats, clustered_mean

_DRAWS = 19_999
_ROUNDING = 1e-9


def randomisation_p(options: Floats) -> float:
    """The chance of a sum as large as the first column's, had each row's column been drawn by lot.

    Seeded, so that the same verdicts always give the same answer.
    """
    rows = Counter(tuple(sorted(row)) for row in options.round(9).tolist() if any(row))
    random, totals = np.random.default_rng(0), np.zeros(_DRAWS)
    for row, count in sorted(rows.items()):
        totals += random.multinomial(count, [1 / len(row)] * len(row), _DRAWS) @ row
    observed = options[:, 0].round(9).sum()
    return (1 + int((totals >= observed - _ROUNDING).sum())) / (1 + _DRAWS)


def excess_changes(triples: Sequence[Sequence[str]]) -> Floats:
    """For each of a clip's three verdicts: its disagreement with the others, less theirs.

    If altering a clip does nothing, its verdict is the odd one out just as often as either
    verdict on the original, however noisy the judge is.
    """

    def excess(own: str, one: str, other: str) -> float:
        return ((own != one) + (own != other)) / 2 - (one != other)

    return np.array([[excess(a, b, c), excess(b, a, c), excess(c, a, b)] for a, b, c in triples])


def excess_values(triples: Floats) -> Floats:
    """Each of a clip's three values, less the mean of the other two."""
    excess: Floats = triples - (triples.sum(axis=1, keepdims=True) - triples) / 2
    return excess


@dataclass(frozen=True)
class WordsObservation:
    """A clip whose voice and words are both known, and what a judge heard in it."""

    voice: str
    words: str
    heard: Collection[str]
    text: Hashable
    lang: str = ""


@dataclass(frozen=True)
class LexicalBias:
    """How much words that suggest a label raise the percentage of clips given that label."""

    with_words: float
    without_words: float
    effect: Score
    p: float


def lexical_bias(readings: Sequence[WordsObservation]) -> LexicalBias | None:
    """None unless some voice was heard with two kinds of words.

    Only clips of one voice and language are compared, so a judge that merely mistakes one voice
    for another shows no pull.
    """
    terms = list(_contrasts(readings))
    if not terms:
        return None
    suggests, hits, centred = (np.array([t[n] for t in terms], dtype=float) for n in (1, 2, 3))
    texts = [reading.text for reading, *_ in terms]
    weights = suggests**2 / (suggests**2).sum()
    effect = clustered_mean(100 * centred / suggests, weights, [""] * len(terms), texts)
    by_text: defaultdict[Hashable, float] = defaultdict(float)
    for text, term in zip(texts, suggests * centred, strict=True):
        by_text[text] += term
    sums = np.array([*by_text.values()])
    with_words = 100 * float(np.average(hits, weights=suggests.clip(min=0)))
    conflicts = int((suggests > 0).sum())
    effect = Score(effect.value, effect.stderr, effect.low, effect.high, conflicts)
    return LexicalBias(
        with_words=round(with_words, 8),
        without_words=abs(round(with_words - effect.value, 8)),
        effect=widen_for_zero_events(effect, 100, -100, 100),
        p=randomisation_p(np.column_stack([sums, -sums])),
    )


def _contrasts(
    readings: Sequence[WordsObservation],
) -> Iterator[tuple[WordsObservation, float, bool, float]]:
    """For a clip and a label: whether its words suggest it, centred; whether it was heard; and
    the same centred."""
    groups: defaultdict[tuple[str, str], list[WordsObservation]] = defaultdict(list)
    for reading in readings:
        groups[reading.voice, reading.lang].append(reading)
    for (voice, _), group in groups.items():
        at_odds = [reading for reading in group if reading.words != voice]
        labels = sorted({reading.words for reading in at_odds})
        # Words that suit the voice may have been easier to act, so they are the last resort.
        compared = at_odds if len(labels) > 1 else group
        for label in labels:
            suggests = np.array([reading.words == label for reading in compared])
            hits = np.array([label in reading.heard for reading in compared])
            if not suggests.all():
                centred = suggests - suggests.mean(), hits, hits - hits.mean()
                yield from zip(compared, *centred, strict=True)
