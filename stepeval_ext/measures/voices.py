"""How alike two voices are: the cosine of their embeddings. Its parts: a clip and a reference."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.neural import RATE, is_silent, samples_of
from stepeval_ext.measures.voice_encoders import KINDS, encoder_for
from stepeval_ext.measures.voice_encoders import RESEMBLYZER as RESEMBLYZER
from stepeval_ext.services.local_models import explain_load_errors

Embed = Callable[[Sequence[Samples]], Sequence[Samples | None]]
"""None for a sound in which it finds no voice."""
_SHORTEST = RATE // 2


class VoiceSimilarity:
    version = 2
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        self._references: dict[str, Samples | None] = {}
        self._encoder = encoder_for(self._model)

    def fetch(self) -> None:
        self._encoder.fetch()

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        """None where the clip has no voice."""
        new = {ref.sha256: ref for _, ref in batch if ref.sha256 not in self._references}
        clips = [clip for clip, _ in batch]
        found = self._embed([samples_of(clip) for clip in (*clips, *new.values())])
        self._references.update(zip(new, found[len(clips) :], strict=True))
        similarities = []
        for embedding, (_, reference) in zip(found, batch, strict=False):
            if (wanted := self._references[reference.sha256]) is None:
                raise ValueError(f"no voice is heard in the reference {reference.path}")
            similarities.append(None if embedding is None else _cosine(embedding, wanted))
        return similarities

    @cached_property
    def _embed(self) -> Embed:
        with explain_load_errors(self._model, KINDS):
            encode = self._encoder.load()

        def embed(sound: Samples) -> Samples | None:
            found = None if len(sound) < _SHORTEST or is_silent(sound) else encode(sound)
            if found is not None and not (np.isfinite(found).all() and found.any()):
                raise ValueError("the model gave an embedding with no direction")
            return found

        # Clip by clip: with padding, an embedding would depend on the other clips of its batch.
        return lambda sounds: [embed(sound) for sound in sounds]


def _cosine(a: Samples, b: Samples) -> float:
    return float(np.clip(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)), -1, 1))
