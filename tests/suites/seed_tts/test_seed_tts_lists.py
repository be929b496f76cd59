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


@pytest.mark.parametrize("prompt", ["wavs/p.flac", "en/wavs/p.flac"])
def test_a_list_with_tabs_has_paths_from_its_folder_or_the_working_directory(prompt):
    shutil.rmtree("wavs")
    assert read(f"007\tHello.\t{prompt}\t{TEXT}\r\n", "test.tsv") == whole()
    assert read("a\tYour card, id, or passport.\nb\tOne | two.")[1][:2] == ("b", "One | two.")


def test_the_librispeech_list_of_f5_tts():
    prompt = Path("en/12/345/12-345-0001.flac")
    prompt.parent.mkdir(parents=True)
    shutil.copy("wavs/p.flac", prompt)
    line = f"12-345-0001\t4.2\tHello.\t12-345-0007\t6.0\t{TEXT}"
    assert read(line) == [("12-345-0007", TEXT, "Hello.", prompt.resolve())]


@pytest.mark.parametrize(
    "names",
    [
        ("id", "ref_audio", "ref_text"),
        ("wav_name", "prompt_wav", "prompt_transcription"),
        ("utt_id", "Speaker WAV", "prompt_text"),
    ],
)
def test_the_field_names_of_other_toolkits(names):
    row = dict(zip(names, ("007", "en/wavs/p.flac", "Hello."), strict=True))
    assert read(json.dumps(row | {"text": TEXT, "language_id": "en"}), "m.jsonl") == whole()


def test_other_recordings_in_a_row_are_not_its_prompt():
    row = {"id": "007", "text": TEXT, "audio_path": "a.wav", "gt_wav": "b.wav", "speaker": "Ann"}
    assert read(json.dumps(row), "m.jsonl") == [("007", TEXT, None, None)]
    row |= {"voice_audio": "en/wavs/p.flac", "voice_text": "Hello.", "ref_audio": "c.wav"}
    assert read(json.dumps(row), "m.jsonl") == whole()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reference": "p.wav"}, "'reference' is not read, and no row has 'voice_audio'"),
        ({"promt_wav": "p.WAV"}, "'promt_wav' is not read"),
        ({"prompt": {"path": "p.wav"}}, "'prompt' is not read"),
        ({"ref_audio": "p.wav", "ref_txt": "Hi."}, "'ref_txt' is not read.* 'voice_text'"),
        ({"ref_audio": "p.wav", "ref_wav": "q.wav"}, "ref_audio and ref_wav both give"),
    ],
)
def test_an_unread_field_that_looks_like_the_prompt_is_named(fields, message):
    with pytest.raises(InputError, match=f"line 1: {message}"):
        read(json.dumps({"id": "a", "text": TEXT} | fields), "m.jsonl")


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
        ("a Fine.", "en", "has 1 field,"),
        ("a\tFine.\nb|Fine.\nc\tFine.", "en", "line 2: this line has 1 field,"),
        ("a\twavs/p.flac", "en", "is the name of a recording"),
        ("a\tHello.\ten/wavs/p.flac\t\nb\tFine.", "en", "has no 'text'"),
        ("a\tFine.\twavs/p.flac", "en", "could be .* or "),
        ("\n", "en", "has no rows"),
    ],
)
def test_a_bad_list_is_one_error(content, lang, message):
    with pytest.raises(InputError, match=message):
        read(content, lang=lang)
