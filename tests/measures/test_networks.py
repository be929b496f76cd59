"""Our networks for the papers' weights. The weights here have the published names and fixed values.

The expected numbers are what the makers' own code gave for these weights: s3prl 0.4.18 under
seed-tts-eval's ECAPA-TDNN, 3D-Speaker's ERes2Net on torchaudio's filter bank, and SpeechMOS 1.2.0.
"""

import hashlib
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.measures import make_measure, utmos, voices
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.criteria import input_clip
from tests.standins import model_packages, published_weights
from tests.standins.downloads import FileServer


def measure(name):
    model = find_model("speaker_model", str(name), Path("cache"))
    return make_measure(MeasureSpec("voice_similarity", model))


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def clips():
    return tuple(map(input_clip, published_weights.two_clips()))


def test_seed_ttss_speaker_model_comes_from_the_hub_or_a_file(clips, monkeypatch):
    file = model_packages.in_hub_cache(
        monkeypatch, voices.SEED_TTS_MODEL, "wavlm_large_finetune.pth"
    )
    with pytest.raises(IncompleteError, match=r"Could not get speaker_model=bezzam"):
        measure(voices.SEED_TTS_MODEL).fetch()
    published_weights.write_wavlm_ecapa(file, monkeypatch)
    with pytest.raises(IncompleteError, match="its hash differs"):
        measure(voices.SEED_TTS_MODEL).fetch()
    with pytest.raises(IncompleteError, match="its hash differs"):
        measure(voices.SEED_TTS_MODEL).compute([clips])
    monkeypatch.setattr(voices, "SEED_TTS_SHA256", sha256(file))
    for name in (voices.SEED_TTS_MODEL, file, file.parent):
        assert measure(name).compute([clips]) == [pytest.approx(0.994111, abs=3e-6)]


class RunsCode:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize(
    ("content", "message"), [({}, "has no weights for"), (RunsCode(), "UnpicklingError")]
)
def test_a_checkpoint_with_code_or_without_weights_is_refused(clips, content, message):
    import torch

    torch.save({"model": content}, "other.pth")
    with pytest.raises(InputError, match=message):
        measure("other.pth").compute([clips])
    assert not Path("ran").exists()


def test_cv3s_speaker_model_comes_from_modelscope_once(clips, monkeypatch):
    seen = model_packages.funasr(monkeypatch)
    measure(voices.ERES2NET).fetch()
    seen.online = False
    folder = Path("modelscope", voices.ERES2NET)
    published_weights.write_eres2net(folder / "pretrained_eres2net.ckpt")
    for name in (voices.ERES2NET, folder):
        assert measure(name).compute([clips]) == [pytest.approx(0.946872, abs=2e-5)]


def test_utmos_is_downloaded_once_and_checked(clips, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    published_weights.write_utmos(file := Path("utmos.pt"), monkeypatch)
    rater = make_measure(MeasureSpec("utmos", LocalModel("utmos_model", "utmos22_strong")))
    with FileServer(Path.cwd()) as server:
        monkeypatch.setattr(utmos, "URL", f"{server.url}/{file}")
        with pytest.raises(IncompleteError, match=r"SHA256.*download http.* into torch"):
            rater.fetch()
        monkeypatch.setattr(utmos, "SHA256", sha256(file))
        rater.fetch()
    assert rater.compute([(clip,) for clip in clips]) == pytest.approx(
        [2.988969, 3.006772], abs=1e-5
    )
