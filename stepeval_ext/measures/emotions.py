"""Emotion similarity: the cosine of two embeddings. Inputs: a clip and a reference."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures import funasr_models
from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.embeddings import Embed, ReferenceSimilarity
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder

_MIN_SAMPLES = RATE // 4
_WHISPER_FRAME = RATE // 50
_SUPPORTED_MODELS = "emotion2vec, or an audio model in the transformers format"


class EmotionSimilarity:
    version = 2
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        self._uses_funasr = _is_emotion2vec(self._model)
        if self._uses_funasr:
            funasr_models.require(self._model)
        else:
            for module in ("transformers", "torch"):
                require_extra("measures", module, "Emotion similarity")

    def fetch(self) -> None:
        model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        return self._similarity.compute(batch)

    @cached_property
    def _similarity(self) -> ReferenceSimilarity:
        load = _load_emotion2vec if self._uses_funasr else _load_encoder
        with explain_load_errors(self._model, _SUPPORTED_MODELS):
            return ReferenceSimilarity(load(self._model), _MIN_SAMPLES, _cosine)


def _cosine(a: Samples, b: Samples) -> float:
    return float((a / np.linalg.norm(a)) @ (b / np.linalg.norm(b)))


def _is_emotion2vec(model: LocalModel) -> bool:
    return (model.path / "config.yaml").is_file() if model.path else "emotion2vec" in model.name


def _load_emotion2vec(model: LocalModel) -> Embed:
    network = funasr_models.load(model_folder(model), hub="hf")

    def embed(sound: Samples) -> Samples:
        (result,) = network.generate(
            input=sound, fs=RATE, granularity="utterance", extract_embedding=True
        )
        return np.asarray(result["feats"])

    return embed


def _load_encoder(model: LocalModel) -> Embed:
    """Embed a sound as the last layer's mean over time, as emotion2vec does."""
    import torch
    from transformers import AutoFeatureExtractor, AutoModel

    network = load_pretrained(AutoModel, model, dtype=torch.float32)
    extractor = AutoFeatureExtractor.from_pretrained(model_folder(model))
    is_whisper = network.config.model_type == "whisper"
    encoder = network.get_encoder() if is_whisper else network

    def embed(sound: Samples) -> Samples:
        inputs = extractor(sound, sampling_rate=RATE, return_tensors="pt").to(network.device)
        with torch.inference_mode():
            frames = encoder(**inputs).last_hidden_state[0]
        # Whisper pads every clip to 30 seconds.
        unpadded = frames[: len(sound) // _WHISPER_FRAME] if is_whisper else frames
        return np.asarray(unpadded.mean(dim=0).cpu())

    return embed
