"""Through lm-eval, on real speech with real small models."""

import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.standins import model_packages
from tests.support import copier
from tests.support.benchmark import read_jsonl
from tests.support.cloning import append, hear_messages, say
from tests.support.commands import evaluate, evaluate_system, record_of, scores, task_record
from tests.support.generated_benchmark import SPEECH
from tests.support.records import stepeval
from tests.support.speech import POLITICS, RELIEF, SMALL_MODELS

EN, ZH = "seed_tts_en", "seed_tts_zh"


def test_right_clips_have_few_errors_and_swapped_ones_fail_the_gate(test_data, models, capsys):
    # The gate needs six texts. Punctuation makes them, and each clip is still heard once.
    pair = POLITICS, RELIEF
    lines = [f"u{n}|Hi.|{pair[n % 2].path}|{pair[n % 2].text}{'.' * n}" for n in range(8)]
    Path("meta.lst").write_text("\n".join(lines))
    settings, results = {"manifest": "meta.lst", **SMALL_MODELS}, {}
    for shift, name in enumerate(("right", "swapped")):
        Path(name).mkdir()
        for n in range(8):
            shutil.copy(pair[(n + shift) % 2].path, f"{name}/u{n}.wav")
        results[name] = evaluate(EN, name, settings=settings)
    right, swapped = (scores(each, EN) for each in results.values())
    assert right["wer"] < 10
    assert swapped["wer"] > 80
    assert right["voice_similarity"] == pytest.approx(1)
    assert swapped["voice_similarity"] < 0.8
    assert "wer uses openai/whisper-tiny, not openai/whisper-large-v3" in capsys.readouterr().err

    before, after = (each["stepeval"]["record"] for each in results.values())
    gate = stepeval("gate", after, "--baseline", before, "--json", status=1).json
    failed = {check["metric"] for check in gate["checks"] if check["status"] == "failed"}
    assert failed == {"wer", "voice_similarity"}

    Path("right/u3.wav").unlink()
    with pytest.raises(InputError, match=r"1 of 8 clips are missing.*u3"):
        evaluate(EN, "right", settings=settings)


def test_chinese_is_a_mean_over_utterances_by_the_papers_recogniser(monkeypatch, capsys):
    model_packages.funasr(monkeypatch, lambda sound: "這裡")
    Path("meta.lst").write_text("a|这里。\nb|这里有很多的人啊！", encoding="utf-8")
    Path("zh").mkdir()
    for name in "ab":
        shutil.copy(SPEECH[0], f"zh/{name}.flac")
    results = evaluate(ZH, ".", settings={"manifest": "meta.lst"})
    assert scores(results, ZH)["wer"] == (0 + 75) / 2  # pooled, it would be 60
    assert task_record(results).signature.metric_options == {"asr_model": "paraformer-zh"}
    stderr = capsys.readouterr().err
    assert "skipping voice_similarity: no row has a voice prompt" in stderr
    assert "do not compare" not in stderr


def test_a_class_is_asked_to_clone_each_samples_prompt():
    system = f"{copier.__file__}:Copier"
    evaluate_system(f"{EN},{ZH}", system, {"manifest": "sample"}, predict_only=True)
    requests = {request["id"]: request for request in read_jsonl(Path("requests.jsonl"))}
    assert sorted(request["lang"] for request in requests.values()) == ["en"] * 8 + ["zh"] * 8
    request = requests["sample-en-2"]
    assert request["text"] == "Could you water the plants while we are away?"
    assert request["voice_text"] == "We leave at nine, so pack tonight."
    assert Path(request["voice_audio"]).name == "ljspeech-1.flac"


def test_the_group_reads_the_unpacked_test_set_whose_recordings_can_be_scored(monkeypatch):
    hear_messages(monkeypatch)
    root = Path("seedtts_testset")
    texts = {"en/meta.lst": "Good day.", "zh/meta.lst": "你好", "zh/hardcase.lst": "四十四"}
    for n, (name, text) in enumerate(texts.items()):
        append(root / name, f"u{n}|Hi.|prompt-wavs/p.wav|{text}")
        say(root / name[:2] / "prompt-wavs/p.wav", "Hi.")
        say(root / name[:2] / f"wavs/u{n}.wav", text)
    system = f"{copier.__file__}:Copier"
    results = evaluate_system("seed_tts", system, {"seed_tts.data_dir": root}, predict_only=True)
    found = {task.name: task.items[0].text for task in record_of(results).tasks}
    assert found == {EN: "Good day.", ZH: "你好", f"{ZH}_hard": "四十四"}

    human = task_record(evaluate(EN, root / "en/wavs", settings={"data_dir": "."}))
    assert human.scores["wer"].value == 0
    assert "wavlm_large_finetune" in human.signature.metric_options["speaker_model"]
    with pytest.raises(InputError, match=r"has no en/meta\.lst.*seed_tts\.data_dir=FOLDER"):
        evaluate(EN, ".", settings={"data_dir": root / "en"})
