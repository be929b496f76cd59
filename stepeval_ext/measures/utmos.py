"""UTMOS, a predicted rating of naturalness from 1 to 5. Input: the clip."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import is_silent, load_samples
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import best_device, explain_load_errors, first_line
from stepeval_ext.services.proxies import add_socks_version

_FILE = "utmos22_strong_step7459_v1.pt"
URL = f"https://github.com/tarepan/SpeechMOS/releases/download/v1.0.0/{_FILE}"
SHA256 = "38aa51ab79e2a4e09a1449758a4b37e9cbb2e8235a49662a732d33a9ba1e9bff"


class Utmos:
    version = 1
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        require_extra("measures", "UTMOS", "torch", "transformers")

    def fetch(self) -> None:
        _weights_file()

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        """Return each clip's rating, or None for a silent clip."""
        sounds = (load_samples(clip) for (clip,) in batch)
        return [None if is_silent(sound) else self._rate(sound) for sound in sounds]

    def _rate(self, sound: Samples) -> float:
        import torch

        network = self._network
        with torch.inference_mode():
            rating = float(network(torch.tensor(sound, device=best_device())))
        if not np.isfinite(rating):
            raise ValueError("the model's output is not finite")
        return rating

    @cached_property
    def _network(self) -> Any:
        with explain_load_errors(self._model, "add_metrics without utmos"):
            from stepeval_ext.measures.networks import utmos

            return utmos.load(_weights_file())


def _weights_file() -> Path:
    """Download the weights if needed, to where torch.hub keeps them, so that one copy serves."""
    import torch

    folder = Path(torch.hub.get_dir(), "checkpoints")
    add_socks_version()
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(URL, SHA256, _FILE, folder))
    except (OSError, ValueError) as error:
        raise IncompleteError(
            f"Could not get the weights of UTMOS: {first_line(error)}. Run the command again, or "
            f"download {URL} into {folder}."
        ) from error
