"""Seed-TTS's speaker model. Its network is defined in the user's checkout of seed-tts-eval."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.audio import Samples
from stepeval_ext.services.local_models import best_device, explain_load_errors

_SOURCE = Path("thirdparty/UniSpeech/downstreams/speaker_verification/models/ecapa_tdnn.py")


def is_checkpoint(model: LocalModel) -> bool:
    return bool(model.path and model.path.is_file() and model.path.suffix.lower() == ".pth")


def source_for(model: LocalModel) -> Path:
    assert model.path
    for folder in model.path.parents:
        if (folder / _SOURCE).is_file():
            return folder / _SOURCE
    raise InputError(
        f"{model.setting}={model.path} is not inside a checkout of BytedanceSpeech/seed-tts-eval, "
        "whose code runs it. Move or link the file into that folder, and give its path there."
    )


def fetch(model: LocalModel) -> None:
    with explain_load_errors(
        model, "s3prl a way to download WavLM-large, as by `stepeval fetch` elsewhere"
    ):
        _wavlm_large()


def load(model: LocalModel) -> Callable[[Samples], Samples]:
    import torch

    build = runpy.run_path(str(source_for(model)))["ECAPA_TDNN_SMALL"]
    # It asks torch.hub for s3prl's newest code, from GitHub. The installed release serves.
    with patch.object(torch.hub, "load", lambda *_, **__: _wavlm_large()):
        network = build(feat_dim=1024, feat_type="wavlm_large", config_path=None)
    weights = torch.load(model.path, map_location="cpu", weights_only=True)["model"]
    # The file also holds a classifier that serves training alone.
    if missing := network.load_state_dict(weights, strict=False).missing_keys:
        raise ValueError(f"it has no weights for {missing[0]}")
    device = best_device()
    network.to(device).eval()

    def encode(sound: Samples) -> Samples:
        with torch.no_grad():
            return np.asarray(network(torch.tensor(sound, device=device)[None])[0].cpu())

    return encode


def _wavlm_large() -> Any:
    from s3prl.upstream.wavlm.hubconf import wavlm_large

    return wavlm_large()
