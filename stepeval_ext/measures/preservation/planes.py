"""Two sounds as power over time and frequency, lined up frame by frame."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from stepeval_ext.io.audio import Samples
from stepeval_ext.stats.means import Floats

Mask = NDArray[np.bool_]

_HOP_SECONDS = 0.016
_HOPS_IN_A_FRAME = 4
_FORGIVEN_SECONDS = 0.03
_SEARCHED_SECONDS = 20
# Even on the mel scale: 50 Hz wide at the bottom, and 34 of them up to 7 kHz.
_BAND_EDGES = 20 + 700 * np.expm1(0.07 * np.arange(50))
_PASSED_BY_RESAMPLERS = 0.9
_FRAMES_AT_ONCE = 1024
QUIETEST = 1e-8
"""The power of noise at -80 dBFS, well over what rounding to 16 bits adds."""


@dataclass(frozen=True)
class Planes:
    """Each is frames by bands."""

    original: Floats
    edited: Floats
    spliced: Mask
    """Frames that one of the two lacks, so that all which follows them has moved."""
    cut_off: Mask
    """Frames of the original that come after the end of the edited clip."""


def lined_up(original: Samples, edited: Samples, rate: int) -> Planes:
    reach = round(_FORGIVEN_SECONDS * rate)
    swapped = len(edited) > len(original)
    long, short = (edited, original) if swapped else (original, edited)
    spare = len(long) - len(short)
    if spare <= 2 * reach:
        # Where a vocoder has made the phase anew, the correlation's peak means nothing.
        lags = dict.fromkeys([0, _lag(long, short, rate)])
        pairs = [_overlap(long, short, lag, rate) for lag in lags]
        whole, placed = min(pairs, key=lambda pair: _misfit(*pair).mean())
        spliced, gap = np.zeros(len(whole), dtype=bool), 0
    else:
        whole = _power(long, rate)
        head = _placed(whole, long, short, 0, _lag(long, short, rate), rate)
        tail = _placed(whole, long, short, spare, -_lag(long[::-1], short[::-1], rate), rate)
        # A clip shorter than a frame lacks more hops than the other has frames.
        gap = min(round(spare / _hop(rate)), len(whole))
        placed, spliced = _spliced(whole, head, tail, gap)
    cut_off = np.zeros_like(spliced)
    if swapped:
        return Planes(placed, whole, spliced, cut_off)
    if gap and not spliced.any():
        cut_off[-gap:] = True
    return Planes(whole, placed, spliced, cut_off)


def _lag(long: Samples, short: Samples, rate: int) -> int:
    """Where `short` starts in `long`. Whitening keeps a loud tone from deciding it."""
    reach, count = round(_FORGIVEN_SECONDS * rate), min(len(short), _SEARCHED_SECONDS * rate)
    size = fft.next_fast_len(count + 2 * reach, real=True)
    cross = fft.rfft(long[:count], size) * np.conj(fft.rfft(short[:count], size))
    match = np.abs(fft.irfft(cross / (np.abs(cross) + 1e-12), size))
    lags = np.arange(-reach, reach + 1)
    return int(lags[match[lags].argmax()]) if match.any() else 0


def _overlap(long: Samples, short: Samples, lag: int, rate: int) -> tuple[Floats, Floats]:
    long, short = long[max(lag, 0) :], short[max(-lag, 0) :]
    count = min(len(long), len(short))
    return _power(long[:count], rate), _power(short[:count], rate)


def _placed(
    whole: Floats, long: Samples, short: Samples, start: int, lag: int, rate: int
) -> Floats:
    def at(offset: int) -> Floats:
        moved = np.pad(short[max(-offset, 0) :], (max(offset, 0), len(long)))
        return _power(moved[: len(long)], rate)

    return min(map(at, sorted({start, start + lag})), key=lambda p: _misfit(whole, p).mean())


def _spliced(whole: Floats, head: Floats, tail: Floats, gap: int) -> tuple[Floats, Mask]:
    """`head` up to the cut that fits best, then a gap, then `tail`."""
    early, late = _misfit(whole, head), _misfit(whole, tail)
    cuts = np.arange(len(whole) - gap + 1)
    cost = (
        np.append(0, np.cumsum(early))[cuts] + np.append(np.cumsum(late[::-1])[::-1], 0)[cuts + gap]
    )
    cut, spliced = int(cost.argmin()), np.zeros(len(whole), dtype=bool)
    # Unless what follows the cut fits clearly better there, the difference is at the end.
    if cost[cut] >= cost[-1] - max(_HOPS_IN_A_FRAME, early[cut : cuts[-1]].sum()) / 2:
        return head, spliced
    spliced[cut : cut + gap] = True
    return np.concatenate([head[:cut], np.zeros_like(whole[:gap]), tail[cut + gap :]]), spliced


def _misfit(one: Floats, other: Floats) -> Floats:
    """For each frame, from 0 to 1."""
    ratio = (np.minimum(one, other) + QUIETEST) / (np.maximum(one, other) + QUIETEST)
    return np.asarray(1 - ratio.mean(axis=1))


def _hop(rate: int) -> int:
    return max(1, round(_HOP_SECONDS * rate))


def _power(sound: Samples, rate: int) -> Floats:
    """Scaled so that white noise has its variance in every band."""
    size = _HOPS_IN_A_FRAME * _hop(rate)
    window = np.hanning(size).astype(np.float32)
    padded = np.pad(sound, (0, max(0, size - len(sound)) + _hop(rate)))
    frames = sliding_window_view(padded, size)[:: _hop(rate)]
    bins = np.round(_BAND_EDGES * size / rate).astype(int)
    edges = bins[bins <= _PASSED_BY_RESAMPLERS * size / 2]
    sums = []
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        spectra = fft.rfft(frames[start : start + _FRAMES_AT_ONCE] * window)[:, : edges[-1]]
        sums.append(np.add.reduceat(np.abs(spectra).astype(float) ** 2, edges[:-1], axis=1))
    return np.asarray(np.concatenate(sums) / np.diff(edges) / np.sum(window**2))
