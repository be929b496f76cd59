import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from stepeval_ext.api.tasks import find_tasks
from stepeval_ext.core.errors import InputError
from stepeval_ext.report.task_info import own_data
from tests.standins.downloads import FileServer
from tests.standins.model_packages import install
from tests.support import copier
from tests.support.benchmark import read_jsonl
from tests.support.cloning import append, hear_messages, say, write_cv3
from tests.support.commands import evaluate, evaluate_system, record_of, scores, task_record

COPIER = f"{copier.__file__}:Copier"
HARD, EMOTION = "cv3_hard", "cv3_emotion"
NO_DNSMOS = {"skip_metrics": "dnsmos_p808"}


def build(task, **settings):
    ((definition, resolved),) = find_tasks(task, settings)
    return definition.build(resolved, False)


@pytest.fixture
def copy():
    write_cv3("CV3-Eval", "zero_shot/hard_en", {"uttid_1": "Red lorry.", "uttid_2": "Tin can."})
    write_cv3("CV3-Eval", "zero_shot/hard_zh", {"uttid_1": "四十四只"})


def test_upstreams_folders_of_results_keep_the_splits_apart(copy, monkeypatch):
    hear_messages(monkeypatch)
    write_cv3("CV3-Eval", "zero_shot/en", {"uttid_1": "Good day."})
    write_cv3("CV3-Eval", "cross_lingual_zeroshot/to_en", {"uttid_1": "Come in."}, "海へ行く")
    heard = {
        "zero_shot/hard_en/wavs/uttid_1": "red lolly",
        "zero_shot/hard_en/wavs/uttid_2": "tin can",
        "zero_shot/hard_zh/wavs/uttid_1": "四 十 四 只",
        "zero_shot/en/wavs/uttid_1": "good day",
        "cross_lingual_zeroshot/to_en/wavs/uttid_1": "go",
    }
    for name, words in heard.items():
        say(f"results/{name}.wav", words)
    # The group's setting wins, and its folder may hold the copies of several benchmarks.
    settings = {"data_dir": "elsewhere", "cv3.data_dir": ".", **NO_DNSMOS}
    results = evaluate(f"cv3_zero_shot,{HARD},cv3_cross_lingual", "results", settings=settings)
    tasks = {task.name: task for task in record_of(results).tasks}
    found = {name: task.scores["wer"].value for name, task in tasks.items()}
    assert found == {"cv3_zero_shot": 0, HARD: (25 + 0) / 2, "cv3_cross_lingual": 100}
    assert tasks["cv3_cross_lingual"].items[0].label == "from_ja"
    assert own_data(tasks[HARD]) is False

    for path in ("zero_shot", "zero_shot/hard_en", "zero_shot/hard_en/wavs"):
        results = evaluate(HARD, f"results/{path}", settings=settings | {"lang": "en"})
        assert scores(results, HARD)["wer"] == 25
    with pytest.raises(InputError, match="all 2 rows are missing"):
        evaluate(HARD, "results/zero_shot/en/wavs", settings=settings | {"lang": "en"})


def test_only_the_prompts_of_the_rows_that_run_are_downloaded(copy, monkeypatch):
    with FileServer(Path("CV3-Eval")) as server:
        monkeypatch.setenv("STEPEVAL_DATA_URL", server.url)
        for _ in range(2):
            results = evaluate_system(HARD, COPIER, {"lang": "en"}, limit=1, predict_only=True)
    (row,) = task_record(results).items
    prompt = f"data/zero_shot/hard_en/waveform/{row.voice_audio.name}"
    assert [name for name in server.requests if name.endswith(".wav")] == [prompt]
    assert set(server.requests.values()) == {1}
    in_copy = build(HARD, data_dir="CV3-Eval").item_set
    assert task_record(results).signature.data == in_copy.content_digest


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda split: (split / "prompt_text").unlink(), "has no data/zero_shot/hard_en/prompt_t"),
        (lambda split: shutil.rmtree(split / "waveform"), r"missing: .*uttid_1\.wav, .*uttid_2"),
        (lambda split: (split / "waveform/uttid_2.wav").write_text("?"), "is corrupt"),
        (lambda split: append(split / "text", "uttid_3 More."), "has no line for 'uttid_3'"),
        (lambda split: append(split / "text", "uttid_1 Again."), "also on line 1"),
        (lambda split: append(split / "text", "uttid_3"), "line 3.*ID TEXT"),
        (lambda s: (s / "prompt_wav.scp").write_text("uttid_1 ../a.wav"), "has '..'"),
    ],
)
def test_a_copy_that_lacks_something_says_what_before_any_clip_is_made(copy, damage, message):
    damage(Path("CV3-Eval/data/zero_shot/hard_en"))
    with pytest.raises(InputError, match=message):
        evaluate_system(HARD, COPIER, {"data_dir": "CV3-Eval"}, predict_only=True)
    assert not Path("requests.jsonl").exists()


