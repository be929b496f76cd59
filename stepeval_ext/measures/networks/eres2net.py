"""CV3-Eval's speaker model, from 3D-Speaker: ERes2Net (Chen et al., 2023) in its base size."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from stepeval_ext.measures.audibility import RATE
from stepeval_ext.measures.networks.weights import read_file, with_weights

_BANDS, _EMBEDDING, _MAX_ACTIVATION = 80, 192, 20
_FRAME, _HOP, _FFT = 400, 160, 512


class _Fusion(nn.Module):
    """Mixes two inputs, with learned shares that add up to 2."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local_att = nn.Sequential(
            nn.Conv2d(2 * channels, channels // 4, 1),
            nn.BatchNorm2d(channels // 4),
            nn.SiLU(),
            nn.Conv2d(channels // 4, channels, 1),
            nn.BatchNorm2d(channels),
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        shift = self.local_att(torch.cat([a, b], dim=1)).tanh()
        return a * (1 + shift) + b * (1 - shift)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, fuses: bool) -> None:
        super().__init__()
        half = outputs // 4
        self.conv1 = _convolution(inputs, 2 * half, 1, stride)
        self.bn1 = nn.BatchNorm2d(2 * half)
        self.convs = nn.ModuleList(_convolution(half, half, 3) for _ in range(2))
        self.bns = nn.ModuleList(nn.BatchNorm2d(half) for _ in range(2))
        self.fuse_models = nn.ModuleList([_Fusion(half)] if fuses else [])
        self.conv3 = _convolution(2 * half, outputs, 1)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.shortcut = nn.Sequential()
        if inputs != outputs:
            self.shortcut.extend(
                [_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        first, second = _activate(self.bn1(self.conv1(x))).chunk(2, dim=1)
        first = _activate(self.bns[0](self.convs[0](first)))
        second = self.fuse_models[0](first, second) if self.fuse_models else first + second
        second = _activate(self.bns[1](self.convs[1](second)))
        return _activate(self.bn3(self.conv3(torch.cat([first, second], dim=1))) + self.shortcut(x))


class ERes2Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _convolution(1, 32, 3)
        self.bn1 = nn.BatchNorm2d(32)
        self.layer1 = _stage(64, blocks=3, stride=1, fuses=False)
        self.layer2 = _stage(128, blocks=4, stride=2, fuses=False)
        self.layer3 = _stage(256, blocks=6, stride=2, fuses=True)
        self.layer4 = _stage(512, blocks=3, stride=2, fuses=True)
        self.layer1_downsample, self.layer2_downsample, self.layer3_downsample = (
            _convolution(channels, 2 * channels, 3, stride=2) for channels in (64, 128, 256)
        )
        self.fuse_mode12, self.fuse_mode123, self.fuse_mode1234 = map(_Fusion, (128, 256, 512))
        self.seg_1 = nn.Linear(2 * 512 * _BANDS // 8, _EMBEDDING)

    def forward(self, sound: Tensor) -> Tensor:
        first = self.layer1(self.bn1(self.conv1(_features(sound)[None, None])).relu())
        second = self.layer2(first)
        third = self.layer3(second)
        fused = self.fuse_mode12(second, self.layer1_downsample(first))
        fused = self.fuse_mode123(third, self.layer2_downsample(fused))
        fused = self.fuse_mode1234(self.layer4(third), self.layer3_downsample(fused))
        mean, deviation = fused.mean(-1), (fused.var(-1) + 1e-8).sqrt()
        return self.seg_1(torch.cat([mean.flatten(), deviation.flatten()]))


def load(file: Path) -> ERes2Net:
    return with_weights(ERes2Net, read_file(file))


def _features(sound: Tensor) -> Tensor:
    """Return Kaldi's log filter bank, less each band's mean."""
    filters = mel_filter_bank(
        _FFT // 2 + 1,
        _BANDS,
        min_frequency=20,
        max_frequency=RATE // 2,
        sampling_rate=RATE,
        mel_scale="kaldi",
        triangularize_in_mel_space=True,
    )
    bands = spectrogram(
        sound.cpu().numpy(),
        window_function(_FRAME, "povey", periodic=False),
        _FRAME,
        _HOP,
        _FFT,
        power=2.0,
        center=False,
        preemphasis=0.97,
        remove_dc_offset=True,
        mel_filters=filters,
        mel_floor=float(np.finfo(np.float32).eps),
        log_mel="log",
    )
    return torch.tensor(bands - bands.mean(axis=1, keepdims=True)).to(sound)


def _stage(outputs: int, blocks: int, stride: int, fuses: bool) -> nn.Module:
    rest = (_Block(outputs, outputs, 1, fuses) for _ in range(blocks - 1))
    return nn.Sequential(_Block(outputs // 2, outputs, stride, fuses), *rest)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def _activate(x: Tensor) -> Tensor:
    return x.clamp(0, _MAX_ACTIVATION)
