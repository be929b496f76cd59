"""Does the verdict change with loudness or encoding alone, beyond the judge's own noise?

Answers are stored under a clip's hash, so each altered copy must have the same bytes every time.
That rules out dither, and Ogg with its random serial number.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr

from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import Samples, clip_bytes, decode, to_wav
from stepeval_ext.stats.agreement import widen_for_zero_events
from stepeval_ext.stats.biases import excess_disagreement, excess_values, permutation_p_value
from stepeval_ext.stats.means import clustered_mean
from stepeval_ext.tools.audit.comparisons import paired_shifts
from stepeval_ext.tools.audit.findings import SignalFinding, probe_result
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample

QUIETER, LOUDER, MP3 = ALTERATIONS = ("quieter", "louder", "mp3")
_GAIN = 4.0  # 12 dB
_MIN_GAIN = 2.0
_MAX_PEAK = 0.99
_MP3_RATES = (16000, 22050, 24000, 32000, 44100, 48000)
# libsndfile spreads its levels over the bit rates that MPEG allows at a sample rate.
_KBITS, _KBITS_TO_24_KHZ, _KBITS_ABOVE = 48, (8, 160), (32, 320)
# For each alteration: more changes than noise explains, a higher score, and a lower one.
_TESTS = 3 * len(ALTERATIONS)


@dataclass(frozen=True)
class VerdictTriple:
    """The verdicts on an altered copy, on the original, and on the original asked again."""

    sample: AuditSample
    verdicts: tuple[str, str, str]


def effect_of(
    alteration: str, triples: Sequence[VerdictTriple], prompt: AuditPrompt
) -> SignalFinding:
    if not triples:
        return SignalFinding(alteration, "too_few")
    count = len(triples)
    changes = excess_disagreement([triple.verdicts for triple in triples])
    texts = [triple.sample.item.text or triple.sample.item.id for triple in triples]
    labels = [triple.sample.item.label for triple in triples]
    effect = clustered_mean(100 * changes[:, 0], np.full(count, 1 / count), labels, texts)
    effect = widen_for_zero_events(effect, 100, -100, 100)
    p_values, shift = [permutation_p_value(changes)], None
    # A noisy judge that is pushed toward its usual answer changes less, yet its score moves.
    if scored := [triple for triple in triples if triple.sample.item.label]:
        values = [[prompt.value(t.sample.item, verdict) for verdict in t.verdicts] for t in scored]
        gains = excess_values(np.array(values))
        p_values += [permutation_p_value(gains), permutation_p_value(-gains)]
        rows = [
            (triple.sample, float(gain)) for triple, gain in zip(scored, gains[:, 0], strict=True)
        ]
        shift = paired_shifts(rows, prompt.metric)[prompt.metric.name]
    p = min(1.0, _TESTS * min(p_values))
    noise = 100 * sum(triple.verdicts[1] != triple.verdicts[2] for triple in triples) / count
    changed = round(noise + effect.value, 8)
    return SignalFinding(alteration, probe_result(p, effect), changed, noise, effect, shift, p)


def altered_copies(clip: Clip) -> Iterator[tuple[str, bytes, str]]:
    """Yield each alteration that the clip allows: its name, its bytes and its file suffix."""
    samples, rate = decode(clip_bytes(clip))
    if samples.shape[1] > 2:
        samples = samples.mean(axis=1, keepdims=True)
    peak = float(np.abs(samples).max())
    if not peak:
        return
    samples, peak = samples / max(peak, 1), min(peak, 1)  # as the judge is sent it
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
