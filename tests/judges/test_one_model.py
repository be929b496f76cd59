"""Every verdict of a score comes from the model that was asked for."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.model_names import is_named, may_stand_for
from tests.standins.judge import repeat_the_clip
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.commands import EMOTION, evaluate, record_of, run, scores, task_record, the_error
from tests.support.records import stepeval

pytestmark = pytest.mark.usefixtures("quick_retries")


def judged(**settings):
    return evaluate(EMOTION, settings={"iters": 0, "num_workers": 1} | settings)


def test_another_model_stops_the_run_and_the_next_asks_only_for_the_rest(emotion_rows, gemini):
    def reroute(call):
        gemini.model_version = "gemini-4-neon" if len(gemini.calls) > 3 else None
        return "natural" if gemini.model_version else repeat_the_clip(call)

    gemini.script = reroute
    with pytest.raises(InputError, match=r"gemini-4-neon answered.*judge_model=gemini-4-neon"):
        judged()
    assert len(gemini.calls) == 4
    gemini.script, gemini.model_version = repeat_the_clip, None
    results = judged()
    assert (scores(results, EMOTION)["accuracy"], record_of(results).spending.answers) == (100, 5)


def test_stored_answers_of_another_model_are_asked_again(emotion_rows, gemini):
    judged()
    with closing(sqlite3.connect("cache/store.sqlite")) as db, db:  # as the release left them
        db.execute("UPDATE answers SET model = 'gemini-4-neon', reply = 'natural' WHERE id > 3")
    results = judged()
    assert (scores(results, EMOTION)["accuracy"], record_of(results).spending.answers) == (100, 5)


def test_another_models_verdicts_in_an_output_file_are_asked_again(emotion_rows, gemini):
    rows = [{"audio_path": str(path), "task": "emotion"} for path in Path("clips/iter_0").iterdir()]
    write_jsonl(Path("rows.jsonl"), rows)
    stepeval("judge", "rows.jsonl")
    first, *rest = read_jsonl(output := Path("rows_gemini.jsonl"))
    write_jsonl(output, [first | {"answered_by": "gemini-4-neon"}, *rest])
    assert stepeval("judge", "rows.jsonl", "--cache_dir", "empty", "--json").json["calls"] == 1
    assert {row["answered_by"] for row in read_jsonl(output)} == {"gemini-3.8-flash"}


def test_spellings_and_revisions_of_one_model_give_one_score(emotion_rows, gemini):
    def respell(call):
        names = "google/Gemini-3.8-Flash", "gemini-3.8-flash-001", "gemini-3.8-flash-002"
        gemini.model_version = names[len(gemini.calls) % 3]
        return repeat_the_clip(call)

    gemini.script = respell
    signature = task_record(judged()).signature
    assert (len(signature.answered_by), signature.mixed, len(gemini.calls)) == (3, False, 8)


def test_the_papers_config_says_what_to_set_when_its_judge_is_rerouted(emotion_rows, gemini):
    shutil.move("clips", "gen_audio")
    gemini.model_version = "gemini-3.8-flash"
    done = run("lm_eval", "--config", "configs/paper.yaml", "--tasks", EMOTION, status=2)
    assert "set judge_model=gemini-3.8-flash" in the_error(done)
    assert "accuracy" not in done.stdout


def test_a_retired_model_is_not_asked_at_google(emotion_rows, gemini, monkeypatch):
    monkeypatch.setattr("stepeval_ext.services.end_dates._VENDOR_HOSTS", "127.0.0.1")
    with pytest.raises(InputError, match=r"was retired.*judge_model=gemini-3\.8-flash"):
        judged(judge_model="gemini-2.5-pro")
    assert gemini.urls == []


@pytest.mark.parametrize(
    ("asked", "answered", "accepted"),
    [
        ("gpt-audio-1.5", "gpt-audio-1.5-2026-02-23", True),
        ("openai/gpt-audio-1.5", "gpt-audio-1.5-20260223", True),
        ("gpt-audio-1.5-2026-02-23", "gpt-audio-1.5", True),
        ("gemini-3.8-flash", "publishers/google/models/gemini-3.8-flash@001", True),
        ("gemini-3.8-flash:free", "gemini-3-8-flash-preview-05-20", True),
        ("gemini-flash-latest", "gemini-3.8-flash", True),
        ("my-deployment", "gpt-audio-1.5", True),
        ("gemini-flash-latest", "gemini-3.8-flash-lite", False),
        ("gemini-3.8-flash", "gemini-3.8-flash-lite", False),
        ("gpt-audio-mini", "gpt-audio-1.5", False),
        ("gpt-audio-1.5-2026-02-23", "gpt-audio-1.5-2026-09-01", False),
        ("Qwen/Qwen2.5-Omni-7B", "Qwen/Qwen2.5-Omni-3B", False),
        ("step-100", "step-1100", False),
    ],
)
def test_which_names_are_one_model(asked, answered, accepted):
    assert (is_named(asked, answered) or may_stand_for(asked, answered)) == accepted
