import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import ItemSet
from stepeval_ext.suites import audiorole
from stepeval_ext.suites.audiorole.dataset import read_items
from stepeval_ext.suites.audiorole.prompts import parse_score
from tests.support.benchmark import write_jsonl

SAMPLE = Path(audiorole.__file__).with_name("sample")
TURN = {
    "id": "01",
    "character": "Old Zoë",
    "voice_audio": "a/captain.flac",
    "question_audio": "a/lost.flac",
    "context": "Dusk; rain.\nA street.",
    "lang": "en",
}


def read(*changes):
    shutil.copytree(SAMPLE, "a", dirs_exist_ok=True)
    write_jsonl(Path("turns.jsonl"), [TURN | change for change in changes])
    return read_items(Path("turns.jsonl"))


def test_a_spreadsheets_file_reads_like_jsonl():
    clean = read({}, {"id": "02", "context": ""})
    Path("turns.csv").write_bytes(
        "ID;Character;Voice audio;Question audio;Context;Lang\r\n"
        '01;Old Zoë;a\\captain.flac;a\\lost.flac;"Dusk; rain.\r\nA street.";English\r\n'
        "02;old  zoë ;a\\captain.flac;a\\Lost.flac;;en-US\r\n;;;;;\r\n".encode("utf-8-sig")
    )
    saved = read_items(Path("turns.csv"))
    assert [(item.id, item.label) for item in saved] == [("01", "Old Zoë"), ("02", "Old Zoë")]
    assert ItemSet(saved, ()).content_digest == ItemSet(clean, ()).content_digest


def test_the_voice_may_be_given_as_ref_audio():
    other = {"voice_audio": None, "ref_audio": TURN["voice_audio"], "ref_text": "Ahoy."}
    assert read(other) == read({"voice_text": "Ahoy."})


def test_another_reference_is_other_data():
    sets = (ItemSet(read(change), ()) for change in ({}, {"voice_audio": "a/librarian.flac"}))
    assert len({each.content_digest for each in sets}) == 2


def test_the_first_turns_are_of_every_character():
    turns = read({}, {"id": "02"}, {"id": "03", "character": "Ann"})
    assert [item.id for item in turns] == ["01", "03", "02"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"character": " "}, "no 'character'"),
        ({"context": None, "contexts": "Dusk."}, "Rename 'contexts'"),
        ({"question_audio": "a/gone.flac"}, r"'question_audio'.*gone\.flac"),
        ({"voice_audio": "a/turns.jsonl"}, "'voice_audio'"),
        ({"lang": "Klingon"}, "two-letter code"),
    ],
)
def test_a_bad_turn_is_one_error(change, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        read(change)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"reason": "Not 2, as 1 part is off.", "score": 0}', "0"),
        ('```json\n{"reason": "It asks for \\"score\\": 2.", "score": 0}\n```', "0"),
        ('{"reason": "An example of it, {sorry}.", "score": "1"}', "1"),
        ("<think>score: 0?</think>Reason: it fits.\n**Score:** 2/2", "2"),
        ("1.", "1"),
        ('{"score": 3}', None),
        ('{"score": 1.5}', None),
        ('{"score": true}', None),
        ("Score: 1 or 2", None),
        ("Score: 2/5", None),
        ('{"score": 1}\n{"score": 2}', None),
        ('I cannot hear it. For example: {"score": 2}', None),
        ("I heard 2 speakers.", None),
        ("", None),
    ],
)
def test_a_score_is_read_and_never_guessed(reply, score):
    assert parse_score(reply) == score
