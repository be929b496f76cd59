"""`stepeval rejudge`, on runs that the real engine made with stand-in judges."""

import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext import evaluate
from stepeval_ext.io.records import read_record, write_record
from tests.standins import openai
from tests.standins.gemini import SPENT_DAY
from tests.standins.judge import repeat_the_clip
from tests.standins.songeval import write_checkout
from tests.support.benchmark import REPOSITORY, benchmark_rows, read_jsonl, write_clips, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, PARALINGUISTIC
from tests.support.instructed import MUSIC, hears_what_the_clip_says, manifest
from tests.support.making import MARKER, logged
from tests.support.records import stepeval

MODEL = "gemini-2.5-pro"
PRO = "--judge_model", MODEL
MINE = "--include_path", "mine"
ROWS = [{"id": f"r{n}", "gen_text": f"Line {n}.", "task_sub": "calm"} for n in range(12)]


pytestmark = pytest.mark.usefixtures("quick_retries")


def rejudge(*arguments, status=0):
    return stepeval("rejudge", *arguments, status=status)


def only_record(folder):
    (path,) = Path(folder).rglob("record_*.json")
    return read_record(path)


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def hears_the_last_word(call):
    return json.dumps({"emotion": call.says.split()[-1]})


def moods(name, first, last, output="board", **settings):
    """Run a task of one's own. The first judge hears `first` in each clip, and the next `last`."""
    if not Path("mine").exists():
        shutil.copytree(REPOSITORY / "tests/stored/moods", "mine")
        write_jsonl(Path("mine/my_rows.jsonl"), ROWS)
    for row in ROWS:
        write_clip(Path(f"{name}/iter_1/{row['id']}.wav"), f"{first} {row['id']} {last}")
    system = f"system=files,path={name}"
    return evaluate(system, "mine/moods.yaml", output_path=output, **settings).path


def ranks(folder):
    (ranking,) = stepeval("leaderboard", folder, "-o", "site", "--json").json["rankings"]
    return [(each["system"], each["rank"]) for each in ranking["systems"]]


def test_a_leaderboard_moves_to_a_second_judge_with_one_command(gemini, monkeypatch):
    moods("a", "bored", "calm", "board/z-older")
    for path in Path("a").rglob("*.wav"):  # an older run of a, with clips of its own
        path.rename(path.with_suffix(".old"))
    older = next(Path("board").rglob("record_*"))
    older.write_text(older.read_text().replace(".wav", ".old"))
    moods("a", "calm", "excited")
    b = moods("b", "bored", "calm")
    results = {
        "results": {"moods": {"accuracy,none": 0}, "mmlu": {"acc,none": 0.5}},
        "stepeval": {"signatures": {"moods": "judge:gemini"}, "record": str(b)},
    }
    b.with_name("results_1.json").write_text(json.dumps(results))
    before = files_in("board")
    assert ranks("board") == [("a", 1), ("b", 2)]

    monkeypatch.setenv("OPENAI_API_KEY", openai.KEY)
    with openai.OpenAI(hears_the_last_word) as second:
        judge = "--judge", "openai", "--judge_base_url", f"{second.url}/v1"
        done = rejudge("board", "-o", "new", *MINE, *judge, "--json").json
        text = rejudge("board", "-o", "new", *MINE, *judge).stdout
    assert len(second.calls) == done["calls"] == 24  # b has the clips of a's older run
    assert (files_in("board"), files_in("new").keys()) == (before, before.keys())
    assert ranks("new") == [("b", 1), ("a", 2)]
    assert done["rankings"][0]["ranks"] == [
        {"system": "b", "before": 2, "after": 1},
        {"system": "a", "before": 1, "after": 2},
    ]
    moved = [(s["before"]["value"], s["after"]["value"], s["rows_changed"]) for s in done["scores"]]
    assert moved == [(100, 0, 12), (0, 100, 12), (0, 100, 12)]
    assert "2 of 2 ranks changed" in text
    assert "moods, from gemini:gemini-3.8-flash (20" in text
    copied = json.loads(Path("new/b/results_1.json").read_text())
    assert copied["results"] == {"mmlu": {"acc,none": 0.5}}
    refused = rejudge("board", "-o", "new", *MINE, *PRO, status=2)
    assert "another judge's verdicts" in refused.stderr


