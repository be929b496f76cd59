"""Whether a clip holds any sound. Its one part is the clip."""

from collections.abc import Sequence

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.measures.neural import is_silent, samples_of


class Audibility:
    version = 2
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        """It needs no extra."""

    def fetch(self) -> None:
        """It has no model."""

    def compute(self, batch: Sequence[MeasureInputs]) -> list[bool]:
        return [not is_silent(samples_of(clip)) for (clip,) in batch]
