"""Labels and speakers as corpora and platforms write them."""

from pathlib import Path

import pytest

from stepeval_ext.suites.step_audio_edit.commands.audit_rows import labelled_rows, read_table_rows
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import read_judged
from tests.support.audits import clips, write_csv


@pytest.mark.parametrize(
    ("columns", "subset", "label"),
    [
        ({"emotion": "sad", "style": "whisper"}, "style", "whisper"),
        ({"emotion": "sad", "style": "whisper"}, "emotion", "sad"),
        ({"label": "sad", "style": "whisper"}, "style", "whisper"),
        ({"label": "3", "emotion": "sad"}, "emotion", "sad"),
        ({"label": "sad", "emotion": "happy"}, "emotion", "sad"),
        ({"style": "sad"}, "emotion", "sad"),
        ({"emotion": "sad"}, "style", None),
        ({"Input.label": "happy", "Answer.emotion.label": "sad"}, "emotion", "sad"),
    ],
)
def test_the_subset_chooses_among_label_columns(columns, subset, label):
    write_csv([{"file": "a.wav", **columns}])
    (row,) = labelled_rows(read_table_rows(Path("rows.csv")), subset)
    assert row.vote == label


def test_a_corpuss_codes_are_the_benchmarks_labels(listener, audit):
    rows = clips(["angry", "happy", "natural", "fear"])
    write_csv(rows, emotion=["ang", "HAP", "neu", "FEA"])
    done = audit("--checks", "people")
    assert (done.prompt, done.people["agreement"]["value"]) == ("benchmark", 100)

    write_csv(rows, emotion="AHNF")
    assert "line 2: 'emotion' is A. Give the label's name" in audit(status=2).err


def test_a_speaker_in_several_spellings_is_one_speaker():
    names = ["José Li", "Jose\u0301 Li", "JOSÉ\u00a0Li", "José Li\u200b"]
    rows = [{"audio_path": f"{n}.wav", "task_sub": "sad", "gemini_res": "sad"} for n in range(4)]
    write_csv(rows, speaker=names)
    labelled = labelled_rows(read_table_rows(Path("rows.csv")), "emotion")
    assert len({row.item.speaker for row in labelled}) == 1
    assert {item.speaker for item in read_judged(Path("rows.csv")).items} == {"José Li"}


def test_a_table_from_a_chat_with_wide_letters_reads_like_a_clean_one():
    table = "```csv\naudio_path,speaker,task_sub,gemini_res\na.wav,ann,ｓａｄ,sad\n```\n"
    Path("rows.csv").write_text(table, encoding="utf-8")
    (outcome,) = read_judged(Path("rows.csv")).outcomes
    assert outcome.values == {"accuracy": 100, "upstream_accuracy": 100}
