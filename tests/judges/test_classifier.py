"""Real classifier architectures of transformers, tiny. emotion2vec is behind a fake of FunASR."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.services import classifier_models
from stepeval_ext.services.local_models import find_model
from tests.standins.model_packages import install
from tests.support.benchmark import benchmark_rows
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    evaluate,
    evaluate_system,
    failures,
    record_of,
    scores,
    task_record,
)
from tests.support.making import MARKER, logged

PITCHES = {"angry": 3000, "fear": 300}
WAV2VEC2 = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": (8, 8),
    "conv_kernel": (10, 8),
    "conv_stride": (10, 8),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "classifier_proj_size": 16,
    "initializer_range": 0.5,
}


def tone(pitch, seconds=0.5):
    return (np.sin(2 * np.pi * pitch * np.arange(seconds * 16000) / 16000) / 2).astype(np.float32)


@pytest.fixture
def tones(small):
    """Each row's clip is a tone whose pitch gives its label, and no two have the same length."""
    rows = benchmark_rows("emotion", small)
    assert {row["task_sub"] for row in rows} == PITCHES.keys()
    Path("clips").mkdir()
    for n, row in enumerate(rows):
        soundfile.write(
            f"clips/{row['id']}.wav", tone(PITCHES[row["task_sub"]], 0.3 + n / 50), 16000
        )
    return rows


def save_model(labels, family="Wav2Vec2", norm="layer", folder="model"):
    """Its last layer is set so that a high tone gets the first label, and a low one the second."""
    import torch
    import transformers

    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels))}
    if family == "Whisper":
        sizes = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2}
        sizes |= {"encoder_ffn_dim": 16, "num_mel_bins": 16, "max_source_positions": 50}
        config = transformers.WhisperConfig(**sizes, init_std=0.5, **names)
        extractor = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=1)
    else:
        config = getattr(transformers, f"{family}Config")(
            **WAV2VEC2, feat_extract_norm=norm, **names
        )
        extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    network = transformers.AutoModelForAudioClassification.from_config(config).eval()
    pooled = []
    network.classifier.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0][0]))
    with torch.no_grad():
        for pitch in PITCHES.values():
            network(**extractor(tone(pitch, 0.37), sampling_rate=16000, return_tensors="pt"))
        network.classifier.weight.zero_()[:2] = torch.stack(pooled)
        network.classifier.bias.fill_(-1e4)[:2] = -torch.stack(pooled).square().sum(1) / 2
    network.save_pretrained(folder)
    extractor.save_pretrained(folder)


def judged(task=EMOTION, **settings):
    return evaluate(task, settings={"judge": "classifier", "judge_model": "model"} | settings)


def verdicts(results):
    return {outcome.verdicts["verdict"].value for outcome in task_record(results).outcomes}


def test_it_answers_through_lm_eval_in_batches_for_nothing_and_once(tones, monkeypatch):
    save_model(["ang", "Fearful", "neu", "hap"])
    sizes, run = [], classifier_models.AudioClassifier._run
    monkeypatch.setattr(
        classifier_models.AudioClassifier,
        "_run",
        lambda self, batch: sizes.append(len(batch)) or run(self, batch),
    )
    results = judged(budget_usd=0)
    assert scores(results, EMOTION)["accuracy"] == 100
    assert (sum(sizes), max(sizes) > 1) == (8, True)
    assert task_record(results).signature.judge.startswith("classifier:local@")
    assert record_of(judged()).spending.answers == 0


def test_labels_go_by_name_and_one_that_is_not_offered_is_a_wrong_verdict(tones):
    save_model(["fear", "anger"])
    assert scores(judged(), EMOTION)["accuracy"] == 0
    save_model(["disgust", "<unk>", "fear", "angry"])
    results = judged()
    assert verdicts(results) == {"disgusted", "None"}
    assert (scores(results, EMOTION)["accuracy"], scores(results, EMOTION)["coverage"]) == (0, 100)


def test_a_target_that_the_model_cannot_name_is_refused_before_any_clip_is_made(tones, rows):
    save_model(["ang", "worried", "neu"])
    with pytest.raises(InputError, match="no label for fear, only ang, worried, neu"):
        evaluate_system(EMOTION, MARKER, {"judge": "classifier", "judge_model": "model"})
    assert logged() == []
    with pytest.raises(InputError, match="no label for 1 or 2 or 3"):
        evaluate_system(PARALINGUISTIC, MARKER, {"judge": "classifier", "judge_model": "model"})
    with pytest.raises(InputError, match="Did you mean 'worried'"):
        judged(judge_options={"labels": {"woried": "fear"}})
    results = judged(judge_options={"labels": {"worried": "fear"}})
    assert scores(results, EMOTION)["accuracy"] == 100
    assert ":labels=" in task_record(results).signature.judge


@pytest.mark.parametrize(
    ("family", "norm"),
    [("Wav2Vec2", "layer"), ("Hubert", "layer"), ("WavLM", "layer"), ("Wav2Vec2", "group")],
)
def test_the_rest_of_a_batch_does_not_change_a_clips_scores(family, norm):
    save_model(["angry", "fear"], family, norm)
    model = classifier_models.load_classifier(find_model("judge_model", "model", Path("cache")))
    sounds = [tone(500, 0.25), tone(900, 1), tone(2000, 0.25)]
    alone = [pytest.approx(model.scores([sound])[0], rel=1e-4, abs=1e-3) for sound in sounds]
    assert model.scores(sounds) == alone
    assert alone[0] != model.scores(sounds)[2]


def test_a_clip_that_the_model_would_cut_is_left_out_alone(tones):
    save_model(["angry", "fear"], "Whisper")
    soundfile.write(f"clips/{tones[3]['id']}.wav", tone(300, 1.5), 16000)
    assert failures(judged(min_coverage=0)) == {"too long for the judge": 1}


def test_a_model_with_no_labels_is_refused(tones):
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps({"model_type": "wav2vec2"}))
    with pytest.raises(InputError, match=r"names no labels.*audio-classification model"):
        judged()


@pytest.mark.parametrize(
    "labels",
    [
        ["生气/angry", "厌恶/disgusted", "恐惧/fearful", "开心/happy", "<unk>"],
        ["unuse_0", "fearful", "neutral", "angry"],
    ],
)
def test_copies_of_emotion2vec_that_list_other_labels_agree(tones, monkeypatch, labels):
    def generate(input, **options):
        high = np.abs(np.fft.rfft(input, 16000)).argmax() > 1000
        used = [label for label in labels if not label.startswith("unuse")]
        heard = [float(("angry" if high else "fearful") in label) for label in used]
        return [{"key": "rand_key_0", "labels": used, "scores": heard}]

    loaded = {"init_param": "model/model.pt"}
    network = type("AutoModel", (), {"generate": staticmethod(generate), "kwargs": loaded})
    install(monkeypatch, "funasr", AutoModel=lambda **options: network)
    install(monkeypatch, "modelscope")
    Path("model").mkdir()
    for name, text in {"config.yaml": "", "model.pt": "", "tokens.txt": "\n".join(labels)}.items():
        Path("model", name).write_text(text, encoding="utf-8")
    assert scores(judged(), EMOTION)["accuracy"] == 100
