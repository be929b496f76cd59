"""CIDEr-D and ROUGE-L, on tokens. How a caption becomes tokens is the caller's choice."""

import math
from collections import Counter
from collections.abc import Sequence

Tokens = Sequence[str]
_Gram = tuple[str, ...]
_ORDERS = (1, 2, 3, 4)
_SIGMA = 6
_BETA = 1.2


class CiderD:
    """Vedantam et al., 2015. From 0 to 10."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        """`references` has those of every row. An n-gram that all rows hold weighs nothing."""
        self._rows = len(references)
        self._rows_with = Counter(
            gram
            for row in references
            for gram in {gram for tokens in row for n in _ORDERS for gram in _grams(tokens, n)}
        )

    def __call__(self, candidate: Tokens, references: Sequence[Tokens]) -> float:
        total = sum(
            math.exp(-((len(candidate) - len(reference)) ** 2) / (2 * _SIGMA**2))
            * _clipped_cosine(self._weighted(candidate, n), self._weighted(reference, n))
            for reference in references
            for n in _ORDERS
        )
        return min(10.0, 10 * total / len(_ORDERS) / len(references))

    def _weighted(self, tokens: Tokens, n: int) -> dict[_Gram, float]:
        return {
            gram: count * math.log(self._rows / max(1, self._rows_with[gram]))
            for gram, count in _grams(tokens, n).items()
        }


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    """Lin, 2004, with the best precision and the best recall taken apart. From 0 to 1."""
    common = [_longest_subsequence(candidate, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(candidate)
    recall = max(n / len(tokens) for n, tokens in zip(common, references, strict=True) if n)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def _grams(tokens: Tokens, n: int) -> Counter[_Gram]:
    return Counter(tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1))


def _clipped_cosine(candidate: dict[_Gram, float], reference: dict[_Gram, float]) -> float:
    shared = sum(min(candidate.get(gram, 0), weight) * weight for gram, weight in reference.items())
    return shared and shared / (math.hypot(*candidate.values()) * math.hypot(*reference.values()))


def _longest_subsequence(one: Tokens, other: Tokens) -> int:
    above = [0] * (len(other) + 1)
    for token in one:
        row = [0]
        for n, theirs in enumerate(other):
            row.append(above[n] + 1 if token == theirs else max(above[n + 1], row[n]))
        above = row
    return above[-1]
