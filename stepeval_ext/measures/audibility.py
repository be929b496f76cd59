"""Whether a clip has any sound. Input: the clip. Other measures read clips through here too."""

from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples, clip_bytes, mono

RATE = 16000
_MIN_SAMPLES = RATE // 10
_MIN_PEAK_TO_PEAK = 2 * 10 ** (-66 / 20)  # a few steps of 16-bit dither stay below this


class Audibility(Measure):
    version = 2
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[bool]:
        return [not is_silent(load_samples(clip)) for (clip,) in batch]


def load_samples(clip: Clip) -> Samples:
    """Decode the clip to mono at `RATE`."""
    return mono(clip_bytes(clip), RATE)


def is_silent(sound: Samples) -> bool:
    """Return whether the sound is too short or too quiet to give to a model.

    Models give results even for silence: Whisper writes words, and Audiobox rates its quality.
    """
    return len(sound) <= _MIN_SAMPLES or float(np.ptp(sound)) < _MIN_PEAK_TO_PEAK
