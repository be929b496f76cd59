"""Gaps, failures and little evidence must show in every command's output and status."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.io.records import read_record
from stepeval_ext.stats.completeness import identical_clips, uneven_losses
from tests.standins.judge import repeat_the_clip
from tests.support import marker
from tests.support.benchmark import REPOSITORY, benchmark_rows, write_clips, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import (
    EMOTION,
    evaluate,
    evaluate_system,
    on_files,
    results_in,
    run,
    scores,
    task_record,
    the_error,
)
from tests.support.records import WER, grid, saved, stepeval, task_from, task_of
from tests.support.report_pages import CRASH, emotion_task

SPEAKER = f"{marker.__file__}:Marker"
ITEMS = grid(texts=100, speakers=1, labels=["sad"], langs=["en"])


def record_in(results):
    return results["stepeval"]["record"]


def judged_file(verdicts, **fields):
    """`verdicts` has a list for each iteration. Each row's target is sad."""
    rows = [
        {"speaker": "ann", "task": "emotion", "task_sub": "sad", "gen_text": f"text {n}"}
        | {"audio_path": f"iter_{iteration}/{n}.wav", "judge": "gemini:flash"}
        | ({"gemini_res": verdict} if verdict else {"error": "no clip", **fields})
        for iteration, column in enumerate(verdicts)
        for n, verdict in enumerate(column)
    ]
    return write_jsonl(Path("judged.jsonl"), rows)


def test_a_gap_in_the_last_iteration_fails_every_command(benchmark, gemini, quick_retries):
    """A true 60 loses 8% of its last iteration, all wrong clips. Over all four that is only 2%."""
    first = [row for row in benchmark_rows("emotion", benchmark) if row["position"] < 4]
    write_clips(Path("clips"), first, range(4))
    order = [item.id for item in task_record(evaluate(EMOTION, limit=25, predict_only=True)).items]
    by_id = {row["id"]: row for row in first}
    for n, name in enumerate(order):
        word = by_id[name]["task_sub"] if n < 15 else "neutral" if n < 23 else "lost"
        write_clip(Path(f"clips/iter_3/{name}.wav"), f"{word} {name}")
    gemini.script = lambda call: "?" if call.says.startswith("lost") else repeat_the_clip(call)

    done = run("lm_eval", *on_files(EMOTION), "--limit", 25, "--output_path", "new", status=1)
    gap = "a coverage of 92% at iteration 3, under min_coverage=98"
    assert gap in the_error(done)
    assert "accuracy" not in done.stdout
    assert read_record(next(Path("new").rglob("record_*"))).tasks[0].coverage == 98

    gemini.script = repeat_the_clip
    old = record_in(evaluate(EMOTION, limit=25))
    assert gap in the_error(stepeval("compare", old, "new", status=1))
    stepeval("compare", old, "new", "--min_coverage", 90)
    assert gap in " ".join(stepeval("report", "new", "-o", "r.html", "--json").json["warnings"])
    (listed,) = stepeval("leaderboard", "new", "-o", "site", "--json").json["unranked"]
    assert gap in listed["message"]
    checks = stepeval("gate", "new", "--baseline", old, "--json", status=1).json["checks"]
    assert [(c["check"], c["value"]) for c in checks if c["status"] == "failed"] == [
        ("coverage", 92)
    ]


@pytest.mark.parametrize(("floor", "status"), [(65, 1), (60, 0)])
def test_the_floor_counts_left_out_rows_at_their_worst(floor, status):
    gappy = task_of(ITEMS, [100] * 60 + [0] * 28 + [None] * 12)
    runs = saved("new", gappy), "--baseline", saved("old", gappy)
    done = stepeval("gate", *runs, "--floor", floor, "--min_coverage", 80, "--json", status=status)
    (check,) = [each for each in done.json["checks"] if each["check"] == "floor"]
    assert check["value"] == 60
    assert "68.1818 at iteration 3, or 60 with its 12 left-out rows" in check["message"]


def test_a_ceiling_counts_a_left_out_row_as_a_failure_and_skips_rows_without_the_metric():
    task = task_of(ITEMS, [0] * 99 + [None], metric=WER)
    silent = [Outcome(item.id, 3) for item in ITEMS[:50]]
    task = replace(task, outcomes=(*silent, *task.outcomes[50:]))
    runs = saved("new", task), "--baseline", saved("old", task)
    checks = stepeval("gate", *runs, "--floor", 1, "--json", status=1).json["checks"]
    assert [each["value"] for each in checks if each["check"] == "floor"] == [2]


def test_score_holds_each_iteration_to_min_coverage():
    file = judged_file([["sad"] * 25] * 3 + [["sad"] * 23 + [None] * 2])
    assert "92% at iteration 3" in the_error(stepeval("score", file, status=1))
    assert stepeval("score", file, "--iters", "0,1,2", "--json").json["coverage"] == 100


