import json
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.report.leaderboard.validation import find_inconsistencies
from stepeval_ext.suites.step_audio_edit.scoring import (
    ACCURACY,
    PARALINGUISTIC_SCORE,
    builtin_criterion,
)
from tests.support.benchmark import REPOSITORY
from tests.support.boards import ITEMS, add_run, apart, board, judged, ranks, transcribed
from tests.support.records import WER, record_of, whole_task
from tests.support.report_pages import CRASH, OUTAGE, outcome_of

# Rows from 40 on are wrong; the last crashed, and the one before it met an outage.
WRONG, LEFT_OUT, CRASHED = 50, 98, 99


def edit(path, changes):
    """Each key is a dotted place in the record's first task."""
    record = json.loads(path.read_text())
    for place, value in changes.items():
        *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
        holder = record["tasks"][0]
        for step in steps:
            holder = holder[step]
        holder[last] = value(holder[last]) if callable(value) else value
    path.write_text(json.dumps(record, indent=2))


def best(rows):
    return rows[:40]


def second_of_two():
    add_run("honest", judged(70))
    return add_run("edited", judged(40, failed={(LEFT_OUT, 3): OUTAGE, (CRASHED, 3): CRASH}))


def test_a_record_that_is_only_saved_again_keeps_its_place():
    edit(second_of_two(), {})
    assert ranks(board()) == [[(1, "honest"), (2, "edited")]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores.accuracy.value": 99}, "It states accuracy as 99, and its clips give 40.4"),
        ({"scores.accuracy.value": float("nan")}, "It states accuracy as nan"),
        ({f"outcomes.{WRONG}.values.accuracy": 100}, "two values of accuracy, as in iter_3/"),
        ({"outcomes.0.values.accuracy": 9000}, "outside the range"),
        ({f"outcomes.{WRONG}.values": {}}, "It states accuracy as"),
        ({f"outcomes.{LEFT_OUT}.values": {"accuracy": 100}}, "without a verdict"),
        ({f"outcomes.{CRASHED}.values.accuracy": 100}, "lacks the failure value"),
        ({f"outcomes.{CRASHED}.values": {}}, "lacks the failure value"),
        (
            {
                f"outcomes.{WRONG}.values.accuracy": 100,
                f"outcomes.{WRONG}.verdicts.verdict.value": ITEMS[WRONG].label,
            },
            "The same reply has two verdicts",
        ),
        ({f"items.{WRONG}.label": "angry"}, "data hash"),
        ({"outcomes": best}, "lacks the outcome of 60 clips"),
        ({"outcomes": best, "items": best, "total_items": 40}, "its signature says 100"),
        ({"outcomes": best, "items": best, "signature.row_count": 40}, "row hash"),
        ({"total_items": 3}, "says has 3"),
        ({"coverage": 100}, "coverage of 100%, and its clips give 99%"),
        ({"metrics.0.averaged_over": []}, "It states accuracy as"),
        ({"metrics.0.low": float("nan")}, "not given in numbers"),
        ({"outcomes.0.verdicts.verdict.model": "pro"}, "from flash and pro"),
        ({"signature.last_iteration": 1}, "do not end at"),
        ({"signature.trial": True}, "a trial and that it is not"),
        ({"judged": False, "metrics.0.higher_is_better": False}, "says that nothing was scored"),
        ({"metrics": []}, "values of accuracy, a metric that it does not define"),
        ({"signature.task": "other"}, "of the task other"),
    ],
)
def test_an_edited_record_does_not_move_up(changes, message):
    edit(second_of_two(), changes)
    document = board()
    assert (ranks(document), apart(document)) == (
        [[(None, "honest")]],
        [("edited", "inconsistent")],
    )
    assert message in document["unranked"][0]["message"]
    assert document["unranked"][0]["value"] is None


def test_a_partial_run_cannot_pass_for_a_whole_one():
    data = {"data": judged(0).signature.data}
    edit(add_run("cut", judged(40, ITEMS[:40], signed=data, total_items=100)), {"total_items": 40})
    assert apart(board()) == [("cut", "inconsistent")]


def test_a_rating_has_one_value_and_its_reply_one_rating():
    def rated(*last):
        rows = [("Score: 2", "2", 2)] * (len(ITEMS) - 1) + [last]
        outcomes = [
            Outcome(i.id, 1, verdicts={"q": Verdict(said, reply, "flash")}, values={name: value})
            for i, (reply, said, value) in zip(ITEMS, rows, strict=True)
        ]
        return whole_task(ITEMS, outcomes, "my_tags", [PARALINGUISTIC_SCORE])

    name = PARALINGUISTIC_SCORE.name
    add_run("honest", rated("Score: 3", "3", 3))
    add_run("value", rated("Score: 2", "2", 3))
    add_run("verdict", rated("Score: 2", "3", 3))
    assert apart(board()) == [("value", "inconsistent"), ("verdict", "inconsistent")]


def answered(metric, verdicts, values):
    """The rows take the verdicts in turn, and the values in turn."""
    outcomes = [
        Outcome(i.id, None, verdicts={"q": Verdict(x, x, "flash")}, values={metric.name: value})
        for i, x, value in zip(ITEMS, cycle(verdicts), cycle(values))
    ]
    return whole_task(ITEMS, outcomes, "mine", [metric])


@pytest.mark.parametrize(
    ("metric", "verdicts"),
    [
        (ACCURACY, ["happy", "sad", "angry"]),
        (PARALINGUISTIC_SCORE, ["1", "2", "1"]),
        (replace(ACCURACY, name="likeness"), ["35", "60", "100"]),
    ],
    ids=["labels", "1 to 3", "0 to 100"],
)
def test_a_record_whose_values_were_all_set_to_the_best_is_not_ranked(metric, verdicts):
    add_run("edited", answered(metric, verdicts, [metric.high]))
    document = board()
    assert (ranks(document), apart(document)) == ([], [("edited", "inconsistent")])


