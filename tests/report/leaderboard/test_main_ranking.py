import json
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.settings import Settings
from stepeval_ext.harness.definition import TaskDefinition
from stepeval_ext.harness.task_files import TaskIndex
from stepeval_ext.report.results import Caveat, TaskResult
from stepeval_ext.report.task_info import read_task_info
from tests.support.boards import (
    ITEMS,
    add_run,
    board,
    declare,
    judged,
    main_ranks,
    others,
    transcribed,
)
from tests.support.records import ACCURACY, EMOTION, WER, saved, stepeval, whole_task

OTHER_JUDGE = {"judge": "openai:other"}
REWORDED = [replace(item, text=f"{item.text}!") for item in ITEMS]


def test_every_shipped_task_is_described():
    described = {name for name, info in read_task_info().items() if info.description}
    assert described == set(TaskIndex().files)


@pytest.mark.parametrize("subset", ["emotion", "style", "paralinguistic"])
def test_the_declared_data_is_the_real_benchmarks(real_benchmark, subset):
    name = f"step_audio_edit_{subset}"
    task = TaskDefinition.from_file(TaskIndex().files[name])
    rows = task.load_items(task.context(Settings(data_dir=real_benchmark)))
    info = read_task_info()[name]
    assert (info.data, info.rows) == (rows.content_digest, len(rows.items))


@pytest.mark.parametrize(
    "items", [ITEMS[:20], REWORDED, [*ITEMS, replace(ITEMS[0], id="x", text="x")]]
)
def test_one_run_on_the_own_data_outranks_any_on_other_data_whatever_their_judge(items):
    add_run("real", judged(10, signed=OTHER_JUDGE))
    for name in "ab":
        add_run(name, judged(20, items), day=2)
    arguments = "runs", "-o", "site", "--json", "--judge", "gemini", *declare()
    printed = stepeval("leaderboard", *arguments)
    assert main_ranks(printed.json) == [["real"]]
    assert others(printed.json) == [(name, "other data", "other judge") for name in "ab"]
    assert "no run with the chosen judge can be ranked on the main ranking's data" in printed.stderr


def test_one_language_of_the_own_data_outranks_a_whole_copy():
    english = [item for item in ITEMS if item.lang == "en"]
    signed = {"data": judged(0).signature.data, "row_filter": {"lang": ("en",)}}
    add_run("real", judged(10, english, signed=signed, total_items=100, filtered_items=50))
    add_run("copy", judged(20, ITEMS[:20]))
    document = board(*declare())
    assert (main_ranks(document), others(document)) == ([["real"]], [("copy", "other data")])


def test_a_cut_down_copy_comes_last_in_a_task_that_declares_nothing():
    add_run("whole", transcribed(9))
    for name in "ab":
        add_run(name, transcribed(1, items=ITEMS[:20]), day=2)
    document = board()
    assert main_ranks(document) == [["whole"]]
    assert document["tasks"][0]["title"] == "Words"
    assert "20 rows, where the ranking has 100" in document["other_runs"][0]["message"]


def test_the_judge_is_the_newest_runs_among_equals_unless_it_is_chosen():
    add_run("usual", judged(10), day=2)
    add_run("older", judged(90, signed=OTHER_JUDGE))
    printed = stepeval("leaderboard", "runs", "-o", "site", "--json")
    assert main_ranks(printed.json) == [["usual"]]
    assert "Other runs have openai:other. Choose one with --judge." in printed.stderr
    for name in "ab":
        add_run(name, judged(90, signed={"judge": "openai:other:temperature=0"}))
    for judge, first in {"openai:other": ["older"], "other": ["a", "b"]}.items():
        assert main_ranks(board("--judge", judge)) == [first]
    error = stepeval("leaderboard", "runs", "-o", "no", "--judge", "oth", status=2).stderr
    assert "The runs have gemini:gemini-3.8-flash, openai:other and" in error
    assert not Path("no").exists()