def test_the_new_record_is_that_of_a_real_run_and_the_cache_knows_it(rows, gemini):
    def run(output, **settings):
        system = f"system={MARKER},trouble=raise,trouble_at=generate {rows[0]['id']}"
        chosen = {"iters": [0, 1], "lang": rows[0]["lang"], "min_coverage": 90}
        return evaluate(system, [EMOTION, PARALINGUISTIC], 3, output, **chosen, **settings).path

    gemini.script = lambda call: repeat_the_clip(call) if "JSON" in call.prompt else "2"
    old = run("old")
    assert logged()
    gemini.script = lambda call: '{"emotion": "fear"}' if "JSON" in call.prompt else "3"
    rejudge("old", "-o", "new", *PRO)
    assert not logged()
    calls, new = len(gemini.calls), only_record("new")
    assert new.tasks == read_record(run("real", judge_model=MODEL)).tasks
    assert len(gemini.calls) == calls
    assert new.tasks[0].failure_rate > 0
    assert (new.created, new.spending.clips_made) == (read_record(old).created, 0)
    assert "stepeval rejudge RUN" in stepeval("compare", "old", "real", status=2).stderr
    stepeval("compare", "real", "new")

    # Only the new record is recent, and it alone keeps the clips.
    for log in Path("cache/runs-1").glob("*.json"):
        if log.stem != f"{new.rejudged:%Y-%m-%dT%H-%M-%S.%f}":
            log.write_text(json.dumps(json.loads(log.read_text()) | {"logged": 0}))
    stepeval("cache", "prune", "--older_than", "1", "--yes")
    stepeval("cache", "export", "new", "-o", "new.zip")
    stepeval("cache", "import", "new.zip", "--cache_dir", "other")
    shutil.rmtree("cache")
    assert "lacks" in rejudge("old", "-o", "again", *PRO, status=2).stderr
    assert not rejudge("old", "-o", "again", *PRO, "--cache_dir", "other", "--json").json["calls"]


def test_measured_values_and_tasks_without_a_judge_are_carried_over(small, gemini):
    gemini.script = hears_what_the_clip_says
    for n in range(3):
        write_clip(Path(f"clips/r{n}.wav"), f"genre=rock,n={n}", seconds=0.3 + n / 10)
    write_clips(Path("clips/emotion"), benchmark_rows("emotion", small), [0])
    settings = {"manifest": manifest(*[{"genre": "rock"}] * 3), "songeval": write_checkout()}
    system = "system=files,path=clips"
    whole = evaluate(system, MUSIC, output_path="old/whole", **settings).path
    evaluate(system, MUSIC, 2, "part", **settings)
    evaluate(f"{system}/emotion", EMOTION, output_path="old/unjudged", judge="skip")
    assert (
        "No task of these runs has a judge" in rejudge("old/unjudged", "-o", "x", status=2).stderr
    )

    gemini.script = lambda call: hears_what_the_clip_says(replace(call, says="genre=jazz"))
    assert f"with no judge: {EMOTION}" in rejudge("old", "-o", "new", *PRO).stdout
    assert only_record("new/unjudged").tasks == only_record("old/unjudged").tasks
    real = evaluate(system, MUSIC, judge_model=MODEL, **settings).path
    (old,), (new,) = read_record(whole).tasks, only_record("new/whole").tasks
    assert (new,) == read_record(real).tasks
    assert (old.scores["genre_accuracy"].value, new.scores["genre_accuracy"].value) == (100, 0)
    assert "genre_accuracy" in new.judged_metrics
    assert "songeval_clarity" not in new.judged_metrics
    assert new.scores["songeval_clarity"] == old.scores["songeval_clarity"]

    # A part of the rows is scored with the whole manifest.
    rejudge("part", "-o", "x", *PRO)
    manifest(*[{"genre": "pop"}] * 3)
    other = rejudge("part", "-o", "y", *PRO, "--metadata", '{"manifest": "items.jsonl"}', status=2)
    assert "the run had other rows" in other.stderr


def test_nothing_is_paid_for_until_every_run_is_checked(gemini):
    moods("a", "calm", "calm")
    record = moods("b", "bored", "calm")
    priced = rejudge(record, "-o", "new", *MINE, *PRO, "--budget_usd", 0, status=2).stderr
    enough_for_one = 1.5 * float(re.search(r"\$(\S+) for 12 calls", priced)[1])
    gemini.calls.clear()

    def refused(*arguments, output="new"):
        return rejudge("board", "-o", output, *PRO, *arguments, status=2).stderr

    assert "for 24 calls, exceeds budget_usd" in refused(*MINE, "--budget_usd", enough_for_one)
    assert "keeps its own lang" in refused(*MINE, "--metadata", "lang=en")
    assert "NAME=VALUE" in refused(*MINE, "--metadata", "lang")
    assert "--again needs the same judge" in refused(*MINE, "--again", "today")
    assert "nothing to do" in refused(*MINE, "--judge", "skip")
    assert "is inside" in refused(*MINE, output="board/new")
    assert "would write over" in rejudge(record, "-o", record.parent, *MINE, status=2).stderr
    write_clip(Path("b/iter_1/r3.wav"), "something else")
    assert "other audio in 1 of its 12 clips" in refused(*MINE)
    Path("b/iter_1/r3.wav").unlink()
    assert "lacks 1 of its 12 clips" in refused(*MINE)
    assert (gemini.calls, files_in("new")) == ([], {})

    done = rejudge("board", "-o", "new", *MINE, *PRO, "--skip_unusable", "--json").json
    assert (list(done["skipped"]), only_record("new").system) == ([str(record)], "a")


