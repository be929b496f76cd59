"""Log-spectral distance. Inputs: a clip and its recording. Option: `dtw`."""

from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.measures.alignment import pair_frames
from stepeval_ext.measures.audibility import load_samples
from stepeval_ext.stats.means import Floats

_WINDOW, _HOP = 1024, 256
_FLOOR = 1e-8  # about the rounding noise of 16-bit sound


class LogSpectralDistance:
    version = 2
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        self._dtw = bool(dict(spec.options).get("dtw"))

    def fetch(self) -> None:
        pass

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float]]:
        """Return `lsd` over the paired frames, and the fraction that is `unpaired`."""
        return [self._distance(_spectra(clip), _spectra(recording)) for clip, recording in batch]

    def _distance(self, clip: Floats, recording: Floats) -> dict[str, float]:
        pairs = pair_frames(clip, recording, self._dtw)
        errors = clip[pairs.clip] - recording[pairs.recording]
        return {"lsd": pairs.mean(np.sqrt((errors**2).mean(axis=1))), "unpaired": pairs.unpaired}


def _spectra(clip: Clip) -> Floats:
    padded = np.pad(load_samples(clip).astype(np.float64), _WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1])) ** 2
    return np.asarray(np.log10(np.maximum(power, _FLOOR)))