@pytest.fixture
def emotion2vec(monkeypatch):
    """It hears a clip of more than half a second as happy, and any other as sad."""
    labels = ["生气/angry", "开心/happy", "难过/sad"]

    def generate(input, **options):
        return [{"labels": labels, "scores": [0.1, len(input) / 16000, 0.5]}]

    loaded = {"init_param": "model/model.pt"}
    network = type("AutoModel", (), {"generate": staticmethod(generate), "kwargs": loaded})
    install(monkeypatch, "funasr", AutoModel=lambda **options: network)
    for name, text in {"config.yaml": "", "model.pt": "", "tokens.txt": "\n".join(labels)}.items():
        append(Path("model", name), text)
    hear_messages(monkeypatch)


def test_the_prompts_emotion_with_the_prompts_words_is_accurate_and_not_faithful(emotion2vec):
    rows = {
        "happy_high_uttid_1": ("It’s here—at last!", "it's here at last", 1),
        "happy_low_uttid_2": ("The bus is red.", "a prompt", 1),
        "sad_high_uttid_1": ("I lost it.", "I lost it", 1),
        "sad_low_uttid_2": ("The bus is red.", "the bus is red", 0.2),  # too short to classify
    }
    for name, (text, heard, seconds) in rows.items():
        write_cv3("copy", "emotion_zeroshot/en", {name: text})
        say(f"clips/en/wavs/{name}.wav", heard, seconds)
    settings = {"data_dir": "copy", "emotion_model": "model"}
    found = scores(evaluate(EMOTION, settings=settings), EMOTION)
    assert (found["accuracy"], found["faithful_accuracy"]) == (50, 25)
    assert (found["happy_unrelated_accuracy"], found["sad_related_accuracy"]) == (100, 0)

    Path("model/tokens.txt").write_text("happy\nsad")
    with pytest.raises(InputError, match="has no label for angry"):
        evaluate(EMOTION, settings=settings)


def test_quality_is_dnsmos_p808_and_the_lowest_for_a_clip_with_no_sound():
    task = build(HARD, manifest="sample")
    (quality,) = (c for c in task.scorecard.criteria if c.metrics[0].name == "dnsmos_p808")
    scoring = Mock(**{"measure.side_effect": [{"ovrl": 2, "sig": 2, "bak": 2, "p808": 4}, None]})
    found = [quality.score(task.rows[0], "clip", scoring)["dnsmos_p808"] for _ in range(2)]
    assert found == [4, 1]


def test_a_recogniser_that_no_chosen_row_needs_is_not_asked_for():
    measures = build(HARD, manifest="sample", lang="en").scorecard.measures
    (recogniser,) = (each for each in measures if each.kind == "transcript")
    assert recogniser.model.name == "openai/whisper-large-v3"
    assert recogniser.options == (("decoding", "fallback"),)


def test_one_command_asks_a_class_for_the_english_rows_of_every_sample():
    settings = {"manifest": "sample", "lang": "en"}
    tasks = "seed_tts_en,minimax_multilingual,cv3,cv3_cross_lingual_hard"
    results = evaluate_system(tasks, COPIER, settings, predict_only=True)
    assert [len(task.items) > 1 for task in record_of(results).tasks] == [True] * 7
    requests = {request["id"]: request for request in read_jsonl(Path("requests.jsonl"))}
    assert {request["lang"] for request in requests.values()} == {"en"}
    assert requests["hard_en-sample_2"]["voice_text"] == "We leave at nine, so pack tonight."
