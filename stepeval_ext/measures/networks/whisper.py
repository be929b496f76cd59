"""Whisper's network. It gives what transformers' gives, in less time and memory.

transformers keeps keys and values of the audio for each layer of the decoder, which for large-v3
are 490 MB for a clip. Here the decoder attends to the encoder's output itself, which is 8 MB.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepeval_ext.measures.networks.weights import Weights, with_weights


@dataclass
class DecoderState:
    """What the decoder has computed for a batch so far."""

    audio: Tensor
    length: int = 0
    keys_and_values: dict[nn.Module, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def keep(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.audio.device)
        self.audio = self.audio[index]
        for layer, (keys, values) in self.keys_and_values.items():
            self.keys_and_values[layer] = keys[index], values[index]


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def to_itself(self, x: Tensor, state: DecoderState | None = None) -> Tensor:
        queries, keys, values = (
            project(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        keys, values = keys.contiguous(), values.contiguous()  # attention is then a tenth faster
        if state:
            if earlier := state.keys_and_values.get(self):
                keys, values = torch.cat([earlier[0], keys], 2), torch.cat([earlier[1], values], 2)
            state.keys_and_values[self] = keys, values
        # After the prompt, the decoder gets one token at a time, which needs no mask.
        is_prompt = state is not None and state.length == 0
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_prompt)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))

    def to_audio(self, x: Tensor, audio: Tensor) -> Tensor:
        """Project the few queries and results, in place of the audio's 1,500 frames.

        The letters are batch, token, head, channel of a head, and width.
        """
        queries = self.q_proj(x).unflatten(2, (self.heads, -1))
        to_keys = self.k_proj.weight.unflatten(0, (self.heads, -1))
        to_values = self.v_proj.weight.unflatten(0, (self.heads, -1))
        wide = torch.einsum("bthc,hcw->bthw", queries * queries.shape[-1] ** -0.5, to_keys)
        shares = (audio @ wide.flatten(1, 2).contiguous().mT).mT.softmax(-1)
        mixed = (shares @ audio).view(wide.shape)
        values = torch.einsum("bthw,hcw->bthc", mixed, to_values).flatten(2)
        return self.out_proj(values + self.v_proj.bias)


class _Layer(nn.Module):
    def __init__(self, config: Mapping[str, Any], part: str) -> None:
        super().__init__()
        width, heads = config["d_model"], config[f"{part}_attention_heads"]
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = _Attention(width, heads)
        if part == "decoder":
            self.encoder_attn_layer_norm = nn.LayerNorm(width)
            self.encoder_attn = _Attention(width, heads)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, config[f"{part}_ffn_dim"])
        self.fc2 = nn.Linear(config[f"{part}_ffn_dim"], width)

    def forward(self, x: Tensor, state: DecoderState | None = None) -> Tensor:
        # In place, since new memory of this size is slow to get on a CPU.
        x += self.self_attn.to_itself(self.self_attn_layer_norm(x), state)
        if state:
            x += self.encoder_attn.to_audio(self.encoder_attn_layer_norm(x), state.audio)
        x += self.fc2(torch.ops.aten.gelu_(self.fc1(self.final_layer_norm(x))))
        return x


class _Encoder(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["d_model"]
        self.conv1 = nn.Conv1d(config["num_mel_bins"], width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = _table(config["max_source_positions"], width)
        self.layers = nn.ModuleList(
            _Layer(config, "encoder") for _ in range(config["encoder_layers"])
        )
        self.layer_norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        x = functional.gelu(self.conv1(features.to(self.conv1.weight)))
        x = functional.gelu(self.conv2(x)).transpose(1, 2).contiguous()
        x += self.embed_positions.weight
        for layer in self.layers:
            x = layer(x)
        return self.layer_norm(x)


class _Decoder(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["d_model"]
        self.embed_tokens = _table(config["vocab_size"], width)
        self.embed_positions = _table(config["max_target_positions"], width)
        self.layers = nn.ModuleList(
            _Layer(config, "decoder") for _ in range(config["decoder_layers"])
        )
        self.layer_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, state: DecoderState) -> Tensor:
        end = state.length + tokens.shape[1]
        x = self.embed_tokens(tokens) + self.embed_positions.weight[state.length : end]
        for layer in self.layers:
            x = layer(x, state)
        state.length = end
        return self.layer_norm(x)


class WhisperNetwork(nn.Module):
    def __init__(self, config: Mapping[str, Any], tied: bool) -> None:
        super().__init__()
        self.encoder, self.decoder = _Encoder(config), _Decoder(config)
        self.proj_out = None if tied else _table(config["vocab_size"], config["d_model"])

    def logits(self, decoded: Tensor) -> Tensor:
        table = self.proj_out or self.decoder.embed_tokens
        return functional.linear(decoded, table.weight).float()


def load(config: Mapping[str, Any], weights: Weights, precision: str) -> WhisperNetwork:
    named = {name.removeprefix("model."): each for name, each in weights.items()}
    if tied := config.get("tie_word_embeddings", True):
        named.pop("proj_out.weight", None)
    return with_weights(lambda: WhisperNetwork(config, tied), named, precision)


def _table(rows: int, width: int) -> nn.Module:
    # Giving it random values would import torch's compiler, which takes seconds.
    return nn.Embedding.from_pretrained(torch.empty(rows, width))
