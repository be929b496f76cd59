"""The emotion in a clip: its name, and its similarity to that of a reference."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples, clip_bytes, mono
from stepeval_ext.io.console import format_list
from stepeval_ext.measures.audibility import RATE, is_silent, load_samples
from stepeval_ext.measures.embeddings import Embed, ReferenceSimilarity
from stepeval_ext.services import classifier_models, funasr_models
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import load_pretrained, model_folder

_WHISPER_FRAME = RATE // 50
_MIN_SECONDS = 0.25  # a model's convolutions fail on a shorter input
_LABELS_SHOWN = 12


class EmotionLabel:
    """A classifier's likeliest label, or None for a clip with no sound. Input: the clip.

    The option `labels` has those that the model must know.
    """

    version = 1
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model, self._needed = spec.model, dict(spec.options).get("labels", ())
        classifier_models.require_packages(self._model)

    def fetch(self) -> None:
        known = [_english(label) for label in classifier_models.read_labels(self._model)]
        if lacking := [label for label in self._needed if label not in known]:
            raise InputError(
                f"{self._model} has no label for {format_list(lacking)}, so those rows could "
                f"never be right. It has {format_list(known, _LABELS_SHOWN)}. Give another model."
            )

    def compute(self, batch: Sequence[MeasureInputs]) -> list[str | None]:
        return [self._label(clip) for (clip,) in batch]

    def _label(self, clip: Clip) -> str | None:
        if clip.seconds < _MIN_SECONDS or is_silent(load_samples(clip)):
            return None
        (scores,) = self._classifier.scores([mono(clip_bytes(clip), self._classifier.rate)])
        if not all(map(math.isfinite, scores.values())):
            raise ValueError(f"the model's scores for {clip.path} are not finite")
        return _english(max(scores, key=scores.__getitem__))

    @cached_property
    def _classifier(self) -> classifier_models.Classifier:
        self.fetch()
        return classifier_models.load_classifier(self._model)


def _english(label: str) -> str:
    """emotion2vec writes each label in two languages, as 开心/happy."""
    return label.rpartition("/")[2].lower()


class EmotionSimilarity(ReferenceSimilarity):
    """The cosine of two embeddings. Inputs: a clip and a reference."""

    version = 2
    batch_size = 8
    min_samples = int(_MIN_SECONDS * RATE)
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
