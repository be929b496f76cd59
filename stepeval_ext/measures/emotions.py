"""How alike two clips are in emotion: the cosine of their embeddings. Its parts: the two clips."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from stepeval_ext.core.items import Clip
from stepeval_ext.core.measures import LocalModel, MeasureInputs, MeasureSpec
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures import funasr_models
from stepeval_ext.measures.neural import RATE, is_silent, samples_of
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder

Embed = Callable[[Samples], Samples]
_SHORTEST = RATE // 4
_WHISPER_FRAME = RATE // 50


class EmotionSimilarity:
    version = 2
    batch_size = 8

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        self._funasr = _is_for_funasr(self._model)
        if self._funasr:
            funasr_models.require(self._model)
        else:
            for module in ("transformers", "torch"):
                require_extra("measures", module, "Emotion similarity")
        self._direction = lru_cache(maxsize=64)(self._unit_embedding)

    def fetch(self) -> None:
        model_folder(self._model)

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float | None]:
        """None where the clip is silent, or too short to hear."""
        similarities = []
        for clip, recording in batch:
            ours, theirs = self._direction(clip), self._direction(recording)
            if theirs is None:
                raise ValueError(f"the recording {recording.path} is silent or too short")
            similarities.append(None if ours is None else float(np.clip(ours @ theirs, -1, 1)))
        return similarities

    def _unit_embedding(self, clip: Clip) -> Samples | None:
        # Clip by clip: with padding, an embedding would depend on the other clips of its batch.
        sound = samples_of(clip)
        if len(sound) < _SHORTEST or is_silent(sound):
            return None
        embedding = self._embed(sound)
        if not 0 < (length := np.linalg.norm(embedding)) < np.inf:
            raise ValueError(f"the model gave no embedding of {clip.path}")
        return np.asarray(embedding / length)

    @cached_property
    def _embed(self) -> Embed:
        with explain_load_errors(
            self._model, "emotion2vec, or an audio model in the transformers format"
        ):
            return _emotion2vec(self._model) if self._funasr else _hidden_states(self._model)


def _is_for_funasr(model: LocalModel) -> bool:
    return (model.path / "config.yaml").is_file() if model.path else "emotion2vec" in model.name


def _emotion2vec(model: LocalModel) -> Embed:
    network = funasr_models.load(model_folder(model), hub="hf")

    def embed(sound: Samples) -> Samples:
        (result,) = network.generate(
            input=sound, fs=RATE, granularity="utterance", extract_embedding=True
        )
        return np.asarray(result["feats"])

    return embed


def _hidden_states(model: LocalModel) -> Embed:
    """The last layer's mean over time, which is what emotion2vec gives of its own."""
    import torch
    from transformers import AutoFeatureExtractor, AutoModel

    network = load_pretrained(AutoModel, model, dtype=torch.float32)
    extractor = AutoFeatureExtractor.from_pretrained(model_folder(model))
    whisper = network.config.model_type == "whisper"
    encoder = network.get_encoder() if whisper else network

    def embed(sound: Samples) -> Samples:
        heard = extractor(sound, sampling_rate=RATE, return_tensors="pt").to(network.device)
        with torch.inference_mode():
            frames = encoder(**heard).last_hidden_state[0]
        # Whisper pads every clip to 30 seconds.
        own = frames[: len(sound) // _WHISPER_FRAME] if whisper else frames
        return np.asarray(own.mean(dim=0).cpu())

    return embed
