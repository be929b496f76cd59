"""Fakes of packages whose models cannot be had in tests, with the signatures of their releases.

They follow funasr 1.4, modelscope's hub client, pyannote.audio 4.2 and s3prl's WavLM hubconf.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

SEACO = "iic/speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"


def install(monkeypatch, name, **members):
    parent = None
    for depth, part in enumerate(name.split("."), start=1):
        dotted = ".".join(name.split(".")[:depth])
        module = ModuleType(dotted)
        module.__spec__, module.__path__ = ModuleSpec(dotted, None, is_package=True), []
        monkeypatch.setitem(sys.modules, dotted, module)
        if parent:
            setattr(parent, part, module)
        parent = module
    vars(module).update(members)


def funasr(monkeypatch, says=None):
    """`says` gives the words of a sound. Set `online` to False for a machine with no network.

    Without `says` it is emotion2vec, whose embedding is the level at 200 Hz and at 400 Hz.
    """
    seen = SimpleNamespace(online=True, options=None)

    def snapshot_download(model_id=None, revision=None, cache_dir=None, local_files_only=False):
        folder = Path("modelscope", model_id).absolute()
        if local_files_only:
            if not folder.is_dir():
                raise ValueError("Cannot find the requested files in the cached path")
        elif not seen.online or model_id != SEACO:
            raise ConnectionError("no route to the hub")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "model.pt").touch()
        return str(folder)

    class AutoModel:
        def __init__(self, **kwargs):
            assert Path(kwargs["model"], "model.pt").is_file(), "it would have random weights"
            assert kwargs.get("disable_update"), "it would look for a newer version"
            seen.options = kwargs
            self.kwargs = kwargs | {"init_param": str(Path(kwargs["model"], "model.pt"))}

        def generate(self, input, input_len=None, progress_callback=None, **cfg):
            assert (input.ndim, input.dtype, cfg.get("fs", 16000)) == (1, np.float32, 16000)
            if says is None:
                feats = np.abs(np.fft.rfft(input, 16000))[[200, 400]]
                result = {"key": "rand_key_0", "labels": ["开心/happy"], "scores": [1.0]}
                if cfg.get("extract_embedding", True):
                    result["feats"] = feats if cfg.get("granularity") != "frame" else feats[None]
                return [result]
            words = says(input)
            return [{"key": "rand_key_0", "text": " ".join(words)}] if words else []

    install(monkeypatch, "funasr", AutoModel=AutoModel)
    install(monkeypatch, "modelscope.hub.snapshot_download", snapshot_download=snapshot_download)
    return seen


def pyannote(monkeypatch):
    """Its embedding is a coarse spectrum."""
    seen = SimpleNamespace(telemetry=None)

    class Model:
        @classmethod
        def from_pretrained(cls, checkpoint, map_location=None, strict=True, **kwargs):
            assert Path(checkpoint).is_file()
            seen.telemetry = os.environ.get("PYANNOTE_METRICS_ENABLED", "true") in ("true", "1")
            return cls()

    class Inference:
        def __init__(self, model, window="sliding", duration=None, step=None, device=None):
            assert isinstance(model, Model)
            assert window == "whole"

        def __call__(self, file, hook=None):
            (channel,) = file["waveform"].numpy()
            assert file["sample_rate"] == 16000
            return np.array([band.sum() for band in np.array_split(abs(np.fft.rfft(channel)), 256)])

    install(monkeypatch, "pyannote.audio", Model=Model, Inference=Inference)
    return seen


_ECAPA = """
import torch

class Network(torch.nn.Module):
    def __init__(self, feat_dim, feat_type):
        super().__init__()
        self.feature_extract = torch.hub.load("s3prl/s3prl", feat_type)
        self.dropout = torch.nn.Dropout(0.5)
        self.linear = torch.nn.Linear(feat_dim, 2, bias=False)

    def forward(self, x):
        frames = self.feature_extract(list(x))["hidden_states"][-1]
        return self.linear(self.dropout(frames.mean(dim=1)))

def ECAPA_TDNN_SMALL(feat_dim, emb_dim=256, feat_type="fbank", sr=16000, config_path=None):
    assert (feat_dim, feat_type, config_path) == (1024, "wavlm_large", None)
    return Network(feat_dim, feat_type)
"""
ECAPA_FILE = Path("thirdparty/UniSpeech/downstreams/speaker_verification/models/ecapa_tdnn.py")
CHECKPOINT = Path("seed-tts-eval/wavlm_large_finetune.pth")


def s3prl(monkeypatch):
    """Its WavLM gives one frame: the first half second's spectrum, in steps of 2 Hz."""
    import torch

    def spectrum(wav):
        return torch.fft.rfft(wav, 8000).abs()[:1024]

    def wavlm_local(ckpt):
        assert Path(ckpt).is_file()
        return lambda wavs: {"hidden_states": [spectrum(wavs[0])[None, None]]}

    def urls_to_filepaths(url, refresh=False, download=True):
        assert not download
        return str(Path("s3prl-cache", Path(url).name))

    install(monkeypatch, "torchaudio")
    install(monkeypatch, "s3prl.util.download", urls_to_filepaths=urls_to_filepaths)
    install(monkeypatch, "s3prl.upstream.wavlm.hubconf", wavlm_local=wavlm_local)


def wavlm_in_hub_cache(monkeypatch):
    """Return the path at which the hub's client would find WavLM-large, with no network."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    repository, commit = Path("hub/models--s3prl--converted_ckpts"), "a" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit / "wavlm_large.pt"


def seed_tts_eval(monkeypatch, code=_ECAPA):
    """Write a checkout, and return the path of its network's code."""
    import torch

    def never(*arguments, **options):
        raise AssertionError("torch.hub would run code from GitHub")

    monkeypatch.setattr(torch.hub, "load", never)
    file = CHECKPOINT.parent / ECAPA_FILE
    file.parent.mkdir(parents=True)
    file.write_text(code)
    return file
