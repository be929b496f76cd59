"""`score_clips`."""

import asyncio
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from stepeval_ext import ClipScore, InputError, evaluate, score_clips
from tests.standins.gemini import BLOCKED
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import wav_saying, write_clip
from tests.support.commands import EMOTION, PARALINGUISTIC
from tests.support.marker import saying

pytestmark = pytest.mark.usefixtures("quick_retries", "small")
INSTRUCTED = "instruct_tts_eval_en"
JUDGE = """
class Judge:
    local = True

    def __init__(self):
        with open("loads", "a") as file:
            file.write("x")

    def answer(self, parts):
        return "sad"
"""


def test_each_clip_gets_a_value_or_an_error_and_nothing_is_printed(gemini, capsys):
    answer = gemini.script
    gemini.script = lambda call: BLOCKED if "blocked" in call.says else answer(call)
    write_clip(Path("b.wav"), "sad b")
    clips = [saying("happy a"), "b.wav", wav_saying("happy blocked"), (np.zeros(800), 8000), None]

    async def training_step():
        return score_clips(iter(clips), "Happy")

    right, wrong, blocked, silent, absent = asyncio.run(training_step())
    assert right == ClipScore(100, "happy", None, {"accuracy": 100})
    assert wrong == ClipScore(0, "sad", None, {"accuracy": 0})
    assert (blocked.value, blocked.values, "blocked" in blocked.error) == (None, {}, True)
    assert (silent.value, silent.verdict, silent.error[:12]) == (0, None, "silent audio")
    assert (absent.value, absent.error) == (0, "wrong return value: None")
    out, err = capsys.readouterr()
    assert not out
    assert all("differs from the benchmark's" in line for line in err.splitlines())
    assert not list(Path("cache").rglob("*.wav"))


def test_it_asks_the_tasks_own_question_and_so_shares_a_runs_verdicts(gemini):
    class Voice:
        def generate(self, request):
            return saying(f"2 {request.id}")

    rows = evaluate(Voice(), PARALINGUISTIC, limit=2, protocol="instructed").to_pandas()
    clips = [saying(f"2 {name}") for name in rows.id]
    scores = score_clips(clips, rows.label, task=PARALINGUISTIC, texts=rows.text)
    assert [(score.value, score.verdict) for score in scores] == [(2, "2")] * 2
    assert len(gemini.calls) == 2


def test_the_benchmarks_rows_are_not_needed(small, gemini):
    shutil.copytree(small / "script", "copy/script")
    assert score_clips([saying("sad a")], "sad", data_dir="copy")[0].value == 100


def test_a_judge_is_loaded_once_and_again_when_its_code_changes():
    def values(*words):
        return [s.value for s in score_clips(map(saying, words), "sad", judge="kept.py:Judge")]

    Path("kept.py").write_text(JUDGE)
    assert (values("a", "b"), values("c"), Path("loads").read_text()) == ([100, 100], [100], "x")
    Path("kept.py").write_text(JUDGE.replace("sad", "happy"))
    assert (values("a"), Path("loads").read_text()) == ([0], "xx")


def test_whisper_is_loaded_once_and_the_callers_torch_state_stays(models, monkeypatch):
    torch = pytest.importorskip("torch")
    from transformers.utils import logging

    from stepeval_ext.measures.networks import whisper

    loads, load = [], whisper.load

    def counted(*arguments, **options):
        loads.append(torch.rand(1))
        return load(*arguments, **options)

    def wer(text):
        clip = REPOSITORY / f"stepeval_ext/trial_clips/ljspeech-{len(results)}.flac"
        results.extend(
            score_clips([clip], None, "seed_tts_en", text, asr_model="openai/whisper-tiny")
        )

    monkeypatch.setattr(whisper, "load", counted)
    logging.set_verbosity_warning()
    results, before = [], torch.get_rng_state()
    for _ in range(2):  # only the first clip says this
        wer("I found the keys under the sofa.")
    assert results[0].value < 30 < 70 < results[1].value
    assert results[0].values == {"wer": results[0].value}
    assert len(loads) == 1
    assert torch.equal(torch.get_rng_state(), before)
    assert logging.get_verbosity() == logging.WARNING


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"clips": "a.wav"}, r"give \[clip\]"),
        ({"clips": (np.ones(800), 8000)}, r"clips\[0\] is a value of type ndarray"),
        ({"targets": ["sad", "sad"]}, "1 clips but 2 targets"),
        ({"targets": [3]}, r"targets\[0\] is 3"),
        ({"targets": None}, r"needs a label for clips\[0\]"),
        ({"targets": "hapy"}, "offers, not hapy"),
        ({"task": PARALINGUISTIC, "texts": "No tag."}, "needs a text with a tag"),
        ({"task": "seed_tts_en"}, "needs a reference text"),
        ({"measures": True}, "needs a reference text"),
        ({"task": "step_audio_edit"}, "takes one task"),
        ({"judge": "skip"}, "No metric"),
        ({"lang": "en"}, "langs="),
        ({"budget_usd": 0}, "exceeds budget_usd=0"),
    ],
)
def test_a_wrong_argument_raises_before_any_call(gemini, changes, message):
    with pytest.raises(InputError, match=message):
        score_clips(**{"clips": [saying("sad a")], "targets": "sad", "task": EMOTION} | changes)
    assert not gemini.calls


def test_a_wrong_key_raises_and_is_not_a_reward_of_zero(gemini, monkeypatch):
    assert score_clips([], []) == []
    assert score_clips([saying("sad a")], "sad")[0].value == 100
    monkeypatch.setenv("GEMINI_API_KEY", "another")
    with pytest.raises(InputError, match="key"):
        score_clips([saying("sad b")], "sad")


def test_ids_name_the_rows_of_a_task_whose_rows_have_an_instruction(gemini):
    Path("copy/eval").mkdir(parents=True)
    prompt = "Does it fit <此处插入待评测的语音风格描述>?"
    Path("copy/eval/eval_prompt.txt").write_text(prompt, encoding="utf-8")
    row = {"id": "a", "text": "Hello.", "APS": "high", "DSD": "slow", "RP": "a captain"}
    settings = {"data_dir": "copy", "manifest": write_jsonl(Path("rows.jsonl"), [row])}
    gemini.script = lambda call: f'{{"一致性": {call.says}}}'
    score = partial(score_clips, [saying("true"), saying("false")], task=INSTRUCTED, **settings)
    assert [each.values for each in score(ids="a_DSD")] == [
        {"consistency": 100, "dsd": 100},
        {"consistency": 0, "dsd": 0},
    ]
    assert {call.prompt for call in gemini.calls} == {"Does it fit slow?"}
    with pytest.raises(InputError, match="needs an instruction"):
        score(texts="Hello.")
    with pytest.raises(InputError, match=r"ids\[1\] is 'b'"):
        score(ids=["a_DSD", "b"])


@pytest.mark.parametrize("task", ["audio_edit_critique", "instruct_audio_music", "audiorole"])
def test_a_text_and_a_label_are_refused_where_a_row_has_more(task):
    with pytest.raises(InputError, match="name each clip's row in ids"):
        score_clips([saying("a")], "calm", task, "Hello.", manifest="sample")