def test_ten_right_of_ten_is_not_certain_in_any_output(benchmark, gemini):
    rows = [row for row in benchmark_rows("emotion", benchmark) if row["position"] == 0]
    write_clips(Path("clips"), rows, [1])
    done = run("lm_eval", *on_files(EMOTION), "--limit", 10, "--output_path", "mine")
    results = results_in("mine")
    low, high = results["stepeval"]["intervals"][EMOTION]["accuracy"]
    assert (55 < low < 70, high) == (True, 100)
    assert task_record(results).scores["accuracy"].low == low
    assert f"at iteration 1: 100.0, 95% interval {low:.1f} to 100.0" in done.stdout
    assert "± 0.0" not in done.stdout.partition("± standard error")[2]

    assert f"100.0 ({low:.1f} to 100.0)" in stepeval("compare", "mine", "mine").stdout
    stepeval("report", "mine", "-o", "r.html", "--audio-mb", 0)
    page = Path("r.html").read_text(encoding="utf-8")
    assert f"{low:.1f} to 100.0" in page
    assert "100.0 to 100.0" not in page
    printed = stepeval("score", judged_file([["sad"] * 10]), "--json").json
    assert (printed["accuracy_low"], printed["accuracy_high"]) == pytest.approx((69.15, 100), 1e-4)


def test_failures_and_a_partial_run_show_in_every_output(benchmark, gemini):
    """The system raises on its Chinese rows, which are half of the sixteen."""
    Path("mine.py").write_text(
        "from tests.support.marker import saying\n"
        "class English:\n"
        "    def generate(self, request):\n"
        "        if request.lang == 'zh':\n"
        "            raise ValueError('English only')\n"
        "        return saying(f'happy {request.id}')\n"
    )
    for name in "ab":
        system = f"system=mine.py:English,name={name}"
        arguments = "--tasks", EMOTION, "--model_args", system, "--limit", 16
        arguments += "--metadata", "protocol=iterative"
        done = run("lm_eval", *arguments, "--output_path", f"runs/{name}")
    assert "|failure_rate" in done.stdout
    assert "16 of 2,000 rows, coverage 100%, failure_rate 50%" in done.stdout
    assert "The language 'zh' has a failed or left-out clip in 8 of 8 rows" in done.stderr
    assert "run it with the setting lang=en\n" in done.stderr
    results = results_in("runs/b")
    assert scores(results, EMOTION)["failure_rate"] == 50
    assert results["higher_is_better"][EMOTION]["failure_rate"] is False
    assert '"failure_rate":50.0' in Path(record_in(results)).read_text(encoding="utf-8")

    compared = stepeval("compare", "runs/a", "runs/b")
    assert "b: 16 of 2,000 rows, coverage 100%, failure_rate 50%" in compared.stdout
    for told in ("failed on 8 of 16 clips", "16 of the task's 2,000 rows", "same clips in 8 of 8"):
        assert told in compared.stderr
        assert told in stepeval("compare", "runs/a", "runs/b", "--format", "latex").stdout
        assert told in stepeval("gate", "runs/b", "--baseline", "runs/a").stderr
    table = csv.DictReader(
        stepeval("compare", "runs/a", "runs/b", "--format", "csv").stdout.split("\n")
    )
    assert [row["value"] for row in table if row["metric"] == "failure_rate"] == ["50.0"] * 2

    entries = [
        *stepeval("compare", "runs/a", "runs/b", "--json").json["runs"],
        *stepeval("gate", "runs/b", "--baseline", "runs/a", "--json").json["runs"],
        *stepeval("report", "runs/a", "-o", "r.html", "--json").json["results"],
    ]
    assert {(e["rows"], e["total_rows"], e["failure_rate"]) for e in entries} == {(16, 2000, 50)}
    assert "failure_rate 50%" in Path("r.html").read_text(encoding="utf-8")
    (ranking,) = stepeval("leaderboard", "runs", "-o", "site", "--json").json["rankings"]
    assert [each["failure_rate"] for each in ranking["systems"]] == [50, 50]
    for ceiling, status in ((50, 0), (49, 1)):
        floor = "--floor", f"failure_rate={ceiling}"
        stepeval("gate", "runs/b", "--baseline", "runs/a", *floor, status=status)


def test_a_ranking_and_a_judged_file_show_the_failure_rate(emotion_rows, gemini):
    Path(f"clips/iter_1/{emotion_rows[0]['id']}.wav").write_text("not audio")
    Path("runs").mkdir()
    shutil.copy(record_in(evaluate(EMOTION)), "runs")
    done = stepeval("leaderboard", "runs", "-o", "site", "--json")
    assert done.json["rankings"][0]["systems"][0]["failure_rate"] == 12.5
    assert "12.5%" in Path("site/index.html").read_text(encoding="utf-8")
    file = judged_file([["sad", "sad", "sad", None]], fault="system")
    assert stepeval("score", file, "--json").json["failure_rate"] == 25
    assert "failure_rate: 25%" in stepeval("score", file).stdout


