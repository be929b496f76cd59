"""Speaker similarity: the cosine of two voices' embeddings. Inputs: a clip and a reference."""

import os
import runpy
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.embeddings import Embed, ReferenceSimilarity
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import (
    best_device,
    first_line,
    load_pretrained,
    model_folder,
)

_WAVLM_REPOSITORY, _WAVLM_FILE = "s3prl/converted_ckpts", "wavlm_large.pt"
_PYANNOTE_WEIGHTS = "pytorch_model.bin"
_SEED_TTS_CODE = Path("thirdparty/UniSpeech/downstreams/speaker_verification/models/ecapa_tdnn.py")


class VoiceSimilarity(ReferenceSimilarity):
    version = 2
    batch_size = 32
    min_samples = RATE // 2
    supported_models = (
        "resemblyzer, an x-vector model in the transformers format, a pyannote embedding model, or "
        "Seed-TTS's wavlm_large_finetune.pth"
    )

    def __init__(self, spec: MeasureSpec) -> None:
        super().__init__(spec)
        model = self._model
        if model.path and model.path.is_file() and model.path.suffix.lower() == ".pth":
            _find_seed_tts_code(model)
            require_extra("s3prl", str(model), "torch", "s3prl", "torchaudio")
            self.load = _load_seed_tts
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
            _wavlm_large_file()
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


def _find_seed_tts_code(model: LocalModel) -> Path:
    """Return the file that defines the network, in the user's checkout of seed-tts-eval."""
    assert model.path
    for folder in model.path.parents:
        if (folder / _SEED_TTS_CODE).is_file():
            return folder / _SEED_TTS_CODE
    raise InputError(
        f"{model} is not inside a checkout of BytedanceSpeech/seed-tts-eval, "
        "whose code runs it. Move or link the file into that folder, and give its path there."
    )


def _load_seed_tts(model: LocalModel) -> Embed:
    import torch
    from s3prl.upstream.wavlm.hubconf import wavlm_local

    build = runpy.run_path(str(_find_seed_tts_code(model)))["ECAPA_TDNN_SMALL"]
    # That code asks torch.hub for the newest s3prl on GitHub. Use the installed release.
    with patch.object(torch.hub, "load", lambda *_, **__: wavlm_local(_wavlm_large_file())):
        network = build(feat_dim=1024, feat_type="wavlm_large", config_path=None)
    weights = torch.load(model.path, map_location="cpu", weights_only=True)["model"]
    # Not strict, because the file also has a classifier that only training uses.
    if missing := network.load_state_dict(weights, strict=False).missing_keys:
        raise ValueError(f"it has no weights for {missing[0]}")
    device = best_device()
    network.to(device).eval()

    def embed(sound: Samples) -> Samples:
        with torch.no_grad():
            return np.asarray(network(torch.tensor(sound, device=device)[None])[0].cpu())

    return embed


def _wavlm_large_file() -> str:
    """Download WavLM-large if needed. s3prl's own download ignores HF_HOME and HF_ENDPOINT."""
    from huggingface_hub import hf_hub_download
    from s3prl.util.download import urls_to_filepaths

    url = f"https://huggingface.co/{_WAVLM_REPOSITORY}/resolve/main/{_WAVLM_FILE}"
    try:
        if Path(in_s3prl_cache := urls_to_filepaths(url, download=False)).is_file():
            return str(in_s3prl_cache)
        return str(hf_hub_download(_WAVLM_REPOSITORY, _WAVLM_FILE))
    except (OSError, ValueError, RuntimeError) as error:
        raise IncompleteError(
            f"Could not get {_WAVLM_FILE} from {_WAVLM_REPOSITORY}: {first_line(error)}. Set "
            "HF_ENDPOINT to a mirror, or run `stepeval fetch` on a machine with a network."
        ) from error
