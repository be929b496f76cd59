"""How much of the original an edit preserves, from the two signals only: the metric `signal_faith`.

Inputs: the edited clip, the original, and `add`, `delete` or `replace`.

The clips are aligned and cut into cells of 16 ms by one mel band. Each audible cell outside the
edit's region scores the smaller of its two powers over the larger, and the result is their mean.

The region is one sound: its strongest burst and those like it, or at most eight bands throughout.
`add` may gain one, `delete` may lose one, and `replace` may do both. A filter, a dropout and a lost
beginning or end count as damage. A region over 60% of the original lowers the score. A shift of up
to 30 ms does not. Brief damage can pass as the edit where no edit was made.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import soxr
from scipy import ndimage
from scipy.stats import rankdata

from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples, clip_bytes, decode
from stepeval_ext.measures.spectrograms import SILENCE_POWER, AlignedSpectrograms, Mask, align
from stepeval_ext.stats.means import Floats

DecodedAudio = tuple[Samples, int]
"""Samples of shape (frames, channels), and the sample rate."""

_MIN_RATE, _MAX_RATE = 4000, 32000
_SUFFICIENT_RATE = 16000  # an edit that lowers the sample rate to this is not penalised
_MIN_SECONDS = 0.05
# The next four are ratios of powers.
_MASKING_FLOOR = 1e-4
_TOLERANCE = 1.06
_AUDIBLE_CHANGE = 1.6
_MAX_CANCELLATION = 10
_PATCH = (7, 3)  # frames and bands
_BACKGROUND_PERCENTILE = 5
_MIN_FRACTION_OUTSIDE = 0.4
# For finding the edited region.
_MIN_POWER_RATIO = 1.5  # about 2 dB
_MIN_BURST_RATIO = 2
_STEADY_PERCENTILE = 25
_EDGE_FRAMES = 3
_PAUSE_FRAMES = 19
_MAX_BURST_FRACTION = 0.6
_MIN_BURST_COSINE = 0.85
_NARROW_BANDS = 8
_MIN_FILTER_CORRELATION = 0.4


@dataclass(frozen=True)
class Preservation:
    faith: float
    """The preserved fraction, from 0 to 1. The name is in stored measurements."""
    unchanged: bool
    silent: bool = False


class SignalPreservation(Measure):
    version = 2
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float]]:
        return [
            asdict(preservation(decode(clip_bytes(original)), decode(clip_bytes(edited)), kind))
            for edited, original, kind in batch
        ]


def preservation(original: DecodedAudio, edited: DecodedAudio, edit_type: str) -> Preservation:
    """Measure how much of `original` is kept outside the region that best explains the edit."""
    rate = min(original[1], max(edited[1], _SUFFICIENT_RATE), _MAX_RATE)
    rate, downmix = max(rate, _MIN_RATE), original[0].shape[1] != edited[0].shape[1]
    before, after = _channels(original, rate, downmix), _channels(edited, rate, downmix)
    if all(map(_is_silent, after)) or len(after[0]) < _MIN_SECONDS * rate <= len(before[0]):
        return Preservation(0.0, unchanged=all(map(_is_silent, before)), silent=True)
    channels = [
        _measure_channel(align(a, b, rate), edit_type)
        for a, b in zip(before, after, strict=True)
        if not (_is_silent(a) and _is_silent(b))
    ]
    mean = float(np.mean([each.faith for each in channels]))
    return Preservation(round(mean, 6), all(each.unchanged for each in channels))


def _channels(sound: DecodedAudio, rate: int, downmix: bool) -> list[Samples]:
    samples = sound[0].mean(axis=1, keepdims=True) if downmix else sound[0]
    return list((samples if sound[1] == rate else soxr.resample(samples, sound[1], rate)).T)


def _is_silent(channel: Samples) -> bool:
    return not len(channel) or bool(channel.var(dtype=float) < SILENCE_POWER)


def _measure_channel(aligned: AlignedSpectrograms, edit_type: str) -> Preservation:
    # The floor depends on what both clips share, so a loud event cannot hide other changes.
    shared = float(np.minimum(aligned.original, aligned.edited).mean())
    floor = max(SILENCE_POWER, _MASKING_FLOOR * shared)
    before, after = aligned.original + floor, aligned.edited + floor
    ratio, spliced = np.maximum(before / after, after / before), aligned.spliced[:, None]
    kept = np.where(spliced, 0, np.minimum(1, _TOLERANCE / ratio))
    audible = np.where(spliced, 1, 1 - floor / np.maximum(before, after))
    content = 1 - floor / before

    def preserved(region: Mask) -> float:
        outside = ~region
        if not (weight := audible[outside].sum()):
            return 0.0
        # Lower the score if little of the original lies outside the edited region.
        fraction = content[outside].sum() / content.sum() if content.any() else 1
        penalty = min(1, fraction / _MIN_FRACTION_OUTSIDE)
        return float((kept * audible)[outside].sum() / weight * penalty)

    empty = [np.zeros(before.shape, dtype=bool)]
    additions = [] if edit_type == "delete" else _addition_regions(before, after, spliced)
    removals = [] if edit_type == "add" else _removal_regions(before, after, aligned)
    best = max(preserved(a | b) for a, b in product(empty + additions, empty + removals))
    return Preservation(best, _is_unchanged(before, after))


def _is_unchanged(before: Floats, after: Floats) -> bool:
    # A codec's noise both raises and lowers the power, so it averages out over a patch.
    change = ndimage.uniform_filter(np.log(after / before), _PATCH)
    return bool(np.abs(change).max() < np.log(_AUDIBLE_CHANGE))


def _addition_regions(before: Floats, after: Floats, spliced: Mask) -> list[Mask]:
    transient, narrowband = _candidate_regions(before, after)
    possible = after * _MAX_CANCELLATION > before
    return [_with_splice(transient & possible, spliced), narrowband & possible]


def _removal_regions(before: Floats, after: Floats, aligned: AlignedSpectrograms) -> list[Mask]:
    transient, narrowband = _candidate_regions(after, before)
    possible = (after < before * _MAX_CANCELLATION) & ~aligned.cut_off[:, None]
    # Removing a sound leaves the background. A dropout removes the background too.
    background = np.percentile(before.sum(axis=1), _BACKGROUND_PERCENTILE)
    dropout = after.sum(axis=1, keepdims=True) * _MAX_CANCELLATION < background
    # The floor hides a very quiet background, so also compare the powers without it.
    quietest = aligned.original.sum(axis=1).min()
    dropout |= aligned.edited.sum(axis=1, keepdims=True) * _MAX_CANCELLATION < quietest
    # A cut at the very start counts as damage, not as a removal.
    cut = (aligned.spliced & ~aligned.spliced[0])[:, None]
    return [_with_splice(transient & possible & (cut | ~dropout), cut), narrowband & possible]


def _with_splice(region: Mask, spliced: Mask) -> Mask:
    return region | (spliced & region.any(axis=1, keepdims=True))


def _candidate_regions(base: Floats, mixture: Floats) -> list[Mask]:
    """Return the two regions that could be one added sound: a transient and a narrow band.

    `mixture` has the sound and `base` does not. For a removal, `base` is the edited clip.
    """
    added = np.where(mixture > _MIN_POWER_RATIO * base, mixture - base, 0)
    return [_transient_region(base, mixture, added), _narrowband_region(base, mixture, added)]


def _transient_region(base: Floats, mixture: Floats, added: Floats) -> Mask:
    """Return the strongest burst of change and all similar bursts, such as repeated barks."""
    # Added noise changes every frame equally, although it is noticeable only in the pauses.
    steady = np.percentile(np.abs(mixture - base).sum(axis=1), _STEADY_PERCENTILE)
    active = added.sum(axis=1) > _MIN_BURST_RATIO * steady
    joined = ndimage.label(ndimage.maximum_filter1d(active, _PAUSE_FRAMES))[0]
    bursts = [span for (span,) in ndimage.find_objects(joined)]
    region = np.zeros(added.shape, dtype=bool)
    if not bursts:
        return region
    spectra = np.sqrt([added[burst].sum(axis=0) for burst in bursts])
    norms = np.linalg.norm(spectra, axis=1)
    similar = spectra @ spectra[norms.argmax()] / (norms * norms.max()) >= _MIN_BURST_COSINE
    for burst, spectrum, is_similar in zip(bursts, spectra, similar, strict=True):
        region[burst] = is_similar & (spectrum > 0)
    if region.any(axis=1).mean() > _MAX_BURST_FRACTION and _is_filtering(mixture - base, base):
        return np.zeros_like(region)
    region &= ndimage.maximum_filter1d(active, 2 * _EDGE_FRAMES + 1)[:, None]
    return region


def _narrowband_region(base: Floats, mixture: Floats, added: Floats) -> Mask:
    fraction = (added / mixture).sum(axis=0)
    width = min(_NARROW_BANDS, len(fraction))
    start = int(np.convolve(fraction, np.ones(width), "valid").argmax())
    bands, around = slice(start, start + width), slice(max(0, start - 2), start + width + 2)
    region = np.zeros(added.shape, dtype=bool)
    if not _is_filtering((mixture - base)[:, bands], base[:, around]):
        region[:, bands] = fraction[bands] > 0
    return region


def _is_filtering(change: Floats, rest: Floats) -> bool:
    """Return whether the change rises and falls with the rest, which a separate sound does not."""
    ranks = rankdata([change.sum(axis=1), rest.sum(axis=1)], axis=1)
    return bool(np.ptp(ranks, axis=1).all() and np.corrcoef(ranks)[0, 1] >= _MIN_FILTER_CORRELATION)
