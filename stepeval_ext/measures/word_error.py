"""Word error in percent. Inputs: text, transcript, language."""

import string
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec

_WRITTEN_WITHOUT_SPACES = ("zh", "yue", "ja", "th")
_CHINESE = ("zh", "yue")


class WordError(Measure):
    """By Seed-TTS's convention. The option `by_character` names more languages to count so."""

    version = None
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        self._by_character = {*_WRITTEN_WITHOUT_SPACES, *dict(spec.options).get("by_character", ())}

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        return [self._percent(*inputs) for inputs in batch]

    def _percent(self, text: str, transcript: str, lang: str) -> float | None:
        """Return the error rate, which can exceed 100, or None if the text has no words."""
        import jiwer

        reference, hypothesis = self._tokens(text, transcript, lang)
        if not reference:
            return None
        if lang in _CHINESE and "着" in reference:
            hypothesis = _with_simplified_zhe(hypothesis, reference)
        edits = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
        errors: int = edits.substitutions + edits.deletions + edits.insertions
        return 100 * errors / len(reference)

    def _tokens(self, text: str, transcript: str, lang: str) -> tuple[list[str], list[str]]:
        if lang == "zh":
            transcript = self._simplifier.convert(transcript)
        by_character = lang in self._by_character
        return _split(text, by_character), _split(transcript, by_character)

    @cached_property
    def _simplifier(self) -> Any:
        from opencc import OpenCC

        return OpenCC("t2s")


class TokenError(WordError):
    """For a benchmark with its own rules. Both texts come cleaned, with a space between tokens.

    Chinese and Cantonese must come as characters. Both sides are simplified.
    """

    def _tokens(self, text: str, transcript: str, lang: str) -> tuple[list[str], list[str]]:
        if lang not in _CHINESE:
            return text.split(), transcript.split()
        # Joined, since a character's simplified form can depend on its neighbours.
        ours, heard = (self._simplifier.convert("".join(x.split())) for x in (text, transcript))
        return list(ours), list(heard)


def _with_simplified_zhe(hypothesis: list[str], reference: list[str]) -> list[str]:
    """Replace 著 with 着, except in a word that the reference also writes with 著.

    Traditional 著 is 着 in 跟着 but stays in 显著, and OpenCC's `t2s` never changes it. Its `tw2s`
    does, but it corrupts simplified text: 显著 becomes 显着, and some 么 become 幺.
    """
    pairs, padded = set(pairwise(reference)), ["", *hypothesis, ""]
    return [
        "着" if token == "著" and pairs.isdisjoint({(before, token), (token, after)}) else token
        for before, token, after in zip(padded, hypothesis, padded[2:], strict=False)
    ]


def _split(text: str, by_character: bool) -> list[str]:
    from zhon import hanzi

    punctuation = (string.punctuation + hanzi.punctuation).replace("'", "")
    text = text.translate(str.maketrans("", "", punctuation))
    if by_character:
        return list("".join(text.split()))
    return text.lower().split()
