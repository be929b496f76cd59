"""Word error in percent, by Seed-TTS's convention. Inputs: text, transcript, language."""

import string
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.services.extras import require_extra

_WRITTEN_WITHOUT_SPACES = ("zh", "yue", "ja", "th")


class WordError:
    version = None
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        for module in ("jiwer", "zhon", "opencc"):
            require_extra("measures", module, "Word error")

    def fetch(self) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        return [self._percent(*inputs) for inputs in batch]

    def _percent(self, text: str, transcript: str, lang: str) -> float | None:
        """Return the error rate, which can exceed 100, or None if the text has no words."""
        import jiwer

        if lang == "zh":
            transcript = self._simplifier.convert(transcript)
        reference, hypothesis = self._tokens(text, lang), self._tokens(transcript, lang)
        if not reference:
            return None
        edits = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
        errors: int = edits.substitutions + edits.deletions + edits.insertions
        return 100 * errors / len(reference)

    def _tokens(self, text: str, lang: str) -> list[str]:
        text = text.translate(self._no_punctuation)
        if lang in _WRITTEN_WITHOUT_SPACES:
            return list("".join(text.split()))
        return text.lower().split()

    @cached_property
    def _no_punctuation(self) -> dict[int, None]:
        from zhon import hanzi

        return dict.fromkeys(map(ord, (string.punctuation + hanzi.punctuation).replace("'", "")))

    @cached_property
    def _simplifier(self) -> Any:
        from opencc import OpenCC

        return OpenCC("t2s")
