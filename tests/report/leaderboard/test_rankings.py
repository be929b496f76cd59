import csv
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.outcomes import Outcome
from tests.support.boards import (
    ITEMS,
    add_run,
    apart,
    board,
    declare,
    judged,
    main_ranks,
    others,
    ranks,
    transcribed,
)
from tests.support.records import ACCURACY, WER, stepeval, whole_task
from tests.support.report_pages import CRASH, OUTAGE


def test_ties_are_not_transitive_and_follow_compare():
    for name, right in {"c": 60, "a": 68, "b": 64, "d": 20}.items():
        add_run(name, judged(right))
    document = board()
    assert ranks(document) == [[(1, "a"), (1, "b"), (2, "c"), (4, "d")]]
    systems = document["rankings"][0]["systems"]
    assert [each["value"] for each in systems] == [68, 64, 60, 20]
    assert [each["tied_with"] for each in systems] == [["b"], ["a", "c"], ["b"], []]
    compared = stepeval("compare", *(f"runs/{name}" for name in "abcd"), "--json").json
    tied = {x["a"] + x["b"] for x in compared["differences"] if x["headline"] and x["p"] > 0.05}
    assert tied == {"ab", "bc"}


def test_an_unknown_metric_is_ranked_by_its_own_direction():
    for name, wer in {"babbler": 240, "clear": 3}.items():
        add_run(name, transcribed(wer))
    (ranking,) = board()["rankings"]
    assert [(s["system"], s["value"]) for s in ranking["systems"]] == [
        ("clear", 3.5),
        ("babbler", 240.5),
    ]
    assert [ranking[key] for key in ("iteration", "higher_is_better", "recomputed")] == [
        None,
        False,
        False,
    ]


def test_a_run_with_a_measure_meets_one_without():
    plain = judged(90)
    outcomes = [replace(o, values={**o.values, "wer": 4}) for o in judged(50).outcomes]
    signed = {"metric_options": {"asr": "small"}}
    add_run("plain", plain)
    add_run("measured", whole_task(ITEMS, outcomes, metrics=(ACCURACY, WER), signed=signed))
    (ranking,) = board()["rankings"]
    assert [each["other_metrics"] for each in ranking["systems"]] == [{}, {"wer": 4}]


def test_runs_of_another_judge_are_ranked_among_themselves():
    add_run("a", judged(50))
    add_run("b", judged(20))
    add_run("lenient", judged(99, signed={"judge": "openai:other"}), day=2)
    document = board()
    assert ranks(document) == [[(1, "a"), (2, "b")], [(None, "lenient")]]
    assert (
        "with the judge openai:other, and the ranking with" in document["rankings"][1]["notes"][0]
    )


def test_a_run_with_no_verdict_does_not_join_runs_that_do_not_compare():
    add_run("crashed", judged(0, failed={(n, 3): CRASH for n in range(100)}), day=3)
    add_run("a", judged(50), day=2)
    task = judged(90)
    outcomes = [
        replace(o, verdicts={"verdict": replace(o.verdicts["verdict"], model="newer")})
        for o in task.outcomes
    ]
    add_run("b", whole_task(ITEMS, outcomes))
    assert ranks(board()) == [[(None, "a")], [(None, "b")]]
    assert apart(board()) == [("crashed", "no scores")]


def test_runs_that_end_apart_are_ranked_on_their_final_scores_and_at_each_end():
    add_run("a", judged(80, iterations=(0, 1, 3)))
    add_run("b", judged(40, iterations=(0, 1, 3)))
    add_run("short", judged(60, iterations=(0,)))
    add_run("flat", judged(99, iterations=(None,)))
    document = board()
    assert [each["iteration"] for each in document["rankings"]] == [None, 3, 0, None]
    assert [each["final"] for each in document["rankings"]] == [True, False, False, False]
    assert [each["iteration"] for each in document["rankings"][0]["systems"]] == [None, 3, 0, 3]
    assert ranks(document) == [
        [(1, "flat"), (2, "a"), (3, "short"), (4, "b")],
        [(1, "a"), (2, "b")],
        [(1, "a"), (2, "short"), (3, "b")],
        [(None, "flat")],
    ]


def test_trial_partial_mixed_and_low_coverage_runs_are_listed_apart():
    first, *rest = judged(90).outcomes
    first = replace(first, verdicts={"verdict": replace(first.verdicts["verdict"], model="pro")})
    add_run("whole", judged(10))
    add_run("trial", judged(90, signed={"trial": True}))
    add_run("partial", judged(40, ITEMS[:40], total_items=100))
    add_run("mixed", whole_task(ITEMS, [first, *rest]))
    add_run("gaps", judged(90, failed={(n, 3): OUTAGE for n in range(5)}, min_coverage=50))
    document = board()
    assert ranks(document) == [[(None, "whole")]]
    assert [(each["reasons"], each["message"]) for each in document["unranked"]] == [
        (["low coverage"], "It has a coverage of 95% at iteration 3, under min_coverage=98."),
        (["mixed"], "Its verdicts come from flash and pro."),
        (["partial"], "It has 40 of the task's 100 rows."),
        (["trial"], "A trial's scores cannot rank systems."),
    ]
    assert ranks(board("--min_coverage", 95)) == [[(1, "gaps"), (2, "whole")]]


