"""The power spectrograms of an original and an edited clip, aligned frame by frame."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from stepeval_ext.io.audio import Samples
from stepeval_ext.stats.means import Floats

Mask = NDArray[np.bool_]

_HOP_SECONDS = 0.016
_HOPS_PER_FRAME = 4
_MAX_LAG_SECONDS = 0.03
_LAG_SEARCH_SECONDS = 20
# Evenly spaced on the mel scale. The lowest band is 50 Hz wide, and 34 bands reach 7 kHz.
_BAND_EDGES = 20 + 700 * np.expm1(0.07 * np.arange(50))
_PASSBAND = 0.9  # the fraction of the Nyquist frequency that resamplers keep
_FRAMES_PER_BLOCK = 1024
SILENCE_POWER = 1e-8
"""The power of noise at -80 dBFS, well above the rounding noise of 16-bit audio."""


@dataclass(frozen=True)
class AlignedSpectrograms:
    """`original` and `edited` have the shape (frames, bands)."""

    original: Floats
    edited: Floats
    spliced: Mask
    """Frames that were inserted or cut out, which shifts all later frames."""
    cut_off: Mask
    """Frames of the original that come after the end of the edited clip."""


def align(original: Samples, edited: Samples, rate: int) -> AlignedSpectrograms:
    """Align two sounds, allowing for a small delay and for one inserted or removed part."""
    max_lag = round(_MAX_LAG_SECONDS * rate)
    swapped = len(edited) > len(original)
    long, short = (edited, original) if swapped else (original, edited)
    extra = len(long) - len(short)
    if extra <= 2 * max_lag:
        # Also try no lag: after a vocoder rebuilds the phase, the correlation's peak is random.
        lags = dict.fromkeys([0, _find_lag(long, short, rate)])
        pairs = [_overlap_at(long, short, lag, rate) for lag in lags]
        long_power, short_power = min(pairs, key=lambda pair: _mismatch(*pair).mean())
        spliced, gap = np.zeros(len(long_power), dtype=bool), 0
    else:
        long_power = _spectrogram(long, rate)
        head = _best_shift(long_power, long, short, 0, _find_lag(long, short, rate), rate)
        end_lag = -_find_lag(long[::-1], short[::-1], rate)
        tail = _best_shift(long_power, long, short, extra, end_lag, rate)
        # If one clip is shorter than a frame, the gap could exceed the other's frame count.
        gap = min(round(extra / _hop(rate)), len(long_power))
        short_power, spliced = _splice(long_power, head, tail, gap)
    cut_off = np.zeros_like(spliced)
    if swapped:
        return AlignedSpectrograms(short_power, long_power, spliced, cut_off)
    if gap and not spliced.any():
        cut_off[-gap:] = True
    return AlignedSpectrograms(long_power, short_power, spliced, cut_off)


def _find_lag(long: Samples, short: Samples, rate: int) -> int:
    """Return where `short` starts in `long`, by GCC-PHAT, so that a loud tone cannot dominate."""
    max_lag, count = round(_MAX_LAG_SECONDS * rate), min(len(short), _LAG_SEARCH_SECONDS * rate)
    size = fft.next_fast_len(count + 2 * max_lag, real=True)
    cross = fft.rfft(long[:count], size) * np.conj(fft.rfft(short[:count], size))
    correlation = np.abs(fft.irfft(cross / (np.abs(cross) + 1e-12), size))
    lags = np.arange(-max_lag, max_lag + 1)
    return int(lags[correlation[lags].argmax()]) if correlation.any() else 0


def _overlap_at(long: Samples, short: Samples, lag: int, rate: int) -> tuple[Floats, Floats]:
    long, short = long[max(lag, 0) :], short[max(-lag, 0) :]
    count = min(len(long), len(short))
    return _spectrogram(long[:count], rate), _spectrogram(short[:count], rate)


def _best_shift(
    long_power: Floats, long: Samples, short: Samples, start: int, lag: int, rate: int
) -> Floats:
    """Return the spectrogram of `short` at `start`, with or without `lag`: the better match."""

    def shifted(offset: int) -> Floats:
        moved = np.pad(short[max(-offset, 0) :], (max(offset, 0), len(long)))
        return _spectrogram(moved[: len(long)], rate)

    options = map(shifted, sorted({start, start + lag}))
    return min(options, key=lambda power: _mismatch(long_power, power).mean())


def _splice(long_power: Floats, head: Floats, tail: Floats, gap: int) -> tuple[Floats, Mask]:
    """Join `head`, a gap and `tail` at the best cut. Returns them and the mask of the gap."""
    head_cost, tail_cost = _mismatch(long_power, head), _mismatch(long_power, tail)
    cuts = np.arange(len(long_power) - gap + 1)
    cost = np.append(0, np.cumsum(head_cost))[cuts]
    cost += np.append(np.cumsum(tail_cost[::-1])[::-1], 0)[cuts + gap]
    cut, spliced = int(cost.argmin()), np.zeros(len(long_power), dtype=bool)
    # Put the gap at the end, unless the frames after the cut match clearly better when shifted.
    if cost[cut] >= cost[-1] - max(_HOPS_PER_FRAME, head_cost[cut : cuts[-1]].sum()) / 2:
        return head, spliced
    spliced[cut : cut + gap] = True
    return np.concatenate([head[:cut], np.zeros_like(long_power[:gap]), tail[cut + gap :]]), spliced


def _mismatch(a: Floats, b: Floats) -> Floats:
    """Return how much two spectrograms differ in each frame, from 0 to 1."""
    ratio = (np.minimum(a, b) + SILENCE_POWER) / (np.maximum(a, b) + SILENCE_POWER)
    return np.asarray(1 - ratio.mean(axis=1))


def _hop(rate: int) -> int:
    return max(1, round(_HOP_SECONDS * rate))


def _spectrogram(sound: Samples, rate: int) -> Floats:
    """Return the power spectrogram, scaled so that white noise has its variance in every band."""
    size = _HOPS_PER_FRAME * _hop(rate)
    window = np.hanning(size).astype(np.float32)
    padded = np.pad(sound, (0, max(0, size - len(sound)) + _hop(rate)))
    frames = sliding_window_view(padded, size)[:: _hop(rate)]
    bins = np.round(_BAND_EDGES * size / rate).astype(int)
    edges = bins[bins <= _PASSBAND * size / 2]
    sums = []
    for start in range(0, len(frames), _FRAMES_PER_BLOCK):
        spectra = fft.rfft(frames[start : start + _FRAMES_PER_BLOCK] * window)[:, : edges[-1]]
        sums.append(np.add.reduceat(np.abs(spectra).astype(float) ** 2, edges[:-1], axis=1))
    return np.asarray(np.concatenate(sums) / np.diff(edges) / np.sum(window**2))
