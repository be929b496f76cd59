from collections import Counter
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.clips import write_clip
from tests.support.instructed import loaded, manifest


@pytest.mark.parametrize("subset", ["speech", "music"])
def test_the_samples_are_balanced(subset):
    items, _ = loaded("sample", subset)
    assert Counter(item.lang for item in items) == dict.fromkeys(("en", "zh"), len(items) // 2)
    names = {name for item in items for name in item.details} - {"description"}
    assert len(names) == 6
    for name in names:
        counts = Counter(item.details[name] for item in items if name in item.details)
        assert len(counts) > 1
        assert len(set(counts.values())) == 1


def test_a_spreadsheets_file_reads_like_a_clean_one():
    write_clip(Path("real/a.wav"), "a")
    first = {"gender": "female", "age": "young or middle-aged", "dialogue": "no", "lang": "en"}
    second = {"text": "你好。", "emotion": "happy", "accent": "sichuanese", "dialogue": "yes"}
    clean, _ = loaded(manifest(first | {"recording": "real/a.wav"}, second))
    Path("sheet.csv").write_text(
        "My test set\r\n\r\n"
        "ID;Instruction;Text;Language;Sex;Age;Emotion;Accent;Dialogue;Reference audio;Notes\r\n"
        "r0;Plain.;Some words.;en-US; F ;Young/Middle-aged;N/A;-;FALSE;real\\A.WAV;x\r\n"
        "r1;Plain.;你好。;中文;;;开心;四川口音;1;;\r\n;;;;;;;;;;\r\n",
        encoding="utf-16",
    )
    assert loaded("sheet.csv")[0] == clean
    assert (clean[1].lang, clean[1].details["accent"]) == ("zh", "sichuanese")
    assert clean[0].inputs["recording"].path.name == "a.wav"


def test_the_field_names_of_omnivoice():
    theirs = {"description": None, "instruct": "Plain.", "language_id": "de"}
    assert loaded(manifest(theirs))[0] == loaded(manifest({"lang": "de"}))[0]


def test_json_may_nest_attributes_and_use_its_own_types():
    nested = {"dialogue": False, "Emotion": ["Anger"], "age": float("nan"), "style": []}
    (item,), _ = loaded(manifest({"attributes": nested, "text": "Two\xa0words."}))
    assert item.text == "Two words."
    assert item.details == {"description": "Plain.", "emotion": "angry", "dialogue": "no"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"emotion": "hapy"}, "Did you mean 'happy'"),
        ({"emotion": "happy, sad"}, "Give one value"),
        ({"emotion": ["happy", "sad"]}, "Give one value"),
        ({"gender": "2"}, "Choose from: female, male"),
        ({"emotoin": "sad"}, "Rename it to 'emotion'"),
        ({"instruction": "Another."}, "given twice"),
        ({"style": "撒娇"}, "reveal the target"),
        ({"style": "like a tired old sea captain"}, "reveal the target"),
        ({"description": ""}, "no 'description'"),
        ({"text": None}, "no 'text'"),
        ({"id": "R0"}, "also on line 1"),
        ({"lang": "Klingon"}, "Give a two-letter code"),
        ({"recording": "gone.wav"}, "gone.wav"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        loaded(manifest({}, row))


def test_declared_categories_replace_ours_and_keep_their_spellings():
    categories = {"age": ["Young", "middle-aged", "old"]}
    items, _ = loaded(manifest({"age": "Middle aged"}, {"age": "老年"}), categories=categories)
    assert [item.details["age"] for item in items] == ["middle-aged", "old"]
    with pytest.raises(InputError, match="Choose from: young, middle-aged, old"):
        loaded(manifest({"age": "child"}), categories=categories)
    with pytest.raises(InputError, match="two or more"):
        loaded(manifest({}), categories={"age": ["old", "Old"]})


@pytest.mark.parametrize(
    ("subset", "row", "message"),
    [
        ("music", {"gender": "male", "emotion": "sad"}, "of speech, not of music: it has emotion,"),
        ("speech", {"attributes": {"genre": "pop"}}, "of music, not of speech: it has genre,"),
    ],
)
def test_the_other_tasks_manifest_is_refused(subset, row, message):
    with pytest.raises(InputError, match=message):
        loaded(manifest(row), subset)
    both = {"emotion": "sad", "genre": "pop"}
    assert len(loaded(manifest(row, both), subset)[0]) == 2
