"""The similarity of a clip to a reference, which the voice and emotion measures share."""

from collections.abc import Callable, Sequence

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import MeasureInputs
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import is_silent, load_samples

Embed = Callable[[Samples], Samples | None]
"""Returns a sound's embedding, or None if it finds no voice in the sound."""


class ReferenceSimilarity:
    """Compares clips with their references, and embeds each reference once.

    Args:
        embed: The loaded model.
        min_samples: The length of the shortest sound that the model is given.
        cosine: Computes the cosine of two embeddings. Each measure has its own, because the
            order of the float32 operations changes the last digits of stored values.
    """

    def __init__(
        self, embed: Embed, min_samples: int, cosine: Callable[[Samples, Samples], float]
    ) -> None:
        self._embed, self._min_samples, self._cosine = embed, min_samples, cosine
        self._references: dict[str, Samples | None] = {}

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        """Return the cosine for each clip and reference, or None if the clip has no voice."""
        # One clip at a time: with padding, an embedding would depend on the rest of the batch.
        return [self._similarity(clip, reference) for clip, reference in batch]

    def _similarity(self, clip: Clip, reference: Clip) -> float | None:
        if reference.sha256 not in self._references:
            self._references[reference.sha256] = self._embedding(reference)
        if (target := self._references[reference.sha256]) is None:
            raise ValueError(f"the reference {reference.path} is silent, too short or has no voice")
        embedding = self._embedding(clip)
        return None if embedding is None else float(np.clip(self._cosine(embedding, target), -1, 1))

    def _embedding(self, clip: Clip) -> Samples | None:
        sound = load_samples(clip)
        if len(sound) < self._min_samples or is_silent(sound):
            return None
        embedding = self._embed(sound)
        if embedding is not None and not 0 < np.linalg.norm(embedding) < np.inf:
            raise ValueError(f"the model's embedding of {clip.path} is zero or not finite")
        return embedding
