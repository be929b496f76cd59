import shutil
from pathlib import Path

import pytest

from tests.support.benchmark import write_jsonl
from tests.support.boards import ITEMS, add_run, board, judged, ranks, reported
from tests.support.records import EMOTION, stepeval


def site(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def cells(document):
    return [(each["task"], each["system"], each["value"]) for each in document["reported"]]


def test_broken_and_foreign_files_are_listed_and_the_rest_is_ranked(tmp_path):
    record = add_run("mine", judged(50))
    Path("runs/record_cut.json").write_bytes(record.read_bytes()[:900])
    Path("runs/record_future.json").write_text('{"format": 99}')
    Path("runs/package.json").write_text('{"name": "site"}')
    Path("runs/results_cut.json").write_text('{"results": {')
    Path("runs/results_odd.json").write_text('{"results": [1]}')
    Path("runs/gone.json").symlink_to("nowhere")
    Path("runs/loop").symlink_to(".")
    for idle in ("notes.txt", "samples_task.jsonl", "._record_a.json"):
        Path("runs", idle).write_text("?")
    shutil.copy(record, "runs/copy.json")
    printed = stepeval("leaderboard", tmp_path / "runs", "-o", "site", "--json")
    assert (ranks(printed.json), printed.json["unranked"]) == ([[(None, "mine")]], [])
    why = {each["file"].removesuffix(".json"): each["message"] for each in printed.json["skipped"]}
    assert [*why] == "gone package record_cut record_future results_cut results_odd".split()
    assert "Upgrade stepeval" in why["record_future"]
    assert printed.stderr.count("warning") == 6
    assert str(tmp_path) not in printed.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty", "-o", "site"], "holds no run"),
        (["absent", "-o", "site"], "is not a folder"),
        (["runs", "-o", "site.html"], "Give a folder"),
        (["runs", "-o", "site", "--min_coverage", "101"], "min_coverage"),
    ],
)
def test_bad_input_writes_nothing(arguments, message):
    add_run("mine", judged(50))
    Path("empty").mkdir()
    assert message in stepeval("leaderboard", *arguments, "--json", status=2).json["error"]
    assert not list(Path().glob("site*"))


@pytest.mark.parametrize("output", ["runs/site", "runs"])
def test_the_same_runs_give_the_same_bytes_wherever_they_and_the_site_are(output, tmp_path):
    for name, right in {"a": 50, "b": 50, "c": 10}.items():
        add_run(name, judged(right))
    reported("a/results_1.json", "a", {"common_voice_en": {"bleu": 30}})
    shutil.copytree("runs", "elsewhere", copy_function=shutil.copyfile)
    stepeval("leaderboard", tmp_path / "elsewhere", "-o", "site")
    for _ in range(2):
        stepeval("leaderboard", "runs", "-o", output)
        assert site(output) == site("site")
    assert sorted(site("site")) == [
        "index.html",
        *(f"leaderboard.{x}" for x in ("csv", "json", "md")),
    ]


def test_judged_files_are_ranked_with_each_other():
    for name, right in {"old": 30, "new": 70}.items():
        rows = [
            {"id": i.id, "gen_text": i.text, "lang": i.lang, "speaker": i.speaker}
            | {"task": "emotion", "task_sub": i.label, "audio_path": f"iter_3/{i.id}.wav"}
            | {"gemini_res": i.label if n < right else "angry"}
            for n, i in enumerate(ITEMS)
        ]
        write_jsonl(Path(f"runs/{name}.jsonl"), rows)
    add_run("recorded", judged(90))
    document = board()
    assert ranks(document) == [[(1, "new"), (2, "old")], [(None, "recorded")]]
    assert "the judge is unknown" in document["rankings"][0]["notes"][0]
    assert document["rankings"][0]["systems"][0]["created"] is None


def test_other_tasks_are_matched_to_their_systems():
    record = add_run("beside", judged(50), day=2)
    for name in ("named", "housed"):
        add_run(name, judged(50))
    ours = {"signatures": {EMOTION: "…"}, "record": f"C:\\runs\\{record.name}"}
    both = {EMOTION: {"accuracy": 99}, "hellaswag": {"acc": 0.25}}
    reported("results_1.json", "gen_audio", both, stepeval=ours)
    reported("asr/results_2.json", "named", {"common_voice_en": {"bleu": 31}})
    reported("housed/results_3.json", "org/model", {"common_voice_en": {"bleu": 32}})
    reported("results_4.json", "org/stranger", {"common_voice_en": {"bleu": 33}})
    document = board()
    assert cells(document) == [
        ("common_voice_en", "housed", 32),
        ("common_voice_en", "named", 31),
        ("common_voice_en", "org/stranger", 33),
        ("hellaswag", "beside", 0.25),
    ]
    assert document["skipped"] == []
    assert "bleu ↑ (reported, not recomputed)" in Path("site/leaderboard.md").read_text("utf-8")


def test_a_reported_score_is_the_newest_whole_one_of_its_own_kind():
    reported("results_1.json", "m", {"asr": {"wer": 1}}, date=1)
    reported("results_2.json", "m", {"asr": {"wer": "2.0"}, "nan": {"acc": float("nan")}}, date=2)
    reported("results_3.json", "m", {"asr": {"wer": 3}, "dry": {"bypass": 999}}, rows=5, date=3)
    reported("results_4.json", "m", {"asr": {"wer": 4}}, rows=5, **{"n-shot": {"asr": 5}})
    exams = {name: {"acc": 0.5} for name in ("exams", "law", "art")}
    reported("named_by_output_path.json", "m", exams, group_subtasks={"exams": ["law", "art"]})
    assert cells(board()) == [("asr", "m", 2), ("asr", "m", 4), ("exams", "m", 0.5)]
    assert "4 (only 5 of 500 rows)" in Path("site/leaderboard.md").read_text("utf-8")


def test_our_own_scores_are_never_taken_from_a_results_file():
    add_run("mine", judged(50))
    ours = {"signatures": {EMOTION: "…"}, "record": "/runs/record_lost.json"}
    reported("results_1.json", "other", {EMOTION: {"accuracy": 99}}, stepeval=ours)
    reported("results_2.json", "mine", {EMOTION: {"accuracy": 99}})
    document = board()
    assert document["reported"] == []
    assert "record_lost.json is missing" in document["skipped"][0]["message"]
