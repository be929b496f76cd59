"""Fakes of packages whose models cannot be had in tests, with the signatures of their releases.

They follow funasr 1.4, modelscope's hub client and pyannote.audio 4.2.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

SEACO = "iic/speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"
_ON_MODELSCOPE = {
    (SEACO, None): "model.pt",
    ("iic/speech_eres2net_sv_en_voxceleb_16k", "v1.0.2"): "pretrained_eres2net.ckpt",
}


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
        elif not seen.online or (model_id, revision) not in _ON_MODELSCOPE:
            raise ConnectionError("no route to the hub")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _ON_MODELSCOPE[model_id, revision]).touch()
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


def in_hub_cache(monkeypatch, name, file):
    """Return the path at which the hub's client would find a model's file, with no network."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    repository, commit = Path("hub", f"models--{name.replace('/', '--')}"), "a" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit / file
