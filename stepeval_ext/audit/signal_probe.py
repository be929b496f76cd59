"""Does loudness, encoding or the order of two clips change a verdict, beyond the judge's noise?

Answers are stored under a clip's hash, so each altered copy must have the same bytes every time.
So there is no dither, and no Ogg, which has a random serial number.
"""

import io
from collections.abc import Iterator

import numpy as np
import soundfile
import soxr

from stepeval_ext.audit.clips import Judgements
from stepeval_ext.audit.comparisons import paired_shifts, span_of, values_of
from stepeval_ext.audit.findings import SignalFinding, probe_result
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.audio import Samples, clip_bytes, decode, to_wav
from stepeval_ext.stats.agreement import widen_for_zero_events
from stepeval_ext.stats.biases import excess_disagreement, excess_values, permutation_p_value
from stepeval_ext.stats.means import clustered_mean

QUIETER, LOUDER, MP3 = ALTERATIONS = ("quieter", "louder", "mp3")
SWAPPED = "other order"
_GAIN = 4.0  # 12 dB
_MIN_GAIN = 2.0
_MAX_PEAK = 0.99
_MP3_RATES = (16000, 22050, 24000, 32000, 44100, 48000)
# libsndfile spreads its levels over the bit rates that MPEG allows at a sample rate.
_KBITS, _KBITS_TO_24_KHZ, _KBITS_ABOVE = 48, (8, 160), (32, 320)
# For each alteration: more changes than noise explains, a higher score, and a lower one.
_TESTS = 3


def effect_of(
    alteration: str, altered: Judgements, first: Judgements, again: Judgements, metric: Metric
) -> SignalFinding:
    """Compare the verdicts on the altered copies with the two verdicts on each original."""
    clips = [clip for clip in altered if clip in first and clip in again]
    if not (count := len(clips)):
        return SignalFinding(alteration, "too_few")
    changes = excess_disagreement(
        [(altered[c].label, first[c].label, again[c].label) for c in clips]
    )
    texts = [clip.item.text or clip.item.id for clip in clips]
    labels = [clip.item.text_label for clip in clips]
    effect = clustered_mean(100 * changes[:, 0], np.full(count, 1 / count), labels, texts)
    effect = widen_for_zero_events(effect, 100, -100, 100)
    p_values, shift, largest_effect = [permutation_p_value(changes)], None, effect.high
    # A noisy judge that is pushed toward its usual answer changes less, yet its score moves.
    values = [values_of(judgements) for judgements in (altered, first, again)]
    if scored := [clip for clip in clips if all(clip in each for each in values)]:
        gains = excess_values(np.array([[each[clip] for each in values] for clip in scored]))
        p_values += [permutation_p_value(gains), permutation_p_value(-gains)]
        differences = dict(zip(scored, gains[:, 0].tolist(), strict=True))
        shift = paired_shifts(differences, metric)[metric.name]
        # A number may change at every asking, and then only the shift could show a bias.
        is_number = not all(first[clip].is_category for clip in clips)
        if is_number and shift.low is not None and shift.high is not None:
            largest_effect = 100 * max(-shift.low, shift.high) / span_of(metric)
    tried = len(ALTERATIONS) if alteration in ALTERATIONS else 1
    p = min(1.0, _TESTS * tried * min(p_values))
    noise = 100 * sum(first[clip].label != again[clip].label for clip in clips) / count
    changed, result = round(noise + effect.value, 8), probe_result(p, largest_effect)
    return SignalFinding(alteration, result, changed, noise, effect, shift, p)


def altered_copies(clip: Clip) -> Iterator[tuple[str, bytes, str]]:
    """Yield each alteration that the clip allows: its name, its bytes and its file suffix."""
    samples, rate = decode(clip_bytes(clip))
    if samples.shape[1] > 2:
        samples = samples.mean(axis=1, keepdims=True)
    peak = float(np.abs(samples).max())
    if not peak:
        return
    samples, peak = samples / max(peak, 1), min(peak, 1)  # as it is sent to the judge
    yield QUIETER, to_wav(samples / _GAIN, rate), ".wav"
    # Clipping would be a change of its own, so a clip with little headroom has no louder copy.
    if (gain := min(_GAIN, _MAX_PEAK / peak)) >= _MIN_GAIN:
        yield LOUDER, to_wav(samples * gain, rate), ".wav"
    yield MP3, _mp3(samples, rate), ".mp3"


def _mp3(samples: Samples, rate: int) -> bytes:
    allowed = next((each for each in _MP3_RATES if each >= rate), _MP3_RATES[-1])
    if allowed != rate:
        samples = soxr.resample(samples, rate, allowed)
    lowest, highest = _KBITS_TO_24_KHZ if allowed <= 24000 else _KBITS_ABOVE
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        samples,
        allowed,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=(highest - _KBITS) / (highest - lowest),
    )
    return buffer.getvalue()
