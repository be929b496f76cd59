"""What the measures that run a neural model share."""

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import Samples, clip_bytes, mono

RATE = 16000
_SHORTEST = RATE // 10
_FAINTEST = 2 * 10 ** (-66 / 20)  # from peak to peak; a few steps of 16-bit dither stay under it


def samples_of(clip: Clip, rate: int = RATE) -> Samples:
    return mono(clip_bytes(clip), rate)


def is_silent(sound: Samples) -> bool:
    """Models make something of nothing: Whisper hears words in silence, and Audiobox quality."""
    return len(sound) <= _SHORTEST or float(np.ptp(sound)) < _FAINTEST
