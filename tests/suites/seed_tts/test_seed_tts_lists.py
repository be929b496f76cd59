import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.seed_tts.dataset import read_items
from tests.support.benchmark import REPOSITORY

CLIPS = REPOSITORY / "stepeval_ext" / "trial_clips"
TEXT = '"Well," she said, "fine."'
FULL = f"007|Hello.|wavs/p.flac|{TEXT}"


@pytest.fixture(autouse=True)
def prompts(isolated):
    """The working directory has another file at the same relative path."""
    for n, folder in enumerate((Path("en/wavs"), Path("wavs"))):
        folder.mkdir(parents=True)
        shutil.copy(CLIPS / f"ljspeech-{n}.flac", folder / "p.flac")


def read(content, name="meta.lst", lang="en", encoding="utf-8"):
    Path("en", name).write_bytes(content.encode(encoding))
    items = read_items(Path("en", name), lang)
    return [(i.id, i.text, i.voice_text, i.voice_audio and i.voice_audio.resolve()) for i in items]


def whole():
    return [("007", TEXT, "Hello.", Path("en/wavs/p.flac").resolve())]


def test_the_four_forms_with_prompts_beside_the_list(capsys):
    prompt = whole()[0][-1]
    assert read(f"007|{TEXT}") == [("007", TEXT, None, None)]
    assert read(f"007.wav|{TEXT}|wavs/p.flac") == [("007", TEXT, None, prompt)]
    assert read(FULL) == read(f"{FULL}|absent/007.wav") == whole()
    assert capsys.readouterr().err == ""
    assert len(read(f"{FULL}\nb|Hello.|wavs/p.flac")) == 2
    assert "line 2 has 3 fields and line 1 has 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (f"{FULL}\r\n\r\n|||\r\n\x1a", "utf-8-sig"),
        (f"007 | Hello. | wavs\\P.flac | {TEXT} |\r\n", "utf-16"),
        ('"007"|"Hello."|"wavs/p.flac"|"""Well,"" she said, ""fine."""', "utf-8"),
        ('007|Hello.|wavs/p.flac|"""Well,"" she said, ""fine."""', "utf-8"),
        ('"007|Hello.|wavs/p.flac|""Well,"" she said, ""fine."""', "utf-8"),
    ],
)
def test_a_list_as_it_is_saved_reads_like_a_clean_one(content, encoding):
    assert read(content, encoding=encoding) == whole()


def test_jsonl_and_csv_give_the_same_items():
    shutil.rmtree("wavs")
    row = {"id": "007", "text": TEXT, "voice_audio": "wavs/p.flac", "voice_text": "Hello."}
    table = 'My set\r\nUtt;Prompt text;prompt_wav;Text\r\n007;Hello.;wavs\\p.flac;"{}"\r\n'
    assert read(json.dumps(row), "m.jsonl") == read(json.dumps(row), "m.txt") == whole()
    assert read(table.format(TEXT.replace('"', '""')), "m.csv", encoding="utf-8-sig") == whole()


def test_a_text_that_holds_the_word_id_is_no_header():
    assert read("a|Show your card, id, or passport.")[0][0] == "a"


@pytest.mark.parametrize(
    ("content", "lang", "message"),
    [
        ("a|Fine.\nb|今天用 iPhone 拍照。", "en", r"line 2: .* is Chinese.*seed_tts_zh\.manifest"),
        ("a|用 AI 吧。\nb|Fine.", "zh", r"line 2: .* is English.*seed_tts_en\.manifest"),
        ("a|Hello.|wavs/p.flac|Either this | or that.", "en", "is not the name of a recording"),
        ("a|Hello.|wavs/p.flac|", "en", "has no 'text'"),
        ("a|Hello.||Fine.", "en", "no 'voice_audio'"),
        ("a|Fine.|wavs/gone.flac", "en", r"line 1: .*gone\.flac"),
        ("a|Fine.\nA|Again.", "en", "also on line 1"),
        ("a|Fine.\0", "en", "control character"),
        ("a|...", "en", "has no words"),
        ("a\tFine.", "en", "has 1 field,"),
        ("\n", "en", "has no rows"),
    ],
)
def test_a_bad_list_is_one_error(content, lang, message):
    with pytest.raises(InputError, match=message):
        read(content, lang=lang)