@pytest.mark.parametrize("high", [1, 100])
@pytest.mark.parametrize("verdicts", [["first"], ["0"], ["0", "1"]], ids=str)
def test_a_value_may_depend_on_more_than_a_verdict_that_is_no_label(verdicts, high):
    """The judge names one of two clips, and the system's clip has another place in each row."""
    add_run("mine", answered(replace(ACCURACY, high=high), verdicts, [high, 0, 0]))
    (ranking,) = board()["rankings"]
    assert not ranking["recomputed"]


WORDS = st.sampled_from(
    ["natural", "neutral", "自然", "fear", "Fearful", "afraid", "happy", "None", "very wistful"]
)
REPLIES = st.sampled_from(["%s", "It sounds %s.", '{"emotion": "%s"}', '{"style": "%s", "a": 1}'])


@given(
    st.sampled_from(["emotion", "style"]),
    st.lists(WORDS, unique=True),
    st.lists(st.tuples(WORDS, WORDS, REPLIES), min_size=1, max_size=6),
)
def test_a_true_record_passes_whatever_its_prompt_offered(subset, offered, rows):
    criterion, items, outcomes = builtin_criterion(subset, offered), [], []
    for n, (target, word, form) in enumerate(rows):
        item, reply = Item(str(n), "Hello.", "", "", target), form % word
        items.append(item)
        if verdict := criterion.request(item, None).parse(reply):
            values = {"accuracy": criterion.value(item, verdict)}
            outcomes.append(replace(outcome_of(item, 0, verdict, reply=reply), values=values))
        else:
            outcomes.append(outcome_of(item, 0, OUTAGE))
    task = whole_task(items, outcomes, "moods")
    assert find_inconsistencies(record_of("mine", task), task, task.signature.data) == []


@pytest.mark.parametrize("verdicts", [False, True], ids=["judge=skip", "skip_metrics"])
def test_a_run_that_left_out_the_papers_metric_is_not_inconsistent(verdicts):
    outcomes = [
        replace(o, values={"wer": 5.0}, verdicts=o.verdicts if verdicts else {})
        for o in judged(70).outcomes
    ]
    add_run("measured", whole_task(ITEMS, outcomes, metrics=[WER], headline=("accuracy",)))
    add_run("judged", judged(70))
    assert apart(board()) == [("measured", "no scores")]


@pytest.mark.parametrize(("details", "found"), [({}, []), ({"accent": "Irish"}, ["inconsistent"])])
def test_a_failed_clip_needs_no_value_of_a_metric_that_its_row_does_not_ask_for(details, found):
    items = [replace(ITEMS[0], details=details), replace(ITEMS[1], details={"accent": "Irish"})]
    outcomes = [
        Outcome(items[0].id, None, failure=CRASH, values={"wer": 100}),
        Outcome(items[1].id, None, values={"wer": 5, "accent": 0}),
    ]
    add_run("mine", whole_task(items, outcomes, "words", [WER, replace(WER, name="accent")]))
    assert [reason for _, reason in apart(board())] == found


def test_a_released_record_passes():
    Path("runs").mkdir()
    Path("runs/old.json").write_bytes((REPOSITORY / "tests/stored/record_v1.json").read_bytes())
    (ranking,) = board()["rankings"]
    assert (ranking["recomputed"], ranking["systems"][0]["value"]) == (True, 75)


def test_an_own_task_without_its_verdicts_is_ranked_separately():
    task = judged(90, name="moods")
    add_run("honest", judged(50, name="moods"), day=2)
    add_run("bare", whole_task(ITEMS, [replace(o, verdicts={}) for o in task.outcomes], "moods"))
    document = board()
    assert ranks(document) == [[(None, "honest")], [(None, "bare")]]
    assert "a record without verdicts" in document["rankings"][1]["notes"][0]


def test_another_definition_of_an_unknown_metric_is_ranked_separately():
    add_run("a", transcribed(5))
    add_run("b", transcribed(20))
    add_run("flipped", transcribed(90, replace(WER, higher_is_better=True)), day=2)
    document = board()
    assert ranks(document) == [[(1, "a"), (2, "b")], [(None, "flipped")]]
    assert "the definition of wer" in document["rankings"][1]["notes"][0]


@pytest.mark.parametrize(
    "items",
    [
        ITEMS[:40],
        [replace(item, text="Hi") for item in ITEMS],
        [replace(item, text="") for item in ITEMS],
        [replace(item, lang="fr") for item in ITEMS],
        [replace(item, details={"accent": "Irish"}) for item in ITEMS],
    ],
    ids=["dropped", "reworded", "no text", "language", "details"],
)
def test_other_rows_cannot_have_the_same_data_hash(items):
    whole = transcribed(5)
    add_run("whole", whole)
    add_run("edited", transcribed(1, items=items, signed={"data": whole.signature.data}), day=2)
    assert apart(board()) == [("edited", "inconsistent")]


def test_an_unknown_metrics_worst_values_cannot_be_dropped():
    outcomes = [
        replace(o, values={}) if o.values["wer"] > 5 else o for o in transcribed(5).outcomes
    ]
    add_run("whole", transcribed(5))
    add_run("thinned", whole_task(ITEMS, outcomes, "words", [WER]))
    assert apart(board()) == [("thinned", "low coverage")]


def test_one_record_does_not_choose_the_headline():
    add_run("a", judged(70))
    edit(add_run("b", judged(40)), {"headline": []})
    assert ranks(board()) == [[(1, "a"), (2, "b")]]