def test_systems_that_ran_the_same_subset_are_ranked_on_it():
    def subset(right, items):
        return judged(right, items, signed={"data": judged(0).signature.data}, total_items=100)

    add_run("a", subset(30, ITEMS[:40]))
    add_run("b", subset(10, ITEMS[:40]))
    for day in (1, 2):
        add_run("alone", subset(40, ITEMS[1:41]), day=day)
    document = board(*declare())
    assert ranks(document) == [[(1, "a"), (2, "b")]]
    assert apart(document) == others(document) == [("alone", "partial")] * 2
    assert document["tasks"][0]["title"].endswith("emotion, on a subset (40 of 100 rows)")
    assert [(x["label"], x["subset"]) for x in document["label_rankings"]] == [
        ("happy", True),
        ("sad", True),
    ]
    add_run("whole", judged(5))
    document = board(*declare())
    assert others(document)[0] == ("a", "partial")
    found = [(x["main"], x["subset"], len(x["systems"])) for x in document["rankings"]]
    assert found == [(True, False, 1), (False, True, 2)]


def test_outages_may_not_gather_at_the_ranked_iteration():
    outages = {(n, 3): OUTAGE for n in range(92, 100)}
    add_run("gaps", judged(80, iterations=range(4), failed=outages))
    document = board()
    assert (ranks(document), apart(document)) == ([], [("gaps", "low coverage")])
    assert "a coverage of 92% at iteration 3" in str(document)


def test_a_systems_newest_whole_run_is_ranked_and_not_its_best():
    unjudged = [Outcome(item.id, 3) for item in ITEMS]
    shard = whole_task(ITEMS[:50], unjudged[:50], judged=False, coverage=0, total_items=100)
    add_run("mine", judged(90, iterations=(1,)), day=1)
    add_run("mine", judged(50, iterations=(1, 3)), day=2, system_arguments={"devices": "0:1"})
    add_run("mine", judged(10, ITEMS[:10], total_items=100), day=3)
    add_run("mine", shard, day=4, system_arguments={"shard": "1/2"})
    add_run("mine", whole_task(ITEMS, unjudged, judged=False, coverage=0), day=5)
    document = board()
    (ranking,) = document["rankings"]
    assert [(s["system"], s["value"]) for s in ranking["systems"]] == [("mine", 50)]
    assert [each["reasons"] for each in document["unranked"]] == [
        ["no scores"],
        ["partial", "no scores"],
        ["partial"],
        ["superseded"],
    ]


def test_two_systems_with_one_name_are_both_ranked_and_their_arguments_stay_private():
    add_run("gen", judged(80), folder="ann", system_arguments={"path": "/home/ann/gen"})
    add_run("gen", judged(40), folder="bo", system_arguments={"path": "/home/bo/gen"})
    document = board()
    assert ranks(document) == [[(1, "gen (ann)"), (2, "gen (bo)")]]
    assert "/home" not in str(document)


def test_one_model_under_two_protocols_is_two_systems():
    add_run("mine", judged(70), folder="edited")
    add_run("mine", judged(40, signed={"protocol": "prompt_fixed"}), day=2, folder="fixed")
    assert ranks(board()) == [[(1, "mine (edited)"), (2, "mine (fixed)")]]


def test_one_systems_tasks_in_several_records_share_a_row():
    def style(protocol):
        return judged(30, name="step_audio_edit_style", signed={"protocol": protocol})

    add_run("tts", judged(40, signed={"protocol": "instructed"}))
    add_run("tts", transcribed(4, signed={"protocol": "none"}), day=2)
    for day, protocol in enumerate(["iterative", "prompt_fixed"], start=1):
        add_run("ed", judged(70, signed={"protocol": protocol}), day=day, folder=protocol)
        add_run("ed", style(protocol), day=5 - day, folder=protocol)
    for day, task in enumerate([judged(10), transcribed(9)], start=1):
        arguments = {"system": "files", "path": task.name, "name": "clips"}
        add_run("clips", task, day=day, system_arguments=arguments)
    editors = ["ed (iterative)", "ed (prompt_fixed)"]
    assert main_ranks(board()) == [[*editors, "tts", "clips"], editors, ["tts", "clips"]]
    overview = Path("site/leaderboard.md").read_text("utf-8").split("## ")[1]
    (row,) = [line for line in overview.splitlines() if line.startswith("| tts")]
    assert ("40.0" in row, "4.50" in row, row.count("protocol instructed")) == (True, True, 1)


def test_each_label_is_ranked_and_the_sheet_has_every_ranking():
    sad = [item for item in ITEMS if item.label == "sad"]
    signed = {"data": judged(0).signature.data, "row_filter": {"label": ("sad",)}}
    add_run("=a", judged(100, sorted(ITEMS, key=lambda item: item.label)))
    add_run("b", judged(60, sorted(ITEMS, key=lambda item: item.label)))
    add_run("only sad", judged(30, sad, signed=signed, total_items=100, filtered_items=50))
    document = board()
    found = {
        each["label"]: [(s["rank"], s["system"], s["value"]) for s in each["systems"]]
        for each in document["label_rankings"]
    }
    assert found == {
        "happy": [(1, "=a", 100), (1, "b", 100)],
        "sad": [(1, "=a", 100), (2, "only sad", 60), (3, "b", 20)],
    }
    assert main_ranks(document) == [["=a", "b"]]
    with Path("site/leaderboard.csv").open(encoding="utf-8") as file:
        rows = [(r["lang"], r["label"], r["system"], r["value"]) for r in csv.DictReader(file)]
    assert len(rows) == 2 + 2 * 2 + 5 + 4 * 2
    assert (rows[0], rows[10]) == (("", "", "'=a", "100.0"), ("", "sad", "b", "20.0"))
    assert rows[-1] == ("zh", "sad", "b", "20.0")
