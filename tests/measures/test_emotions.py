from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.criteria import input_clip
from tests.standins import model_packages


@pytest.fixture
def emotion2vec(monkeypatch):
    model_packages.funasr(monkeypatch)
    Path("model").mkdir()
    for name in ("config.yaml", "configuration.json", "model.pt"):
        Path("model", name).write_text("{}")


def measure():
    model = find_model("emotion_model", "model", Path("cache"))
    return make_measure(MeasureSpec("emotion_similarity", model))


def tones(*pitches, rate=16000, seconds=1):
    path, time = Path(f"{pitches}{rate}{seconds}.wav"), np.arange(int(rate * seconds)) / rate
    soundfile.write(path, sum(0.2 * np.sin(2 * np.pi * hz * time) for hz in pitches), rate)
    return input_clip(path)


def test_emotion2vec_gives_the_cosine_of_its_embeddings(emotion2vec):
    clips = tones(200, rate=44100), tones(200, 400), tones(400), tones(200, seconds=0.01)
    *found, blip = measure().compute([(clip, tones(200)) for clip in clips])
    assert found == pytest.approx([1, 0.5**0.5, 0], abs=1e-3)
    assert blip is None
    assert measure().compute([(tones(0), tones(200))]) == [None]


def test_emotion2vec_never_runs_on_random_weights(emotion2vec):
    Path("model/model.pt").unlink()
    with pytest.raises(InputError, match=r"emotion_model=.*no weights"):
        measure().compute([(tones(200), tones(400))])


def test_a_transformers_classifier_in_a_folder():
    import torch
    from transformers import (
        Wav2Vec2Config,
        Wav2Vec2FeatureExtractor,
        Wav2Vec2ForSequenceClassification,
    )

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "conv_dim": (16,) * 7}
    config = Wav2Vec2Config(num_hidden_layers=1, num_attention_heads=2, **sizes)
    Wav2Vec2ForSequenceClassification(config).save_pretrained("model")
    Wav2Vec2FeatureExtractor().save_pretrained("model")
    same, other = measure().compute([(tones(200), tones(200)), (tones(3100, 770), tones(200))])
    assert same == pytest.approx(1, abs=1e-5)
    assert other < 0.99
