import shutil
import sys
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.measures import transcripts
from tests.standins import model_packages
from tests.support.commands import evaluate, evaluate_system, scores, task_record
from tests.support.instructed import SPEECH, hears_what_the_clip_says, loaded, manifest, write_sound
from tests.support.speech import POLITICS, RELIEF, WHISPER

SYSTEM = f"""
class Voice:
    def generate(self, request):
        assert request.voice_audio is None
        clips = {{"Sober.": {str(POLITICS.path)!r}, "Glad.": {str(RELIEF.path)!r}}}
        return clips[request.instruction]
"""


def test_a_class_on_real_speech_with_real_models(test_data, models, capsys):
    Path("voice.py").write_text(SYSTEM)
    shutil.copyfile(POLITICS.path, "real.wav")
    row = {"text": f"[S0] {POLITICS.text}", "recording": "real.wav"}
    settings = {
        "manifest": manifest(row | {"description": "Sober."}, row | {"description": "Glad."}),
        "asr_model": WHISPER,
        "emotion_model": WHISPER,
        "skip_metrics": "mcd:msep:mr:f0_rmse:f0_correlation",
    }
    record = task_record(evaluate_system(SPEECH, "voice.py:Voice", settings))
    right, wrong = (outcome.values for outcome in record.outcomes)
    assert right["wer"] < 10
    assert wrong["wer"] > 80
    assert right["lsd"] < 0.1 < wrong["lsd"]
    for name in ("voice_similarity", "emotion_similarity"):
        assert right[name] > 0.999 > 0.99 > wrong[name]
    assert record.headline == ("wer",)
    assert record.signature.metric_options["speaker_model"] == "resemblyzer"
    (line,) = [each for each in capsys.readouterr().err.splitlines() if "do not compare" in each]
    assert f"wer uses {WHISPER}" in line
    assert f"emotion_similarity uses {WHISPER}" in line
    assert "voice_similarity" not in line


@pytest.mark.parametrize(
    ("module", "extra", "others", "metrics"),
    [
        ("funasr", "funasr", "mcd:msep:mr:f0_rmse:f0_correlation", "emotion_similarity"),
        ("pyworld", "distortion", "emotion_similarity", "mcd:msep:mr:f0_rmse:f0_correlation"),
    ],
)
def test_a_missing_extra_costs_no_call_and_can_be_done_without(
    gemini, monkeypatch, module, extra, others, metrics
):
    monkeypatch.setitem(sys.modules, module, None)
    gemini.script = hears_what_the_clip_says
    path = manifest({"age": "child", "recording": str(write_sound("real.wav", "real"))})
    write_sound("clips/r0.wav", "age=child")
    skipped = f"wer:voice_similarity:{others}"
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'") as refusal:
        evaluate(SPEECH, settings={"manifest": path, "skip_metrics": skipped})
    assert not gemini.calls
    advice = str(refusal.value).rpartition("skip_metrics=")[2]
    assert advice == f"{skipped}:{metrics}"
    found = scores(evaluate(SPEECH, settings={"manifest": path, "skip_metrics": advice}), SPEECH)
    assert found["age_accuracy"] == 100
    assert "lsd" in found
    assert not found.keys() & set(advice.split(":"))


def test_a_misspelt_metric_is_not_skipped():
    write_sound("clips/r0.wav", "")
    with pytest.raises(InputError, match="Did you mean 'msep'"):
        evaluate(SPEECH, settings={"manifest": manifest({}), "skip_metrics": "mesp"})


def test_each_language_has_the_papers_recogniser_unless_one_is_given(monkeypatch, capsys):
    model_packages.funasr(monkeypatch, lambda sound: "你好")
    original = transcripts.Transcriber.compute

    def compute(self, batch):
        return original(self, batch) if self._uses_funasr else ["Some words."] * len(batch)

    monkeypatch.setattr(transcripts.Transcriber, "compute", compute)
    monkeypatch.setattr(transcripts.Transcriber, "fetch", lambda self: None)
    for name in ("r0", "r1"):
        write_sound(f"clips/{name}.wav", name)
    settings = {"manifest": manifest({"text": "你好吗啊"}, {})}

    def outcome(**more):
        results = evaluate(SPEECH, settings=settings | more)
        found, signed = scores(results, SPEECH), task_record(results).signature.metric_options
        return found["wer_en"], found["wer_zh"], signed["asr_model"]

    assert outcome() == (0, 50, "openai/whisper-large-v3+paraformer-zh")
    assert "do not compare" not in capsys.readouterr().err
    assert outcome(asr_model="openai/whisper-large-v3") == (0, 225, "openai/whisper-large-v3")
    assert "wer uses openai/whisper-large-v3, not paraformer-zh." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "model"), [("Hello.", "openai/whisper-large-v3"), ("你好。", "paraformer-zh")]
)
def test_a_manifest_in_one_language_needs_one_recogniser(text, model):
    _, scorecard = loaded(manifest({"text": text}))
    assert [each.model.name for each in scorecard.measures if each.kind == "transcript"] == [model]


@pytest.mark.parametrize("subset", ["speech", "music"])
def test_a_judges_accuracy_is_not_set_beside_the_listeners(subset, capsys):
    loaded(manifest({"gender": "male"}), subset)
    assert "paper's: the accuracies are by a model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "heard"), [("[S1] I don’t say ‘no’.", "I don't say no"), ("他说‘好’。", "他说好")]
)
def test_a_spreadsheets_curly_apostrophe_is_no_error(text, heard, monkeypatch):
    monkeypatch.setattr(transcripts.Transcriber, "compute", lambda self, batch: [heard])
    monkeypatch.setattr(transcripts.Transcriber, "fetch", lambda self: None)
    write_sound("clips/r0.wav", "")
    settings = {"manifest": manifest({"text": text}), "asr_model": WHISPER}
    assert scores(evaluate(SPEECH, settings=settings), SPEECH)["wer"] == 0
