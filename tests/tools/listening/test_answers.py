"""Reading listeners' answers from the server's file and from spreadsheets, and screening them."""

import json
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.tools.listening.answers import read_answers
from stepeval_ext.tools.listening.key import Check, Key, Prompt, Trial


def trial(name, **choices):
    worded = {c.strip("_"): {"en": en, "zh": zh} for c, (en, zh) in choices.items()}
    prompt = Prompt(question={"en": "?", "zh": "?"}, choices=worded)
    values = dict.fromkeys(worded, 0.0)
    return Trial(id=name, task="t", item_id=name, lang="", runs=(0,), prompt=prompt, values=values)


KEY = Key(
    created=datetime(2026, 1, 2, tzinfo=timezone.utc),
    kind="label",
    seed=0,
    systems=("mine",),
    tasks=(),
    trials=(
        trial("style", act_coy=("Coquettish", "撒娇"), none=("None of these", "都不是")),
        trial("rating", _4=("Good", "好"), _5=("Excellent", "很好")),
    ),
    checks=(
        Check(id="ears", kind="headphones", accepted=("2",)),
        Check(id="awake", kind="attention", accepted=("5",)),
    ),
    answers_per_trial=3,
    trials_per_listener=2,
)
UNCHECKED = replace(KEY, checks=())


def line(listener, trial, answer):
    return json.dumps({"listener": listener, "trial": trial, "answer": answer}) + "\n"


def served(**listeners):
    lines = (line(name, *pair) for name, given in listeners.items() for pair in given.items())
    Path("answers.jsonl").write_text("".join(lines))


def sheet(*rows, name="sheet.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(["listener,trial,answer", *rows]), encoding="utf-8")
    return Path(name)


def kept(answers):
    return [(each.listener, each.trial, each.answer) for each in answers.kept]


def test_each_listener_who_is_left_out_has_a_reason():
    served(
        good={"ears": "2", "rating": "4", "awake": "5"},
        loudspeaker={"ears": "1", "rating": "4", "awake": "5"},
        careless={"ears": "3", "rating": "4", "awake": "4"},
        gone={"ears": "2"},
        early={"ears": "2", "rating": "5"},
    )
    answers = read_answers(Path(), KEY, [])
    assert kept(answers) == [("good", "rating", "4")]
    assert answers.left_out == {
        "loudspeaker": "failed 1 of 1 headphone check",
        "careless": "failed 1 of 1 headphone check and 1 of 1 attention check",
        "gone": "stopped before the first trial",
        "early": "answered no attention check",
    }
    assert not answers.warnings


@pytest.mark.parametrize(
    ("trial", "written", "meant"),
    [
        ("rating", "4.0", "4"),
        ("rating", '"4,0"', "4"),
        ("rating", "４", "4"),
        ("RATING", "good", "4"),
        ("rating", "5 - Excellent", "5"),
        ("rating", "很好", "5"),
        ("style", "Act coy", "act_coy"),
        ("style", "撒娇", "act_coy"),
        ("style", "None", "none"),
    ],
)
def test_an_answer_may_be_written_as_other_tools_write_it(trial, written, meant):
    answers = read_answers(Path(), UNCHECKED, [sheet(f"ann,{trial},{written}")])
    assert kept(answers) == [("ann", trial.lower(), meant)]


def test_a_tool_without_checks_keeps_its_listeners_with_a_warning():
    checked = sheet(
        "bo,awake,Good", "bo,rating,4", "cy,awake,Excellent", "cy,rating,4", name="b.csv"
    )
    answers = read_answers(Path(), KEY, [sheet("ann,rating,5", "ann,style,NA"), checked])
    assert kept(answers) == [("ann", "rating", "5"), ("cy", "rating", "4")]
    assert answers.left_out == {"bo": "failed 1 of 1 attention check"}
    blank, headphones, attention = answers.warnings
    assert "1 row with no answer, from line 3" in blank
    assert headphones.endswith("ann, cy.")
    assert attention.endswith("one: ann.")


@pytest.mark.parametrize("name", ["JOSÉ", "jose\u0301", "José.", "Ｊｏｓé"])
def test_a_name_that_is_typed_in_two_ways_is_one_listener(name):
    rows = sheet("José,awake,5", "José,rating,4", f"{name},ears,1")
    assert read_answers(Path(), KEY, [rows]).left_out == {"José": "failed 1 of 1 headphone check"}


def test_an_answer_that_comes_twice_counts_once():
    served(ann={"rating": "4"})
    sheet("ann,rating,4", "bo,rating,5", name="sent/first.csv")
    sheet("bo,rating,5", name="sent/first (1).csv")
    sheet("cy,rating,4", "bo,rating,5", name="answers/in the test's own folder.csv")
    Path("sent/~$first.xlsx").write_text("a lock")
    sheet("di,rating,4", name="answers-di.csv")
    answers = read_answers(Path(), UNCHECKED, [Path("sent"), Path("answers.jsonl")])
    assert kept(answers) == [("ann", "rating", "4"), ("bo", "rating", "5"), ("cy", "rating", "4")]
    assert answers.warnings == ("Not reading answers-di.csv in .. Move any answers into answers.",)


def test_a_line_cut_off_by_a_kill_loses_no_other_answer():
    first, second = line("ann", "rating", "4"), line("bo", "rating", "5")
    Path("answers.jsonl").write_text(f"{first}{second[:20]}\n{second}{line('ann', 'rating', '5')}")
    answers = read_answers(Path(), UNCHECKED, [])
    assert kept(answers) == [("ann", "rating", "4"), ("bo", "rating", "5")]
    assert "line 2 is not a complete answer" in answers.warnings[0]
    assert "The first counts" in answers.warnings[1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["ann,other,4"], "line 2: this test has no trial 'other'"),
        (["ann,rating,4.5"], "line 2: '4.5' is not an answer to trial rating. Write one of 4, 5"),
        (["ann,rating,4", "ann,rating,5"], "line 3: listener 'ann' gave another answer"),
        ([",rating,4"], "line 2: the row has no 'listener'"),
        (["ann,rating,"], "line 2: the row has no 'answer'"),
        ([], "There are no answers"),
    ],
)
def test_a_mistake_names_its_line(rows, message):
    with pytest.raises(InputError, match=message):
        read_answers(Path(), KEY, [sheet(*rows)] if rows else [])
