"""Running an audio classifier: emotion2vec through FunASR, or a model of transformers."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.audio import Samples
from stepeval_ext.io.rows import read_object, read_text
from stepeval_ext.services import funasr_models
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import explain_load_errors, load_pretrained, model_folder

SUPPORTED_MODELS = "emotion2vec+, or an audio-classification model of transformers"
_MASK_PADDING = ("hubert", "wav2vec2", "wavlm")
_AST_FRAME_SECONDS = 0.01

Scores = dict[str, float]


class Classifier(Protocol):
    rate: int
    max_seconds: float

    def scores(self, sounds: Sequence[Samples]) -> list[Scores]:
        """Return each label's score for each sound. The other sounds do not affect it."""


def read_labels(model: LocalModel) -> list[str]:
    """Return the names of the model's labels. Loads no weights."""
    require_extra("measures", "An audio classifier", "huggingface_hub")
    folder = model_folder(model)
    with explain_load_errors(model, SUPPORTED_MODELS):
        if funasr_models.is_emotion2vec(model):
            if (folder / "tokens.json").is_file():  # FunASR reads either, and prefers this
                tokens = json.loads(read_text(folder / "tokens.json"))
            else:
                tokens = read_text(folder / "tokens.txt").split()
            # Some copies turn labels off by renaming them.
            return [label for label in tokens if not label.startswith("unuse")]
        config = read_object(folder / "config.json")
        if not config.get("id2label"):
            raise ValueError("its config.json names no labels")
        return [str(label) for label in config["id2label"].values()]


def require_packages(model: LocalModel) -> None:
    if funasr_models.is_emotion2vec(model):
        funasr_models.require(model)
    else:
        require_extra("measures", "An audio classifier", "torch", "transformers")


def load_classifier(model: LocalModel) -> Classifier:
    with explain_load_errors(model, SUPPORTED_MODELS):
        return (Emotion2vec if funasr_models.is_emotion2vec(model) else AudioClassifier)(model)


class Emotion2vec:
    rate = 16000
    max_seconds = math.inf

    def __init__(self, model: LocalModel) -> None:
        self._network = funasr_models.load(model_folder(model), hub="hf")

    def scores(self, sounds: Sequence[Samples]) -> list[Scores]:
        # FunASR runs this model on one sound at a time, however many it is given.
        options = {"fs": self.rate, "granularity": "utterance", "extract_embedding": False}
        results = (self._network.generate(input=sound, **options)[0] for sound in sounds)
        return [dict(zip(each["labels"], each["scores"], strict=True)) for each in results]


class AudioClassifier:
    def __init__(self, model: LocalModel) -> None:
        from transformers import AutoFeatureExtractor, AutoModelForAudioClassification

        self._network = load_pretrained(
            AutoModelForAudioClassification, model, trust_remote_code=False
        )
        self._extractor = extractor = AutoFeatureExtractor.from_pretrained(
            model_folder(model), trust_remote_code=False
        )
        config = self._network.config
        self.rate: int = extractor.sampling_rate
        self.max_seconds: float = getattr(extractor, "n_samples", math.inf) / self.rate
        if config.model_type == "audio-spectrogram-transformer":
            self.max_seconds = extractor.max_length * _AST_FRAME_SECONDS
        # In any other model, padding would make a verdict depend on the rest of its batch.
        self._can_pad = (
            config.model_type in _MASK_PADDING
            and config.feat_extract_norm == "layer"
            and not getattr(config, "add_adapter", False)
            and not getattr(config, "conv_pos_batch_norm", False)
        )

    def scores(self, sounds: Sequence[Samples]) -> list[Scores]:
        features = [
            self._extractor(sound, sampling_rate=self.rate, return_tensors="pt") for sound in sounds
        ]
        batches: defaultdict[object, list[int]] = defaultdict(list)
        for n, each in enumerate(features):
            batches[self._can_pad or each[self._network.main_input_name].shape].append(n)
        scores: dict[int, Scores] = {}
        for batch in batches.values():
            scores |= zip(batch, self._run([features[n] for n in batch]), strict=True)
        return [scores[n] for n in range(len(sounds))]

    def _run(self, features: Sequence[Any]) -> list[Scores]:
        import torch
        from torch.nn.utils.rnn import pad_sequence

        columns = {name: [each[name][0] for each in features] for name in features[0]}
        if self._can_pad:
            masks = [torch.ones(len(row), dtype=torch.long) for row in columns["input_values"]]
            columns["attention_mask"] = masks
        inputs = {
            name: pad_sequence(rows, batch_first=True).to(self._network.device)
            for name, rows in columns.items()
        }
        with torch.inference_mode():
            logits = self._network(**inputs).logits.tolist()
        labels = self._network.config.id2label
        return [{str(labels[n]): score for n, score in enumerate(row)} for row in logits]