def test_a_record_from_before_failure_rate_has_one():
    text = (REPOSITORY / "tests/stored/record_v1.json").read_text(encoding="utf-8")
    assert "failure_rate" not in text
    task = read_record(REPOSITORY / "tests/stored/record_v1.json").tasks[0]
    failed = replace(task.outcomes[0], failure=CRASH)
    changed = replace(task, outcomes=(failed, *task.outcomes[1:]))
    assert (task.failure_rate, changed.failure_rate) == (0, 100 / len(task.outcomes))


def test_a_run_in_which_no_row_succeeded_has_no_score_in_any_command(emotion_rows, gemini):
    old = record_in(evaluate(EMOTION))
    for file in Path("clips/iter_1").iterdir():
        file.write_text("not audio")
    done = run("lm_eval", *on_files(EMOTION), "--output_path", "new", status=1)
    assert "No row succeeded at iteration 1" in the_error(done)
    assert "accuracy" not in done.stdout
    assert read_record(next(Path("new").rglob("record_*"))).tasks[0].scores == {}

    assert "No row succeeded" in the_error(stepeval("compare", old, "new", status=2))
    for runs in (("new", "--baseline", old), (old, "--baseline", "new")):
        assert "No row succeeded" in stepeval("gate", *runs, status=1).stdout
    (listed,) = stepeval("leaderboard", "new", "-o", "site", "--json").json["unranked"]
    assert (listed["reasons"], listed["value"]) == (["no scores"], None)
    stepeval("report", "new", "-o", "r.html", "--audio-mb", 0)
    assert '<p class="score">No score</p>' in Path("r.html").read_text(encoding="utf-8")
    file = judged_file([[None, None]], fault="system")
    assert stepeval("score", file, "--json", status=1).json == {
        "coverage": 100,
        "failure_rate": 100,
    }


def test_no_verdict_at_all_is_no_score_even_with_no_min_coverage(
    emotion_rows, gemini, quick_retries
):
    gemini.script = lambda call: "?"
    with pytest.raises(IncompleteError, match="No row succeeded"):
        evaluate(EMOTION, limit=2, settings={"min_coverage": 0})


@pytest.mark.parametrize(
    ("lost", "named"),
    [
        (lambda n, item: item.label == "sad" and n % 5 == 0, ["label 'sad'"]),
        (lambda n, item: n % 5 == 0, []),
        (lambda n, item: n in (1, 5), []),
    ],
)
def test_only_losses_that_are_clearly_uneven_are_named(lost, named):
    items = grid(texts=50, speakers=1)
    outage = Failure("service", "blocked")
    outcomes = [
        Outcome(i.id, 0, failure=outage if lost(n, i) else None) for n, i in enumerate(items)
    ]
    assert [text[4:].partition(" has")[0] for text in uneven_losses(items, outcomes)] == named
    assert not any("lang=" in text for text in uneven_losses(items, outcomes))  # the judge's fault


def test_one_clip_for_different_rows_is_pointed_out(emotion_rows, gemini, capsys):
    evaluate(EMOTION)
    assert "the same clip" not in capsys.readouterr().err
    for file in Path("clips/iter_1").iterdir():
        write_clip(file, "sad")
    record = record_in(evaluate(EMOTION))
    assert "8 of 8 rows have the same clip" in capsys.readouterr().err
    assert "8 of 8 rows have the same clip" in stepeval("compare", record, record).stderr


def test_rows_with_one_text_and_voice_may_share_a_clip():
    task = emotion_task()
    happy, sad = (
        next(o for o in task.outcomes if o.item_id == f"{x}-ann-0") for x in ("happy", "sad")
    )
    assert identical_clips(task_from(task.items, [happy, replace(sad, clip=happy.clip)])) is None


def test_runs_with_different_clips_are_not_said_to_have_the_same():
    runs = [saved(name, emotion_task(name, min_coverage=80)) for name in ("old", "new")]
    assert "same clips" not in stepeval("compare", *runs).stderr


def test_a_report_finds_its_clips_after_the_project_has_moved(monkeypatch):
    Path("project").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("project")
        saved("mine", emotion_task(), folder="runs/mine")
    Path("project").rename("renamed")
    write_clip(Path("renamed/clips/iter_0/sad-bo-0.wav"), "another clip")
    clips = stepeval("report", "renamed/runs", "-o", "r.html", "--json").json["clips"]
    assert (clips["playable"], clips["absent"]) == (14, 1)
    # The two prompt voices too.
    assert Path("r.html").read_text(encoding="utf-8").count('id="clip-') == 16


def test_a_report_finds_its_clips_after_the_cache_has_moved(rows, gemini, monkeypatch):
    results = evaluate_system(EMOTION, SPEAKER, {"iters": [0]}, limit=2)
    record = shutil.copy(record_in(results), ".")
    Path("disk").mkdir()
    moved = Path("cache").rename("disk/elsewhere")

    def playable(*flags):
        return stepeval("report", record, "-o", "r.html", "--json", *flags).json["clips"][
            "playable"
        ]

    assert (playable(), playable("--cache_dir", moved)) == (0, 2)
    monkeypatch.setenv("STEPEVAL_CACHE_DIR", str(moved))
    assert playable("--link-audio") == 2
