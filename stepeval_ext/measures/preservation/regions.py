"""Where one sound may have been added. For a removal, the two planes change places."""

import numpy as np
from scipy import ndimage
from scipy.stats import rankdata

from stepeval_ext.measures.preservation.planes import Mask
from stepeval_ext.stats.means import Floats

_CHANGED = 1.5
"""A ratio of powers, about 2 dB."""
_STANDS_OUT = 2
_STEADY_PERCENTILE = 25
_EDGE_FRAMES = 3
_PAUSE_FRAMES = 19
_MOST_OF_THE_CLIP = 0.6
_SAME_SOUND = 0.85
_NARROW_BANDS = 8
_FOLLOWING = 0.4


def candidates(without: Floats, with_it: Floats) -> list[Mask]:
    """The sound comes and goes, or it stays in a narrow band. Nothing else is one sound."""
    added = np.where(with_it > _CHANGED * without, with_it - without, 0)
    return [_passing(without, with_it, added), _narrow(without, with_it, added)]


def _passing(without: Floats, with_it: Floats, added: Floats) -> Mask:
    """The strongest burst of change, and those that sound like it, such as further barks."""
    # Noise differs by as much in every frame, though it shows only in the pauses.
    steady = np.percentile(np.abs(with_it - without).sum(axis=1), _STEADY_PERCENTILE)
    active = added.sum(axis=1) > _STANDS_OUT * steady
    joined = ndimage.label(ndimage.maximum_filter1d(active, _PAUSE_FRAMES))[0]
    bursts = [span for (span,) in ndimage.find_objects(joined)]
    region = np.zeros(added.shape, dtype=bool)
    if not bursts:
        return region
    spectra = np.sqrt([added[burst].sum(axis=0) for burst in bursts])
    sizes = np.linalg.norm(spectra, axis=1)
    alike = spectra @ spectra[sizes.argmax()] / (sizes * sizes.max()) >= _SAME_SOUND
    for burst, spectrum, same in zip(bursts, spectra, alike, strict=True):
        region[burst] = same & (spectrum > 0)
    if region.any(axis=1).mean() > _MOST_OF_THE_CLIP and _follows(with_it - without, without):
        return np.zeros_like(region)
    region &= ndimage.maximum_filter1d(active, 2 * _EDGE_FRAMES + 1)[:, None]
    return region


def _narrow(without: Floats, with_it: Floats, added: Floats) -> Mask:
    share = (added / with_it).sum(axis=0)
    width = min(_NARROW_BANDS, len(share))
    start = int(np.convolve(share, np.ones(width), "valid").argmax())
    bands, around = slice(start, start + width), slice(max(0, start - 2), start + width + 2)
    region = np.zeros(added.shape, dtype=bool)
    if not _follows((with_it - without)[:, bands], without[:, around]):
        region[:, bands] = share[bands] > 0
    return region


def _follows(change: Floats, rest: Floats) -> bool:
    """What a filter adds or takes rises and falls with the rest. A sound of its own does not."""
    ranks = rankdata([change.sum(axis=1), rest.sum(axis=1)], axis=1)
    return bool(np.ptp(ranks, axis=1).all() and np.corrcoef(ranks)[0, 1] >= _FOLLOWING)
