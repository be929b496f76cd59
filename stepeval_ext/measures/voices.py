"""Speaker similarity: the cosine of two voices' embeddings. Inputs: a clip and a reference."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.embeddings import Embed, ReferenceSimilarity
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import (
    best_device,
    load_pretrained,
    model_folder,
    modelscope_folder,
)

SEED_TTS_MODEL = "bezzam/wavlm_large_finetune_seed_tts_eval"
SEED_TTS_SHA256 = "51f07e3b94d9e0262a6a675ef5a087be3dd09e8c62e9d886827f44f82fe7f94b"
_SEED_TTS_FILE = "wavlm_large_finetune.pth"
ERES2NET = "iic/speech_eres2net_sv_en_voxceleb_16k"
_ERES2NET_NAMES = (ERES2NET, ERES2NET.replace("iic/", "damo/"))  # its owner's name has changed
_ERES2NET_FILE, _ERES2NET_REVISION = "pretrained_eres2net.ckpt", "v1.0.2"
_PYANNOTE_WEIGHTS = "pytorch_model.bin"


class VoiceSimilarity(ReferenceSimilarity):
    version = 2
    batch_size = 32
    min_samples = RATE // 2
    supported_models = (
        "resemblyzer, an x-vector model in the transformers format, a pyannote embedding model, "
        "Seed-TTS's wavlm_large_finetune.pth, or CV3-Eval's ERes2Net"
    )

    def __init__(self, spec: MeasureSpec) -> None:
        super().__init__(spec)
        model = self._model
        if _is_seed_tts(model):
            require_extra("measures", "Voice similarity", "torch", "transformers")
            self.load = _load_seed_tts
        elif _is_eres2net(model):
            if not model.path:
                require_extra("funasr", str(model), "modelscope")
            require_extra("measures", "Voice similarity", "torch", "transformers")
            self.load = _load_eres2net
        elif _is_pyannote(model):
            # `pyannote` is a namespace package, so looking inside it imports nothing.
            require_extra("pyannote", str(model), "torch", "pyannote", "pyannote.audio")
            self.load = _load_pyannote
        elif model.name == "resemblyzer":
            require_extra("measures", "Voice similarity", "torch", "resemblyzer")
            self.load = _load_resemblyzer
        else:
            require_extra("measures", "Voice similarity", "torch", "transformers")
            self.load = _load_x_vector

    def fetch(self) -> None:
        if self.load is _load_seed_tts:
            _seed_tts_file(self._model)
        elif self.load is _load_eres2net:
            _eres2net_file(self._model)
        elif self.load is not _load_resemblyzer:  # its weights come with its package
            super().fetch()

    def cosine(self, a: Samples, b: Samples) -> float:
        return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def _load_resemblyzer(model: LocalModel) -> Embed:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it imports deprecated names
        import resemblyzer

    encoder = resemblyzer.VoiceEncoder(best_device(), verbose=False)

    def embed(sound: Samples) -> Samples | None:
        speech = resemblyzer.preprocess_wav(sound)  # removes the silence
        return np.asarray(encoder.embed_utterance(speech)) if len(speech) else None

    return embed


def _load_x_vector(model: LocalModel) -> Embed:
    import torch
    from transformers import AutoFeatureExtractor, AutoModelForAudioXVector

    network = load_pretrained(AutoModelForAudioXVector, model)
    extractor = AutoFeatureExtractor.from_pretrained(model_folder(model))

    def embed(sound: Samples) -> Samples:
        inputs = extractor(sound, sampling_rate=RATE, return_tensors="pt").to(network.device)
        with torch.inference_mode():
            return np.asarray(network(**inputs).embeddings[0].float().cpu())

    return embed


def _is_pyannote(model: LocalModel) -> bool:
    if folder := model.path:
        return (folder / _PYANNOTE_WEIGHTS).is_file() and not (folder / "config.json").exists()
    return model.name.lower().startswith("pyannote/")


def _load_pyannote(model: LocalModel) -> Embed:
    os.environ["PYANNOTE_METRICS_ENABLED"] = "0"  # turns its telemetry off
    import torch
    from pyannote import audio

    network = audio.Model.from_pretrained(str(model_folder(model) / _PYANNOTE_WEIGHTS))
    inference = audio.Inference(network, window="whole", device=best_device())

    def embed(sound: Samples) -> Samples:
        # Pass samples, because pyannote needs FFmpeg to read a file.
        return np.ravel(inference({"waveform": torch.tensor(sound)[None], "sample_rate": RATE}))

    return embed


def _is_seed_tts(model: LocalModel) -> bool:
    if path := model.path:
        return (
            path.suffix.lower() == ".pth" if path.is_file() else (path / _SEED_TTS_FILE).is_file()
        )
    return model.name.partition("@")[0].lower() == SEED_TTS_MODEL


def _seed_tts_file(model: LocalModel) -> Path:
    if path := model.path:
        return path if path.is_file() else path / _SEED_TTS_FILE
    file = model_folder(model, [_SEED_TTS_FILE]) / _SEED_TTS_FILE
    # The repository is not its makers', so the hash is what says that this is their file.
    if pooch.file_hash(file) != SEED_TTS_SHA256:
        raise IncompleteError(
            f"{model} is not the paper's {_SEED_TTS_FILE}: its hash differs. Delete "
            f"{file.resolve()} to download it again, or give the file that seed-tts-eval links to."
        )
    return file


def _load_seed_tts(model: LocalModel) -> Embed:
    from stepeval_ext.measures.networks import wavlm_ecapa

    return _embed_with(wavlm_ecapa.load(_seed_tts_file(model)))


def _is_eres2net(model: LocalModel) -> bool:
    if path := model.path:
        return path.name == _ERES2NET_FILE or (path / _ERES2NET_FILE).is_file()
    return model.name in _ERES2NET_NAMES


def _eres2net_file(model: LocalModel) -> Path:
    path = model.path or modelscope_folder(model, ERES2NET, _ERES2NET_FILE, _ERES2NET_REVISION)
    return path if path.is_file() else path / _ERES2NET_FILE


def _load_eres2net(model: LocalModel) -> Embed:
    from stepeval_ext.measures.networks import eres2net

    return _embed_with(eres2net.load(_eres2net_file(model)))


def _embed_with(network: Any) -> Embed:
    import torch

    device = best_device()

    def embed(sound: Samples) -> Samples:
        with torch.inference_mode():
            return np.asarray(network(torch.tensor(sound, device=device)).cpu())

    return embed