def test_a_stopped_command_goes_on_where_it_was(gemini):
    moods("a", "calm", "calm")
    moods("b", "bored", "calm")
    gemini.calls.clear()
    gemini.script = lambda call: SPENT_DAY if len(gemini.calls) > 17 else repeat_the_clip(call)
    arguments = "board", "-o", "new", *MINE, *PRO, "--json"
    first = rejudge(*arguments, status=1)
    assert "It stopped in run 2 of 2" in first.stderr
    assert (first.json["calls"], first.json["rankings"]) == (17, [])
    assert [score["after"]["value"] for score in first.json["scores"]] == [100, None]
    gemini.script = repeat_the_clip
    assert rejudge(*arguments).json["calls"] == 7
    assert (only_record("new/b").stopped, only_record("new/b").spending.answers) == (None, 7)


def test_a_judged_file_becomes_a_judged_file(small, gemini):
    rows = benchmark_rows("paralinguistic", small)[:4]
    write_clips(Path("data/clips"), rows[1:], [1])
    listed = [row | {"audio_path": f"clips/iter_1/{row['id']}.wav"} for row in rows]
    stepeval("judge", write_jsonl(Path("data/x.jsonl"), listed), "--allow_missing")
    gemini.script = lambda call: "2"
    (score,) = rejudge("data/x_gemini.jsonl", "-o", "new", *PRO, "--json").json["scores"]
    assert (score["before"]["value"], score["after"]["value"]) == (2.5, 1.75)
    stepeval("judge", "data/x.jsonl", "--allow_missing", "--output", "real.jsonl", *PRO)
    new, real = read_jsonl(Path("new/x_gemini.jsonl")), read_jsonl(Path("real.jsonl"))
    assert [Path(row.pop("audio_path")).is_file() for row in new] == [False, True, True, True]
    assert new == [{k: v for k, v in row.items() if k != "audio_path"} for row in real]
    rejudge("data/x_gemini.jsonl", "-o", "new", *PRO)
    assert len(gemini.calls) == 6


def test_a_failed_gate_gives_a_command_that_finds_a_judge_that_has_drifted(gemini):
    judge = {"judge_model": MODEL, "thinking_level": "low", "judge_options": {"temperature": 0.5}}
    moods("base", "calm", "bored", "recent", **judge)
    with closing(sqlite3.connect("cache/store.sqlite")) as db, db:
        db.execute("UPDATE answers SET created = created - 40 * 86400")
    baseline = moods("base", "calm", "bored", "the baseline", **judge)
    steady = rejudge(baseline, "-o", "steady", *MINE, "--again", "before", "--json").json
    assert (steady["calls"], steady["drifted"]) == (12, False)

    gemini.script = hears_the_last_word
    run = moods("same", "calm too", "bored", "run", **judge)
    assert not stepeval("gate", run, "--baseline", "recent", "--json", status=1).json["drift_check"]
    record = read_record(run)
    measured = replace(record, tasks=(replace(record.tasks[0], judged_metrics=()),))
    no_judge = write_record(measured, Path("measured")), "--baseline", baseline, "--json"
    assert not stepeval("gate", *no_judge, status=1).json["drift_check"]
    failed = stepeval("gate", run, "--baseline", baseline, "--markdown", "gate.md", status=1)
    assert "40 days before this run's" in failed.stdout
    assert "stepeval rejudge" in Path("gate.md").read_text()
    _, *command = shlex.split(failed.stdout.splitlines()[-1])
    gemini.calls.clear()
    for _ in range(2):
        assert "The judge has drifted" in stepeval(*command, *MINE, status=1).stdout
    assert len(gemini.calls) == 12
    stepeval("gate", run, "--baseline", command[-1])
    kept = moods("base", "calm", "bored", **judge)
    assert read_record(kept).tasks == read_record(baseline).tasks


def test_a_run_that_stopped_early_keeps_its_mark_and_loses_its_decision(gemini):
    baseline = moods("base", "calm", "calm")
    record = read_record(moods("worse", "bored", "bored", "whole", baseline=baseline))
    (task,) = record.tasks
    assert task.decisions
    marked = replace(task, signature=replace(task.signature, stopped_early=True))
    write_record(replace(record, tasks=(marked,)), Path("board/worse"))
    rejudge("board", "-o", "new", *MINE, *PRO)
    assert not only_record("new/worse").tasks[0].decisions
    assert [name for name, _ in ranks("new")] == ["base"]
    assert (
        "stopped early" in stepeval("gate", "new/worse", "--baseline", "new/base", status=2).stderr
    )
