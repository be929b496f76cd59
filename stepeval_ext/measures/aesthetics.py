"""Audiobox Aesthetics' four axes, each from about 1 to 10. Input: the clip."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import best_device, explain_load_errors, model_folder

AXES = ("CE", "CU", "PC", "PQ")
_WINDOW = 10 * RATE
_SUPPORTED_MODELS = "Audiobox Aesthetics, with config.json and model.safetensors"


class Aesthetics:
    """Uses only the package's network. The package's predictor imports torchaudio to read files,
    and torchaudio fails to load with many builds of torch."""

    version = 1
    batch_size = 1

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        require_extra("aesthetics", "Acoustic quality", "torch", "audiobox_aesthetics")

    def fetch(self) -> None:
        model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[dict[str, float] | None]:
        """Return each clip's ratings by axis, or None for a silent clip."""
        sounds = (load_samples(clip) for (clip,) in batch)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*deprecated")  # it uses old parts of torch
            return [None if is_silent(sound) else self._predict(sound) for sound in sounds]

    def _predict(self, sound: Samples) -> dict[str, float]:
        """Return the mean over windows of ten seconds, weighted by their lengths."""
        windows = [sound[start : start + _WINDOW] for start in range(0, len(sound), _WINDOW)]
        ratings = [self._predict_window(window) for window in windows]
        means = np.average(ratings, axis=0, weights=[len(window) for window in windows])
        if not np.isfinite(means).all():
            raise ValueError("the model's output is not finite")
        return dict(zip(AXES, means.tolist(), strict=True))

    def _predict_window(self, window: Samples) -> list[float]:
        import torch

        network, device = self._network, best_device()
        # The network normalises over its padding too, so a short window must be padded in full.
        padded = torch.tensor(np.pad(window, (0, _WINDOW - len(window))), device=device)
        mask = torch.arange(_WINDOW, device=device) < len(window)
        with torch.inference_mode():
            z_scores = network({"wav": padded[None, None], "mask": mask[None, None]})
        scales = network.target_transform
        return [z_scores[a].item() * scales[a]["std"] + scales[a]["mean"] for a in AXES]

    @cached_property
    def _network(self) -> Any:
        with explain_load_errors(self._model, _SUPPORTED_MODELS):
            from audiobox_aesthetics.model.aes import AesMultiOutput

            network = AesMultiOutput.from_pretrained(model_folder(self._model), strict=True)
            return network.to(best_device()).eval()
