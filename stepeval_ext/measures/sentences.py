"""Measures of captions that use a text encoder: similarity of meaning, and fluency."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from stepeval_ext.core.measures import MeasureInputs, MeasureSpec
from stepeval_ext.io.rows import read_object, read_rows
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import (
    best_device,
    explain_load_errors,
    load_pretrained,
    model_folder,
)

_MAX_TOKENS = 128
_MAX_FLUENCY_TOKENS = 64
_SUPPORTED_ENCODERS = "a sentence-transformers model with mean or CLS pooling"
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls"}


class _TextMeasure:
    version = 1
    batch_size = 32

    def __init__(self, spec: MeasureSpec) -> None:
        assert spec.model
        self._model = spec.model
        require_extra("measures", "Scoring a judge's captions", "torch", "transformers")


class SentenceSimilarity(_TextMeasure):
    """The cosine of two embeddings. Inputs: two texts.

    It does not use sentence-transformers, which runs a model whose weights are missing and
    changes the last digit of some stored values.
    """

    def fetch(self) -> None:
        """Download and run the model, so that it cannot fail after the judge has been paid."""
        self._embed(["A test."])

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float]:
        vectors = self._embed([text for pair in batch for text in pair])
        cosines = (vectors[::2] * vectors[1::2]).sum(dim=1).clamp(-1, 1)
        return [round(cosine, 6) for cosine in cosines.tolist()]

    @cached_property
    def _embed(self) -> Callable[[list[str]], Any]:
        import torch
        from transformers import AutoModel, AutoTokenizer

        with explain_load_errors(self._model, _SUPPORTED_ENCODERS):
            pooling = _read_pooling(model_folder(self._model))
            tokenizer = AutoTokenizer.from_pretrained(model_folder(self._model))
            network = load_pretrained(AutoModel, self._model)

        def embed(texts: list[str]) -> Any:
            tokens = _tokenize(tokenizer, texts, _MAX_TOKENS)
            with torch.inference_mode():
                states = network(**tokens).last_hidden_state.float()
            summed = (states * tokens["attention_mask"][..., None]).sum(dim=1)
            return torch.nn.functional.normalize(states[:, 0] if pooling == "cls" else summed)

        return embed


class Disfluency(_TextMeasure):
    """The probability of a fluency error, from FENSE's detector. Input: a text."""

    def fetch(self) -> None:
        self._detect(["A test."])

    def compute(self, batch: Sequence[MeasureInputs]) -> list[float]:
        return self._detect([re.sub(r"[^\w\s]", "", text).lower() for (text,) in batch])

    @cached_property
    def _detect(self) -> Callable[[list[str]], list[float]]:
        import torch
        from transformers import AutoConfig, AutoModel, AutoTokenizer

        with explain_load_errors(self._model, "FENSE's echecker_clotho_audiocaps_base.ckpt"):
            saved = torch.load(model_folder(self._model), map_location="cpu", weights_only=True)
            encoder = AutoModel.from_config(AutoConfig.from_pretrained(saved["model_type"])).float()
            tokenizer = AutoTokenizer.from_pretrained(saved["model_type"])
            head = torch.nn.Linear(encoder.config.hidden_size, saved["num_classes"])
            network = torch.nn.ModuleDict({"encoder": encoder, "clf": head})
            # Older checkpoints also hold a buffer of positions, which is no longer a weight.
            if missing := network.load_state_dict(saved["state_dict"], strict=False).missing_keys:
                raise ValueError(f"it has no weights for {missing[0]}")
            network.to(best_device()).eval()

        def detect(texts: list[str]) -> list[float]:
            with torch.inference_mode():
                states = encoder(**_tokenize(tokenizer, texts, _MAX_FLUENCY_TOKENS))
                # The last class is an error of any kind.
                return list(head(states.last_hidden_state[:, 0])[:, -1].sigmoid().tolist())

        return detect


def _tokenize(tokenizer: Any, texts: list[str], max_length: int) -> Any:
    tokens = tokenizer(
        texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
    )
    return tokens.to(best_device())


def _read_pooling(folder: Path) -> str:
    """Return the pooling that the model declares. Raises ValueError if it is not supported."""
    if not (folder / "modules.json").is_file():
        return "mean"
    modules = {
        row.require("type").split(".")[-1]: row for row in read_rows(folder / "modules.json")
    }
    if unsupported := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"it has a {min(unsupported)} module")
    config = read_object(folder / modules["Pooling"].require("path") / "config.json")
    modes = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True]
    pooling = config.get("pooling_mode") or "+".join(
        _POOLINGS.get(mode, mode) for mode in modes if mode != "include_prompt"
    )
    if pooling not in _POOLINGS.values():
        raise ValueError(f"its pooling is {pooling}")
    return str(pooling)
