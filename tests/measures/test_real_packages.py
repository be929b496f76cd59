"""The measures against the real packages of the extras, which `make test` does not install.

Each test skips without its package. It compares our value with the package's own, on real speech.
The models are small and random, except for Audiobox.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.measures import make_measure
from stepeval_ext.services.classifier_models import Emotion2vec
from stepeval_ext.services.local_models import find_model, model_folder
from stepeval_ext.suites.common.criteria import input_clip
from tests.support import funasr_models
from tests.support.commands import evaluate, scores
from tests.support.speech import clips_of


def needs(*packages):
    absent = [name for name in packages if find_spec(name) is None]
    return pytest.mark.skipif(bool(absent), reason=f"needs {', '.join(absent)}")


@pytest.fixture
def speech(test_data):
    """Two speakers, at 16 kHz."""
    return [clips_of(speaker)[0] for speaker in (0, 1)]


def samples(path):
    import torch

    return torch.tensor(soundfile.read(path, dtype="float32")[0])[None]


def measure(kind, name="model"):
    return make_measure(MeasureSpec(kind, find_model("the_model", str(name), Path("cache"))))


def check_similarity(kind, name, speech, embeddings):
    a, b = (np.ravel(each).astype(float) for each in embeddings)
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    assert cosine < 0.999, "the model must tell the two clips apart"
    first, second = map(input_clip, speech)
    found = measure(kind, name).compute([(first, first), (second, first)])
    assert found == pytest.approx([1, cosine], abs=1e-5)


@needs("funasr")
def test_paraformer_through_lm_eval(speech, capsys):
    tokens = ["<blank>", "<s>", "</s>", *funasr_models.CHARACTERS, "<unk>"]
    network, _ = funasr_models.save_model(funasr_models.PARAFORMER, tokens)
    said = [network.generate(input=str(path))[0]["text"].replace(" ", "") for path in speech]
    assert said[0] != said[1]
    Path("meta.lst").write_text(f"0|{said[0]}\n1|{said[1]}", encoding="utf-8")
    for folder, paths in (("right", speech), ("swapped", speech[::-1])):
        Path(folder).mkdir()
        for n, path in enumerate(paths):
            Path(folder, f"{n}.flac").symlink_to(path)
    capsys.readouterr()
    settings = {"manifest": "meta.lst", "asr_model": "model"}
    right, swapped = (evaluate("seed_tts_zh", f, settings=settings) for f in ("right", "swapped"))
    assert scores(right, "seed_tts_zh")["wer"] == 0 < scores(swapped, "seed_tts_zh")["wer"]
    assert capsys.readouterr().out == ""


@needs("funasr")
def test_emotion2vec_without_its_decoder_as_it_is_published(speech):
    import torch

    network, weights = funasr_models.save_model(funasr_models.EMOTION2VEC, funasr_models.EMOTIONS)
    torch.save({k: v for k, v in weights.items() if ".decoder." not in k}, "model/model.pt")
    results = [network.generate(input=str(path))[0] for path in speech]
    check_similarity("emotion_similarity", "model", speech, [each["feats"] for each in results])
    judge = Emotion2vec(find_model("judge_model", "model", Path("cache")))
    assert judge.scores([samples(path)[0].numpy() for path in speech]) == [
        pytest.approx(dict(zip(each["labels"], each["scores"], strict=True))) for each in results
    ]


@needs("funasr")
@pytest.mark.parametrize(
    ("file", "bias", "message"),
    [
        ("model.pt", None, r"no weights for proj\.bias"),
        ("model.pt", 99, "could not be loaded"),
        ("other.pt", len(funasr_models.EMOTIONS), "no weights of the name"),
    ],
)
def test_funasr_never_runs_on_weights_that_it_left_random(speech, file, bias, message):
    import torch

    _, weights = funasr_models.save_model(funasr_models.EMOTION2VEC, funasr_models.EMOTIONS)
    del weights["proj.bias"]
    Path("model/model.pt").unlink()
    torch.save(weights | ({"proj.bias": torch.ones(bias)} if bias else {}), Path("model", file))
    with pytest.raises(InputError, match=message):
        measure("emotion_similarity").compute([tuple(map(input_clip, speech))])


@needs("pyannote")
def test_pyannotes_wespeaker(speech, monkeypatch):
    monkeypatch.setenv("PYANNOTE_METRICS_ENABLED", "0")
    import lightning
    import torch
    from pyannote.audio.core.task import Problem, Resolution, Specifications
    from pyannote.audio.models.embedding import WeSpeakerResNet34

    torch.manual_seed(1)
    network = WeSpeakerResNet34()
    network.specifications = Specifications(Problem.REPRESENTATION, Resolution.CHUNK, duration=5)
    fit_batch_norms(network, speech)
    checkpoint = {"state_dict": network.state_dict()}
    checkpoint["pytorch-lightning_version"] = lightning.__version__
    network.on_save_checkpoint(checkpoint)
    Path("model").mkdir()
    torch.save(checkpoint, "model/pytorch_model.bin")
    with torch.no_grad():
        embeddings = [network(samples(path)[None]) for path in speech]
    check_similarity("voice_similarity", "model", speech, embeddings)


def fit_batch_norms(network, speech):
    """Without statistics, a deep random network gives nearly one embedding for every clip."""
    import torch

    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.momentum = 1.0
    batch = torch.cat([samples(path)[:, :16000] for path in speech])
    with torch.no_grad():
        network.train()(batch[:, None])
    network.eval()


@needs("audiobox_aesthetics", "torchaudio")
def test_audiobox_agrees_with_its_own_predictor_over_two_windows(speech, models):
    import torch
    from audiobox_aesthetics.infer import AesPredictor
    from audiobox_aesthetics.model.aes import AesMultiOutput

    name = "facebook/audiobox-aesthetics"
    sound = torch.cat([samples(path) for path in speech] * 3, dim=1)[:, : 13 * 16000]
    soundfile.write("long.wav", sound[0].numpy(), 16000)
    assert soundfile.info("long.wav").duration == 13
    (ours,) = measure("aesthetics", name).compute([(input_clip(Path("long.wav")),)])
    network = AesMultiOutput.from_pretrained(model_folder(find_model("m", name, Path("cache"))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AesMultiOutput, "from_pretrained", lambda *_: network)
        predictor = AesPredictor(checkpoint_pth=None)
    (theirs,) = predictor.forward([{"path": sound, "sample_rate": 16000}])
    assert ours == pytest.approx(theirs, abs=1e-3)
