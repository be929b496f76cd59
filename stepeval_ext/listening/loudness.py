"""Whether a trial's recordings are matched for loudness, and the gains that match them.

People prefer the louder of two sounds, and a system's level says nothing of its quality.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.edits import INSTRUCTION
from stepeval_ext.core.items import Item
from stepeval_ext.io.audio import Samples
from stepeval_ext.listening.prompts import language_code

_TARGET_LUFS = -26
# A clip that is little but a click must not make the others of its row too quiet to hear.
_LOWEST_LUFS = -36
_BLOCK_SECONDS = 0.4  # the least that the standard can measure
_LOUDNESS_WORDS = re.compile(
    r"volume|\bloud|quiet|\bsoft(er|ly)|\bgain\b|\blevel|amplif|attenuat|decibel|(?<![a-z])db\b"
    r"|\bfade|\bturn\b.*\b(up|down)\b|\b(raise|lower)\b.*\bvoice|whisper|shout|\byell(?!ow)|scream"
    "|音量|响度|分贝|[大小轻低高]声|声音?.{0,3}[大小轻响]|耳语|悄悄|喊|吼|淡[入出]",
    re.IGNORECASE,
)
_LANGUAGES_OF_WORDS = ("en", "zh")


def loudness_counts(item: Item, aspect: str) -> bool:
    """Return whether a question about this aspect of the row may be about loudness."""
    if aspect == "preservation":  # the level is among the things to be kept
        return True
    if aspect not in ("request", "effectiveness"):  # listeners are not told what was asked for
        return False
    instruction = item.details.get(INSTRUCTION, "")
    # Another language has other words. A row with none is not speech, and to add or remove one of
    # its sounds is to change its level.
    if instruction and language_code(item) not in _LANGUAGES_OF_WORDS:
        return True
    # Not the spoken words: one gain for the whole clip keeps a shout louder than the rest of it.
    asked = item.what_is_asked if aspect == "request" else f"{item.label} {instruction}"
    return bool(_LOUDNESS_WORDS.search(asked))


def matching_gains(sounds: Sequence[tuple[Samples, int]]) -> list[float]:
    """Return the factors that bring sounds, each with its rate, to one loudness.

    That is `_TARGET_LUFS`, or less if a peak would pass full scale. Silence stays as it is.
    """
    levels = [_lufs(samples, rate) for samples, rate in sounds]
    highest = [
        level - 20 * math.log10(np.abs(samples).max())
        for level, (samples, _) in zip(levels, sounds, strict=True)
        if math.isfinite(level)
    ]
    target = max(_LOWEST_LUFS, min([_TARGET_LUFS, *highest]))
    return [10 ** ((target - level) / 20) if math.isfinite(level) else 1.0 for level in levels]


def _lufs(samples: Samples, rate: int) -> float:
    """Return the integrated loudness of ITU-R BS.1770, for one channel."""
    import pyloudnorm  # it imports scipy.signal, which is slow

    repeats = int(_BLOCK_SECONDS * rate / len(samples)) + 1
    repeated = np.tile(samples.astype(np.float64), (repeats, 1))
    # One channel is played to both ears, so it is as loud as two that are the same.
    per_channel = -10 * math.log10(samples.shape[1])
    return float(pyloudnorm.Meter(rate).integrated_loudness(repeated)) + per_channel
