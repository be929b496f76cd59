"""Emotion similarity: the cosine of two embeddings. Inputs: a clip and a reference."""

import numpy as np

from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.embeddings import Embed, ReferenceSimilarity
from stepeval_ext.services import funasr_models
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import load_pretrained, model_folder

_WHISPER_FRAME = RATE // 50


class EmotionSimilarity(ReferenceSimilarity):
    version = 2
    batch_size = 8
    min_samples = RATE // 4
    supported_models = "emotion2vec, or an audio model in the transformers format"

    def __init__(self, spec: MeasureSpec) -> None:
        super().__init__(spec)
        if funasr_models.is_emotion2vec(self._model):
            funasr_models.require(self._model)
            self.load = _load_emotion2vec
        else:
            require_extra("measures", "Emotion similarity", "transformers", "torch")
            self.load = _load_encoder

    def cosine(self, a: Samples, b: Samples) -> float:
        return float((a / np.linalg.norm(a)) @ (b / np.linalg.norm(b)))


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

    network = load_pretrained(AutoModel, model)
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
