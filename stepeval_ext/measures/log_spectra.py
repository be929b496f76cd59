"""Log-spectral distance. Its parts: a clip and its recording. Its option: `dtw`."""

from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.measures.alignment import Floats, pair_frames
from stepeval_ext.measures.neural import samples_of

_WINDOW, _HOP = 1024, 256
_FLOOR = 1e-8  # about the rounding noise of 16-bit sound


class LogSpectralDistance:
    version = 2
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        self._dtw = bool(dict(spec.options).get("dtw"))

    def fetch(self) -> None:
        """It has no model."""

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float]]:
        """`lsd` is over the paired frames. `unpaired` is the share of the others."""
        return [self._distance(_spectra(clip), _spectra(recording)) for clip, recording in batch]

    def _distance(self, ours: Floats, theirs: Floats) -> dict[str, float]:
        pairs = pair_frames(ours, theirs, self._dtw)
        gaps = ours[pairs.clip] - theirs[pairs.recording]
        return {"lsd": pairs.mean(np.sqrt((gaps**2).mean(axis=1))), "unpaired": pairs.unpaired}


def _spectra(clip: Clip) -> Floats:
    padded = np.pad(samples_of(clip).astype(np.float64), _WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1])) ** 2
    return np.asarray(np.log10(np.maximum(power, _FLOOR)))
