"""Seed-TTS's speaker model, from UniSpeech: an ECAPA-TDNN over all the layers of WavLM-large."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import WavLMConfig, WavLMModel

from stepeval_ext.measures.networks.weights import from_fairseq, read_file, with_weights

WAVLM_LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "feat_extract_norm": "layer",
    "do_stable_layer_norm": True,
    "num_buckets": 320,
    "max_bucket_distance": 800,
}
_CHANNELS, _GROUPS, _BOTTLENECK, _EMBEDDING = 512, 8, 128, 256


class _Convolution(nn.Module):
    def __init__(self, inputs: int, kernel: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, _CHANNELS, kernel, padding="same")
        self.bn = nn.BatchNorm1d(_CHANNELS)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x).relu())


class _Res2Convolution(nn.Module):
    """Each group of channels also gets the result of the one before. The last passes unchanged."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        width, count = _CHANNELS // _GROUPS, _GROUPS - 1
        self.convs = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding="same", dilation=dilation) for _ in range(count)
        )
        self.bns = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(count))

    def forward(self, x: Tensor) -> Tensor:
        *groups, last = x.chunk(_GROUPS, dim=1)
        results: list[Tensor] = []
        for group, conv, norm in zip(groups, self.convs, self.bns, strict=True):
            results.append(norm(conv(group + results[-1] if results else group).relu()))
        return torch.cat([*results, last], dim=1)


class _ChannelGate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear1 = nn.Linear(_CHANNELS, _BOTTLENECK)
        self.linear2 = nn.Linear(_BOTTLENECK, _CHANNELS)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear2(self.linear1(x.mean(2)).relu()).sigmoid()[..., None]


class _Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.Conv1dReluBn1 = _Convolution(_CHANNELS)
        self.Res2Conv1dReluBn = _Res2Convolution(dilation)
        self.Conv1dReluBn2 = _Convolution(_CHANNELS)
        self.SE_Connect = _ChannelGate()

    def forward(self, x: Tensor) -> Tensor:
        return x + self.SE_Connect(self.Conv1dReluBn2(self.Res2Conv1dReluBn(self.Conv1dReluBn1(x))))


class _AttentivePooling(nn.Module):
    """Gives each channel's weighted mean and deviation over time."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear1 = nn.Conv1d(channels, _BOTTLENECK, 1)
        self.linear2 = nn.Conv1d(_BOTTLENECK, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        shares = self.linear2(self.linear1(x).tanh()).softmax(2)
        mean = (shares * x).sum(2)
        variance = (shares * x.square()).sum(2) - mean.square()
        return torch.cat([mean, variance.clamp(min=1e-9).sqrt()], dim=1)


class WavLMEcapa(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config, joined = WavLMConfig(**WAVLM_LARGE, mask_time_prob=0.0), 3 * _CHANNELS
        self.wavlm = WavLMModel(config)
        self.feature_weight = nn.Parameter(torch.zeros(config.num_hidden_layers + 1))
        self.layer1 = _Convolution(config.hidden_size, kernel=5)
        self.layer2, self.layer3, self.layer4 = (_Block(dilation) for dilation in (2, 3, 4))
        self.conv = nn.Conv1d(joined, joined, 1)
        self.pooling = _AttentivePooling(joined)
        self.bn = nn.BatchNorm1d(2 * joined)
        self.linear = nn.Linear(2 * joined, _EMBEDDING)

    def forward(self, sound: Tensor) -> Tensor:
        output = self.wavlm(
            functional.layer_norm(sound, sound.shape)[None], output_hidden_states=True
        )
        # Each layer's input, and the last one's output after the final normalisation.
        layers = torch.stack([*output.hidden_states[:-1], output.last_hidden_state])
        mixed = torch.tensordot(self.feature_weight.softmax(0), layers, dims=1)
        first = self.layer2(self.layer1(functional.instance_norm(mixed.transpose(1, 2))))
        second = self.layer3(first)
        joined = torch.cat([first, second, self.layer4(second)], dim=1)
        return self.linear(self.bn(self.pooling(self.conv(joined).relu())))[0]


def load(file: Path) -> WavLMEcapa:
    weights = from_fairseq(read_file(file)["model"], "feature_extract.model.", "wavlm.")
    # The file also has a classifier that only training uses.
    used = {name: each for name, each in weights.items() if not name.startswith("loss_calculator.")}
    return with_weights(WavLMEcapa, used)
