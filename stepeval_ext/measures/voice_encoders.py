"""The kinds of speaker model, each of which turns a sound into an embedding."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures import seed_verifier
from stepeval_ext.measures.neural import RATE
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import best_device, load_pretrained, model_folder

Encode = Callable[[Samples], Samples | None]
"""None for a sound in which it finds no voice."""
RESEMBLYZER = "resemblyzer"
KINDS = (
    "resemblyzer, an x-vector model in the transformers format, a pyannote embedding model, or "
    "Seed-TTS's wavlm_large_finetune.pth"
)
_PYANNOTE_WEIGHTS = "pytorch_model.bin"


@dataclass(frozen=True)
class Encoder:
    fetch: Callable[[], object]
    load: Callable[[], Encode]


def encoder_for(model: LocalModel) -> Encoder:
    """Loads nothing, but refuses if an extra is missing."""
    asker = f"{model.setting}={model.path or model.name}"
    if seed_verifier.is_checkpoint(model):
        seed_verifier.source_for(model)
        _require("s3prl", asker, "s3prl", "torchaudio")
        return Encoder(partial(seed_verifier.fetch, model), partial(seed_verifier.load, model))
    if _is_pyannote(model):
        # Its other packages share the name `pyannote`, and looking inside imports none of them.
        _require("pyannote", asker, "pyannote", "pyannote.audio")
        return Encoder(partial(model_folder, model), partial(_pyannote, model))
    if model.name == RESEMBLYZER:
        _require("measures", "Voice similarity", RESEMBLYZER)
        return Encoder(lambda: None, _resemblyzer)
    _require("measures", "Voice similarity", "transformers")
    return Encoder(partial(model_folder, model), partial(_x_vectors, model))


def _require(extra: str, asker: str, *modules: str) -> None:
    for module in ("torch", *modules):
        require_extra(extra, module, asker)


def _is_pyannote(model: LocalModel) -> bool:
    if folder := model.path:
        return (folder / _PYANNOTE_WEIGHTS).is_file() and not (folder / "config.json").exists()
    return model.name.lower().startswith("pyannote/")


def _resemblyzer() -> Encode:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the old names that it imports
        import resemblyzer

    encoder = resemblyzer.VoiceEncoder(best_device(), verbose=False)

    def encode(sound: Samples) -> Samples | None:
        # It cuts silence out, and takes the windows of what is left as one batch.
        speech = resemblyzer.preprocess_wav(sound)
        return np.asarray(encoder.embed_utterance(speech)) if len(speech) else None

    return encode


def _x_vectors(model: LocalModel) -> Encode:
    import torch
    from transformers import AutoFeatureExtractor, AutoModelForAudioXVector

    network = load_pretrained(AutoModelForAudioXVector, model)
    extractor = AutoFeatureExtractor.from_pretrained(model_folder(model))

    def encode(sound: Samples) -> Samples:
        heard = extractor(sound, sampling_rate=RATE, return_tensors="pt").to(network.device)
        with torch.inference_mode():
            return np.asarray(network(**heard).embeddings[0].float().cpu())

    return encode


def _pyannote(model: LocalModel) -> Encode:
    os.environ["PYANNOTE_METRICS_ENABLED"] = "0"  # it would report each use to its makers
    import torch
    from pyannote import audio

    network = audio.Model.from_pretrained(str(model_folder(model) / _PYANNOTE_WEIGHTS))
    inference = audio.Inference(network, window="whole", device=best_device())

    def encode(sound: Samples) -> Samples:
        # Samples, since reading a file would need FFmpeg.
        found = inference({"waveform": torch.tensor(sound)[None], "sample_rate": RATE})
        return np.ravel(found)

    return encode
