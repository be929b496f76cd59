"""UTMOS22's strong learner (Saeki et al., 2022): wav2vec 2.0, an LSTM, and a rating per frame."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Wav2Vec2Config, Wav2Vec2Model

from stepeval_ext.measures.networks.weights import from_fairseq, read_file, with_weights

WAV2VEC2_BASE: dict[str, Any] = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
}
_CONDITION, _MEMORY, _HIDDEN = 128, 512, 2048


class UtmosNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = Wav2Vec2Config(**WAV2VEC2_BASE, mask_time_prob=0.0)
        self.wav2vec2 = Wav2Vec2Model(config)
        self.domain_emb = nn.Parameter(torch.zeros(1, _CONDITION))
        self.judge_emb = nn.Parameter(torch.zeros(1, _CONDITION))
        self.blstm = nn.LSTM(config.hidden_size + 2 * _CONDITION, _MEMORY, bidirectional=True)
        self.projection = nn.Sequential(
            nn.Linear(2 * _MEMORY, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1)
        )

    def forward(self, sound: Tensor) -> Tensor:
        frames = self.wav2vec2(sound[None]).last_hidden_state[0]
        conditions = torch.cat([self.domain_emb, self.judge_emb], dim=1).expand(len(frames), -1)
        ratings = self.projection(self.blstm(torch.cat([frames, conditions], dim=1))[0])
        return 3 + 2 * ratings.mean()  # it was trained on ratings scaled to between -1 and 1


def load(file: Path) -> UtmosNetwork:
    return with_weights(UtmosNetwork, from_fairseq(read_file(file), "wav2vec2.", "wav2vec2."))