def test_a_systems_final_score_is_from_its_run_that_goes_furthest():
    add_run("editor", judged(70, iterations=(0, 3)))
    add_run("editor", judged(6, iterations=(0,)), day=2)
    add_run("tts", judged(40, iterations=(0,)))
    document = board()
    assert [each["value"] for each in document["rankings"][0]["systems"]] == [70, 40]
    assert main_ranks(document) == [["editor", "tts"]]
    assert others(document) == [("editor", "other iteration")]


def test_a_run_that_fits_two_groups_is_in_the_main_one():
    outcomes = [replace(o, values={**o.values, "wer": 4}) for o in judged(50).outcomes]
    for name, asr, day in [
        ("a", "large", 1),
        ("b", "large", 1),
        ("c", "large", 1),
        ("d", "tiny", 3),
    ]:
        signed = {"metric_options": {"asr": asr}}
        add_run(name, whole_task(ITEMS, outcomes, metrics=(ACCURACY, WER), signed=signed), day=day)
    add_run("plain", judged(50), day=2)
    document = board()
    assert main_ranks(document) == [["a", "b", "c", "plain"]]
    (other,) = document["other_runs"]
    assert other["message"] == "Its scoring differs in asr (tiny, where the ranking has large)."


def test_any_caveat_keeps_a_run_out_and_is_shown(monkeypatch):
    monkeypatch.setattr(TaskResult, "caveats", lambda self: iter([Caveat("new", "It is odd.")]))
    add_run("odd", judged(50))
    document = board()
    assert (main_ranks(document), others(document)) == ([], [("odd", "new")])
    assert "It is odd." in Path("site/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({EMOTION: {"titel": "x"}}, f"{EMOTION}.titel"),
        ({EMOTION: {"data": "mine.jsonl"}}, f"{EMOTION}.data"),
        ({"title": "x"}, "title: Input should be"),
    ],
)
def test_a_mistake_in_task_info_is_named(content, message):
    add_run("mine", judged(50))
    Path("info.json").write_text(json.dumps(content))
    printed = stepeval("leaderboard", "runs", "-o", "site", "--task_info", "info.json", status=2)
    assert f"info.json: {message}" in printed.stderr


@pytest.mark.parametrize(
    ("arguments", "copied"),
    [
        (["runs/mine", "--public"], True),
        (["runs/mine"], False),
        (["runs/mine", "--public", "--link-audio"], False),
        (["runs/mine", "withdrawn", "--public"], False),
        (["withdrawn", "--public"], False),
    ],
)
def test_only_a_public_report_of_the_run_itself_is_copied(arguments, copied):
    add_run("mine", judged(8, ITEMS[:8]), system_arguments={"path": "/home/ann"})
    saved("withdrawn", judged(2, ITEMS[:8]))
    stepeval("report", *arguments, "-o", "runs/mine/report.html")
    (system,) = board("--reports")["rankings"][0]["systems"]
    published = Path("site", system["report"]).read_text("utf-8")
    assert ("/home/ann" in published, "withdrawn" in published) == (False, False)
    notice = stepeval("leaderboard", "runs", "-o", "site", "--reports").stderr
    assert f"copied {int(copied)} public" in notice


def test_reports_are_published_on_request_and_each_is_of_its_own_run():
    for day in (1, 2):
        add_run("twice", judged(day, ITEMS[:8]), day=day)
    stepeval("report", "runs/twice", "--public", "--name", "Copied", "-o", "runs/report.html")
    assert "add --reports" in stepeval("leaderboard", "runs", "-o", "site").stderr
    assert not Path("site/reports").exists()

    document = board("--reports")
    listed = [*document["rankings"][0]["systems"], *document["other_runs"]]
    newer, older = (Path("site", each["report"]).read_text("utf-8") for each in listed)
    assert ("Copied" in newer, "Copied" in older, "2026-03-01" in older) == (True, False, True)

    Path("site/reports/notes.html").touch()
    board()
    assert [path.name for path in Path("site/reports").iterdir()] == ["notes.html"]
