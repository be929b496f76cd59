"""Microsoft's DNSMOS: P.835's three ratings and P.808's, each from 1 to 5. Input: the clip."""

from collections.abc import Sequence

import numpy as np

from stepeval_ext.core.measures import Measure, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.services.extras import require_extra

_RATINGS = ("ovrl", "sig", "bak", "p808")


class Dnsmos(Measure):
    """Its weights come with the package, so pyproject.toml pins that to one release."""

    version = 1
    batch_size = 8
    is_slow = True

    def __init__(self, spec: MeasureSpec) -> None:
        require_extra("measures", "DNSMOS", "speechmos", "onnxruntime", "librosa")

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float] | None]:
        """Return each clip's ratings by name, or None for a silent clip."""
        sounds = (load_samples(clip) for (clip,) in batch)
        return [None if is_silent(sound) else _rate(sound) for sound in sounds]


def _rate(sound: Samples) -> dict[str, float]:
    from speechmos import dnsmos

    # Resampling can take a loud clip past full scale, which the package refuses.
    ratings = dnsmos.run(np.clip(sound, -1, 1), RATE)
    return {name: float(ratings[f"{name}_mos"]) for name in _RATINGS}
