"""Files in the layout of weights that cannot be had in tests. A value depends only on its name."""

import zlib
from pathlib import Path

import numpy as np
import soundfile

from tests.support.generated_benchmark import SPEECH

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
# transformers' names, and fairseq's. Each is replaced in turn.
_FAIRSEQ = {
    "feature_projection.layer_norm": "layer_norm",
    "feature_projection.projection": "post_extract_proj",
    "pos_conv_embed.conv": "pos_conv.0",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
    ".conv.": ".0.",
    "attention.": "self_attn.",
    "gru_rel_pos_linear": "grep_linear",
    "gru_rel_pos_const": "grep_a",
    "rel_attn_embed": "relative_attention_bias",
    "feed_forward.intermediate_dense": "fc1",
    "feed_forward.output_dense": "fc2",
    **{f".layers.{n}.layer_norm": f".layers.{n}.self_attn_layer_norm" for n in range(2)},
}


def two_clips():
    """A second of speech, and a second of noise."""
    speech = soundfile.read(SPEECH[0])[0][4000:20000]
    noise = np.random.RandomState(0).normal(0, 0.1, 16000) * np.hanning(16000)
    for name, sound in (("speech.wav", speech), ("noise.wav", noise)):
        soundfile.write(name, sound, 16000)
        yield Path(name)


def write_wavlm_ecapa(file, monkeypatch):
    import torch

    from stepeval_ext.measures.networks import wavlm_ecapa

    monkeypatch.setattr(wavlm_ecapa, "WAVLM_LARGE", wavlm_ecapa.WAVLM_LARGE | SMALL)
    shapes = _shapes(wavlm_ecapa.WavLMEcapa, "wavlm.", "feature_extract.model.", norm="2.1")
    training = {
        "loss_calculator.projection.weight": (3, 256),
        "feature_extract.model.mask_emb": (32,),
    }
    torch.save({"model": _values(shapes | training)}, file)


def write_eres2net(file):
    import torch

    from stepeval_ext.measures.networks.eres2net import ERes2Net

    torch.save(_values(_shapes(ERes2Net)), file)


def write_utmos(file, monkeypatch):
    import torch

    from stepeval_ext.measures.networks import utmos

    monkeypatch.setattr(utmos, "WAV2VEC2_BASE", SMALL)
    shapes = _shapes(utmos.UtmosNetwork, "wav2vec2.", "wav2vec2.", norm="2")
    torch.save(_values(shapes | {"wav2vec2.mask_emb": (32,)}), file)


def _shapes(build, prefix=None, published_prefix="", norm=""):
    import torch

    def published(name):
        if not (prefix and name.startswith(prefix)):
            return name
        if "conv_layers" in name:
            name = name.replace("layer_norm", norm)
        for ours, theirs in _FAIRSEQ.items():
            name = name.replace(ours, theirs)
        return name.replace(prefix, published_prefix, 1)

    with torch.device("meta"):
        return {published(name): each.shape for name, each in build().state_dict().items()}


def _values(shapes):
    import torch

    def value(name, shape):
        if not shape:
            return torch.tensor(0)
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            return torch.tensor(noise * np.sqrt(3 / np.prod(shape[1:]))).float()
        return torch.tensor(0.2 * noise + name.endswith(("weight", "running_var"))).float()

    return {name: value(name, shape) for name, shape in shapes.items()}
