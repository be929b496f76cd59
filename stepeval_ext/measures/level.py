"""A clip's mean absolute amplitude, over all its channels at its own rate. Input: the clip."""

from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import clip_bytes, decode


class Level(Measure):
    version = 1
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float]:
        sounds = (decode(clip_bytes(clip))[0] for (clip,) in batch)
        return [float(np.abs(samples).mean(dtype=float)) for samples in sounds]
