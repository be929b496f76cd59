"""Copies of a clip that differ in loudness or encoding alone.

Answers are stored under a clip's hash, so each copy must have the same bytes every time. That
rules out dither, and Ogg with its random serial number.
"""

import io
from collections.abc import Iterator

import numpy as np
import soundfile
import soxr

from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import Samples, clip_bytes, decode, to_wav

QUIETER, LOUDER, MP3 = ALTERATIONS = ("quieter", "louder", "mp3")
_GAIN = 4.0  # 12 dB
_LEAST_GAIN = 2.0
_HIGHEST_PEAK = 0.99
_MP3_RATES = (16000, 22050, 24000, 32000, 44100, 48000)
# libsndfile spreads its levels over the bit rates that MPEG allows at a sample rate.
_KBITS, _KBITS_TO_24_KHZ, _KBITS_ABOVE = 48, (8, 160), (32, 320)


def altered(clip: Clip) -> Iterator[tuple[str, bytes, str]]:
    """Each alteration that the clip allows: its name, its bytes, and their file's suffix."""
    samples, rate = decode(clip_bytes(clip))
    if samples.shape[1] > 2:
        samples = samples.mean(axis=1, keepdims=True)
    peak = float(np.abs(samples).max())
    if not peak:
        return
    samples, peak = samples / max(peak, 1), min(peak, 1)  # as the judge is sent it
    yield QUIETER, to_wav(samples / _GAIN, rate), ".wav"
    # Clipping would be a change of its own, so a clip with little headroom has no louder copy.
    if (gain := min(_GAIN, _HIGHEST_PEAK / peak)) >= _LEAST_GAIN:
        yield LOUDER, to_wav(samples * gain, rate), ".wav"
    yield MP3, _mp3(samples, rate), ".mp3"


def _mp3(samples: Samples, rate: int) -> bytes:
    allowed = next((each for each in _MP3_RATES if each >= rate), _MP3_RATES[-1])
    if allowed != rate:
        samples = soxr.resample(samples, rate, allowed)
    least, most = _KBITS_TO_24_KHZ if allowed <= 24000 else _KBITS_ABOVE
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        samples,
        allowed,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=(most - _KBITS) / (most - least),
    )
    return buffer.getvalue()
