"""Reading listeners' answers from the server's file and from spreadsheets, and screening them."""

import json
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.listening.answers import read_answers
from stepeval_ext.listening.key import Key, ListenerCheck, Prompt, Trial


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
        ListenerCheck(id="ears", kind="headphones", accepted=("2",)),
        ListenerCheck(id="awake", kind="attention", accepted=("5",)),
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


FIRST, SECOND = "t0123456789ab", "tba9876543210"
CHOICES = {"_4": ("Good", "好"), "_5": ("Excellent", "很好")}
EXPORTED = replace(UNCHECKED, trials=(trial(FIRST, **CHOICES), trial(SECOND, **CHOICES)))


def exported(text):
    Path("export.csv").write_text(text.replace("T1", FIRST).replace("T2", SECOND))
    return read_answers(Path(), EXPORTED, [Path("export.csv")])


@pytest.mark.parametrize(
    "text",
    [
        "WorkerId,AssignmentStatus,Input.trial,Input.answer,Answer.quality.label,Approve,Reject\n"
        "ann,Approved,T1,5,4\nbo,Submitted,T2,4,5\ncy,Rejected,T1,5,5\ndi,Submitted,T1,5,5,,spam",
        "INPUT:trial\tOUTPUT:result\tASSIGNMENT:worker_id\nT1\t4\tann\nT2\t5\tbo",
        "PROLIFIC_PID,trial_id,response\nann,T1,4\nbo,T2,5",
        "Timestamp,listener,T1,T2\n2026/01/02,ann,Good,\n2026/01/02,bo,,Excellent",
        "Email Address,How good? [T1],How good? [T2]\nann,4,\nbo,,5",
        "WorkerId,Answer.T1,Answer.T2\nann,4,\nbo,,5",
        "ResponseId,DistributionChannel,T1,T1_Page Submit,T2\nResponse ID,Channel,How?,Time,How?\n"
        '"{""ImportId"":""id""}",,,,\nme,preview,5,1,5\nann,anonymous,4,3.5,\nbo,anonymous,,,5',
    ],
    ids=range(7),
)
def test_a_platforms_export_is_read_as_it_is(text):
    answers = exported(text)
    assert kept(answers) == [("ann", FIRST, "4"), ("bo", SECOND, "5")]
    assert not answers.warnings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Timestamp,T1\n2026/01/02,4", "no 'listener'"),
        ("listener,T1,t000000000000\nann,4,5", "no trial 't000000000000'"),
        ("listener,Question 1\nann,4", "no column 'trial'"),
        ("WorkerId,Input.trial,Answer.a,Answer.b\nann,T1,4,5", "could have its answers in a, b"),
        ("WorkerId,Input.trial,Input.answer\nann,T1,4", "no 'answer'"),
    ],
)
def test_an_export_with_no_one_meaning_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        exported(text)
