import json
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.suites.step_audio_edit.scoring import PARALINGUISTIC_SCORE
from tests.support.benchmark import REPOSITORY
from tests.support.boards import ITEMS, apart, board, entered, heard, ranks, transcribed
from tests.support.records import WER, whole_task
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
    entered("honest", heard(70))
    return entered("edited", heard(40, failed={(LEFT_OUT, 3): OUTAGE, (CRASHED, 3): CRASH}))


def test_a_record_that_is_only_saved_again_keeps_its_place():
    edit(second_of_two(), {})
    assert ranks(board()) == [[(1, "honest"), (2, "edited")]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores.accuracy.value": 99}, "It states accuracy as 99, and its clips give 40.4"),
        ({"scores.accuracy.value": float("nan")}, "It states accuracy as nan"),
        ({f"outcomes.{WRONG}.values.accuracy": 100}, "not what its verdict is worth: iter_3/"),
        ({"outcomes.0.values.accuracy": 9000}, "outside the range"),
        ({f"outcomes.{WRONG}.values": {}}, "not what its verdict is worth"),
        ({f"outcomes.{WRONG}.values": {}, f"outcomes.{WRONG}.verdicts": {}}, "without a verdict"),
        ({f"outcomes.{LEFT_OUT}.values": {"accuracy": 100}}, "without a verdict"),
        ({f"outcomes.{CRASHED}.values.accuracy": 100}, "lacks the failure value"),
        ({f"outcomes.{CRASHED}.values": {}}, "lacks the failure value"),
        (
            {
                f"outcomes.{WRONG}.values.accuracy": 100,
                f"outcomes.{WRONG}.verdicts.verdict.value": ITEMS[WRONG].label,
            },
            "not what its reply says",
        ),
        ({f"items.{WRONG}.label": "angry"}, "data hash"),
        ({"outcomes": best}, "lacks the outcome of 60 clips"),
        ({"outcomes": best, "items": best, "total_items": 40}, "its signature says 100"),
        ({"outcomes": best, "items": best, "signature.row_count": 40}, "row hash"),
        ({"total_items": 3}, "says has 3"),
        ({"coverage": 100}, "coverage of 100%, and its clips give 99%"),
        ({"metrics.0.higher_is_better": False}, "definition of accuracy"),
        ({"metrics.0.averaged_over": []}, "definition of accuracy"),
        ({"metrics.0.low": float("nan")}, "not given in numbers"),
        ({"outcomes.0.verdicts.verdict.model": "pro"}, "are flash and pro"),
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
    data = {"data": heard(0).signature.data}
    edit(entered("cut", heard(40, ITEMS[:40], signed=data, total_items=100)), {"total_items": 40})
    assert apart(board()) == [("cut", "inconsistent")]


def test_ratings_are_read_again():
    def rated(reply, verdict, value):
        verdicts = {"verdict": Verdict(verdict, reply, "flash")}
        outcomes = [
            Outcome(i.id, 1, verdicts=verdicts, values={"paralinguistic_score": value})
            for i in ITEMS
        ]
        return whole_task(ITEMS, outcomes, "my_tags", [PARALINGUISTIC_SCORE])

    entered("honest", rated("Score: 2", "2", 2))
    entered("value", rated("Score: 2", "2", 3))
    entered("verdict", rated("Score: 2", "3", 3))
    assert apart(board()) == [("value", "inconsistent"), ("verdict", "inconsistent")]


@pytest.mark.parametrize("value", [0, 100])
def test_two_forms_of_a_label_may_have_been_one_or_two(value):
    item = Item("a", "Hello.", "", "", "neutral")
    outcome = replace(outcome_of(item, 0, "natural"), values={"accuracy": value})
    entered("mine", whole_task([item], [outcome], "moods"))
    assert board()["rankings"][0]["systems"][0]["value"] == value


@pytest.mark.parametrize("verdicts", [False, True], ids=["judge=skip", "skip_metrics"])
def test_a_run_that_left_out_the_papers_metric_is_not_inconsistent(verdicts):
    outcomes = [
        replace(o, values={"wer": 5.0}, verdicts=o.verdicts if verdicts else {})
        for o in heard(70).outcomes
    ]
    entered("measured", whole_task(ITEMS, outcomes, metrics=[WER], headline=("accuracy",)))
    entered("judged", heard(70))
    assert apart(board()) == [("measured", "no scores")]


@pytest.mark.parametrize(("details", "found"), [({}, []), ({"accent": "Irish"}, ["inconsistent"])])
def test_a_failed_clip_needs_no_value_of_a_metric_that_its_row_does_not_ask_for(details, found):
    items = [replace(ITEMS[0], details=details), replace(ITEMS[1], details={"accent": "Irish"})]
    outcomes = [
        Outcome(items[0].id, None, failure=CRASH, values={"wer": 100}),
        Outcome(items[1].id, None, values={"wer": 5, "accent": 0}),
    ]
    entered("mine", whole_task(items, outcomes, "words", [WER, replace(WER, name="accent")]))
    assert [reason for _, reason in apart(board())] == found


def test_a_released_record_passes():
    Path("runs").mkdir()
    Path("runs/old.json").write_bytes((REPOSITORY / "tests/stored/record_v1.json").read_bytes())
    (ranking,) = board()["rankings"]
    assert (ranking["recomputed"], ranking["systems"][0]["value"]) == (True, 75)


def test_an_own_task_cannot_shed_its_verdicts():
    task = heard(90, name="moods")
    entered("honest", heard(50, name="moods"))
    entered("bare", whole_task(ITEMS, [replace(o, verdicts={}) for o in task.outcomes], "moods"))
    assert apart(board()) == [("bare", "disputed")]


def test_an_unknown_metrics_direction_is_what_most_systems_say():
    entered("a", transcribed(5))
    for day in (1, 2):
        entered("flipped", transcribed(90, replace(WER, higher_is_better=True)), day=day)
    assert apart(board()) == [("a", "disputed"), *[("flipped", "disputed")] * 2]
    entered("b", transcribed(20))
    document = board()
    assert ranks(document) == [[(1, "a"), (2, "b")]]
    assert apart(document) == [("flipped", "disputed")] * 2


def test_rows_that_give_the_data_hash_outweigh_any_number_of_records():
    whole = transcribed(5)
    entered("whole", whole)
    data = {"data": whole.signature.data}
    for name in ("cut1", "cut2"):
        entered(name, transcribed(1, items=ITEMS[:40], signed=data))
    entered("reworded", transcribed(1, items=[replace(i, text="Hi") for i in ITEMS], signed=data))
    assert apart(board()) == [(name, "disputed") for name in ("cut1", "cut2", "reworded")]


def test_an_unknown_metrics_worst_values_cannot_be_dropped():
    outcomes = [
        replace(o, values={}) if o.values["wer"] > 5 else o for o in transcribed(5).outcomes
    ]
    entered("whole", transcribed(5))
    entered("thinned", whole_task(ITEMS, outcomes, "words", [WER]))
    assert apart(board()) == [("thinned", "low coverage")]


def test_one_record_does_not_choose_the_headline():
    entered("a", heard(70))
    edit(entered("b", heard(40)), {"headline": []})
    assert ranks(board()) == [[(1, "a"), (2, "b")]]
