"""Reading published weights, and putting them into a network."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file

from stepeval_ext.services.local_models import best_device

Weights = Mapping[str, torch.Tensor]
N = TypeVar("N", bound=torch.nn.Module)

_FAIRSEQ_TO_TRANSFORMERS = {
    r"^layer_norm\.": "feature_projection.layer_norm.",
    r"^post_extract_proj\.": "feature_projection.projection.",
    r"(conv_layers\.\d+)\.0\.": r"\1.conv.",
    r"(conv_layers\.\d+)\.2(\.1)?\.": r"\1.layer_norm.",
    r"pos_conv\.0\.": "pos_conv_embed.conv.",
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
    r"self_attn_layer_norm\.": "layer_norm.",
    r"self_attn\.": "attention.",
    r"grep_linear\.": "gru_rel_pos_linear.",
    r"grep_a$": "gru_rel_pos_const",
    r"relative_attention_bias\.": "rel_attn_embed.",
    r"fc1\.": "feed_forward.intermediate_dense.",
    r"fc2\.": "feed_forward.output_dense.",
}


def read_file(path: Path) -> dict[str, Any]:
    """Read a file of weights. Nothing in it is run."""
    if path.suffix == ".safetensors":
        return dict(load_file(path))
    return dict(torch.load(path, map_location="cpu", weights_only=True))


def read_folder(folder: Path) -> Weights:
    """Read the weights of a model in the transformers format."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).is_file():
            return read_file(folder / name)
        if (index := folder / f"{name}.index.json").is_file():
            parts = set(json.loads(index.read_bytes())["weight_map"].values())
            return {key: each for part in parts for key, each in read_file(folder / part).items()}
    raise ValueError("it has no weights, such as model.safetensors")


def from_fairseq(weights: Weights, prefix: str, new_prefix: str) -> Weights:
    """Give the wav2vec 2.0 or WavLM under `prefix` the names that transformers uses."""

    def renamed(name: str) -> str:
        if not name.startswith(prefix):
            return name
        name = name.removeprefix(prefix)
        for pattern, replacement in _FAIRSEQ_TO_TRANSFORMERS.items():
            name = re.sub(pattern, replacement, name)
        return new_prefix + name

    # mask_emb is for training only.
    return {renamed(name): each for name, each in weights.items() if name != f"{prefix}mask_emb"}


def with_weights(build: Callable[[], N], weights: Weights, precision: str = "float32") -> N:
    """Build a network on the best device. Raises a ValueError unless the weights fit it exactly."""
    with torch.device("meta"):  # so that no time is spent on random weights
        network = build()
    report = network.load_state_dict(weights, strict=False, assign=True)
    if report.missing_keys:
        raise ValueError(f"it has no weights for {report.missing_keys[0]}")
    if report.unexpected_keys:
        raise ValueError(f"it has weights of another network, such as {report.unexpected_keys[0]}")
    network.to(best_device(), getattr(torch, precision)).eval()
    return network
