"""The files in the test data's `cases/reports`, each shaped as a public project writes it."""

from pathlib import Path

import pandas as pd
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.audio import encode_for, inspect_clip
from stepeval_ext.suites.seed_tts.dataset import read_items
from tests.support.benchmark import read_jsonl
from tests.support.commands import EMOTION, evaluate, scores
from tests.support.instructed import loaded
from tests.support.records import stepeval
from tests.support.speech import POLITICS


@pytest.fixture
def cases(test_data):
    return test_data / "cases" / "reports"


def test_a_streamed_file_is_heard_whole(cases):
    clip = inspect_clip(cases / "streamed-size.wav")
    Path("sent.wav").write_bytes(encode_for(clip, ["audio/wav"]).data)
    assert clip.seconds == soundfile.info("sent.wav").duration == 2


@pytest.mark.parametrize("save", [None, "to_csv", "to_excel"])
def test_iterations_in_names_are_scored_apart_in_any_format(cases, save):
    file = cases / "iteration-names_gemini.jsonl"
    if save:
        table, file = pd.DataFrame(read_jsonl(file)), "a.csv" if save == "to_csv" else "a.xlsx"
        getattr(table, save)(file)
    found = stepeval("score", file, "--json").json
    assert [found[f"accuracy_iter{n}"] for n in (1, 2, 3)] == [50, 50, 100]
    assert found["accuracy"] == 100


def test_a_gbk_file_and_a_workbook_give_the_same_two_rows(cases):
    items, _ = loaded(str(cases / "gbk-items.csv"))
    assert [(item.text, item.details["age"]) for item in items] == [
        ("门开着。", "elderly"),
        ("我们中午出发。", "child"),
    ]
    assert loaded(str(cases / "workbook.xlsx"))[0] == items


@pytest.mark.parametrize("name", ["workbook.xlsx", "gbk-items.csv"])
def test_a_table_of_items_is_read_and_found_to_list_no_clips(cases, small, name):
    assert "no column named audio_path" in stepeval("score", cases / name, status=2).stderr
    with pytest.raises(InputError, match="no column named audio_path"):
        evaluate(EMOTION, cases / name, settings={"judge": "skip"})


@pytest.mark.parametrize("name", ["ref-audio.jsonl", "tab-list.tsv"])
def test_another_toolkits_list_keeps_its_prompt(cases, name):
    (item,) = read_items(cases / name, "en")
    assert (item.id, item.text, item.voice_text) == ("u1", POLITICS.text, "A prompt.")
    assert item.voice_audio.samefile(POLITICS.path)


def test_ref_audio_gives_voice_similarity(cases, models):
    Path("clips").mkdir()
    Path("clips/u1.wav").symlink_to(POLITICS.path)
    settings = {"speaker_model": "resemblyzer", "skip_metrics": "wer"}
    results = evaluate("seed_tts_en", settings={"manifest": cases / "ref-audio.jsonl", **settings})
    assert scores(results, "seed_tts_en")["voice_similarity"] == pytest.approx(1)
