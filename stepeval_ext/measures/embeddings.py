"""The similarity of a clip to a reference, which the voice and emotion measures share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import is_silent, load_samples
from stepeval_ext.services.local_models import explain_load_errors, model_folder

Embed = Callable[[Samples], Samples | None]
"""Returns a sound's embedding, or None if it finds no voice in the sound."""


class ReferenceSimilarity(ABC):
    """A measure that compares clips with their references, and embeds each reference once."""

    min_samples: int
    """The length of the shortest sound that the model is given."""
    supported_models: str
    load: Callable[[LocalModel], Embed]

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        self._references: dict[str, Samples | None] = {}

    @abstractmethod
    def cosine(self, a: Samples, b: Samples) -> float:
        """Compare two embeddings. The order of float32 operations affects stored values."""

    def fetch(self) -> None:
        model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        """Return the cosine for each clip and reference, or None if the clip has no voice."""
        embed = self._embed
        # One clip at a time: with padding, an embedding would depend on the rest of the batch.
        return [self._similarity(embed, clip, reference) for clip, reference in batch]

    @cached_property
    def _embed(self) -> Embed:
        with explain_load_errors(self._model, self.supported_models):
            return self.load(self._model)

    def _similarity(self, embed: Embed, clip: Clip, reference: Clip) -> float | None:
        if reference.sha256 not in self._references:
            self._references[reference.sha256] = self._embedding(embed, reference)
        if (target := self._references[reference.sha256]) is None:
            raise ValueError(f"the reference {reference.path} is silent, too short or has no voice")
        embedding = self._embedding(embed, clip)
        return None if embedding is None else float(np.clip(self.cosine(embedding, target), -1, 1))

    def _embedding(self, embed: Embed, clip: Clip) -> Samples | None:
        sound = load_samples(clip)
        if len(sound) < self.min_samples or is_silent(sound):
            return None
        embedding = embed(sound)
        if embedding is not None and not 0 < np.linalg.norm(embedding) < np.inf:
            raise ValueError(f"the model's embedding of {clip.path} is zero or not finite")
        return embedding
