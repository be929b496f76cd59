"""`stepeval listen make`: which rows are drawn, and what becomes of an earlier test."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext import evaluate
from stepeval_ext.listening.key import read_key
from stepeval_ext.listening.site.manifest import read_manifest
from stepeval_ext.stats.aggregate import coverage
from tests.support.clips import write_clip
from tests.support.listening_runs import (
    DOWN,
    EMOTIONS,
    FAILED,
    answer,
    best,
    make,
    run_with_clips,
    task_with_clips,
    worst,
)
from tests.support.making import MARKER
from tests.support.records import EMOTION, grid, saved, stepeval
from tests.support.releases import STORED

ITEMS = grid(texts=4, speakers=1)


def refusal(*arguments):
    return stepeval("listen", "make", *arguments, "-o", "test", status=2).stderr


def test_the_seed_decides_the_rows_and_both_runs_are_heard_on_them():
    runs = [run_with_clips(system, ITEMS) for system in ("ours", "theirs")]
    Path("consent.txt").write_text("I agree <b>freely</b>.\n")
    key, printed = make(*runs, "--clips", 16, "--consent", "consent.txt", checks=True)
    drawn = key.tasks[0].drawn
    assert Counter((t.item_id, t.runs) for t in key.trials) == {
        (row, (run,)): 1 for row in drawn for run in (0, 1)
    }
    assert set(Counter((i.lang, i.label) for i in ITEMS if i.id in drawn).values()) == {2}
    assert {check.kind for check in key.checks} == {"headphones", "attention"}
    assert read_manifest(Path("test/site")).consent == "I agree <b>freely</b>."
    # 8 trials in each language, each heard 3 times.
    assert printed.json["listeners_by_language"] == {"en": 3, "zh": 3}
    assert (printed.json["trials"], printed.json["trials_per_listener"]) == (16, 8)

    same, _ = make(*runs, "--clips", 16, folder="same")
    other, _ = make(*runs, "--clips", 16, "--seed", 1, folder="other")
    assert same.tasks[0].drawn == drawn != other.tasks[0].drawn
    assert not {trial.id for trial in key.trials} & {trial.id for trial in same.trials}
    assert not same.checks


def test_trials_are_shared_among_the_tasks_and_a_small_task_gives_up_its_share():
    styles = grid(texts=1, speakers=1, labels=("child", "whisper"))
    style = task_with_clips("ours", styles, name="step_audio_edit_style")
    run = saved("ours", task_with_clips("ours", ITEMS), style)
    key, _ = make(run, "--clips", 13)
    assert [len(task.drawn) for task in key.tasks] == [9, 4]
    text = stepeval("listen", "make", run, "-o", "b", "--tasks", "step_audio_edit_style").stdout
    assert "For 3 answers to each of 4 trials, it needs 6 listeners" in text


def test_a_preference_has_random_sides_and_counts_for_the_second_run():
    items = grid(texts=8, speakers=1)
    key, _ = make(*(run_with_clips(system, items) for system in "xy"), "--kind", "ab")
    assert {(t.runs, t.values["a"], t.values["b"], t.values["same"]) for t in key.trials} == {
        ((0, 1), 0, 100, 50),
        ((1, 0), 100, 0, 50),
    }
    assert (len(key.trials), key.tasks[0].judge_metric) == (32, None)


def test_a_failed_clip_stays_in_the_score_and_a_row_that_a_run_lacks_does_not():
    failed, down, absent = (item.id for item in ITEMS[:3])
    ours = run_with_clips("ours", ITEMS, {failed: FAILED, down: DOWN})
    # The same rows under other ids, as in a judged JSONL.
    renamed = [replace(item, id=f"x{item.id}") for item in ITEMS if item.id != absent]
    theirs = run_with_clips("theirs", renamed, iteration=None)
    refused = stepeval("listen", "make", ours, theirs, "-o", "test", status=1)
    assert "the clips of 1 of 15 rows were never made" in refused.stderr
    runs = ours, theirs, "--min_coverage", 90
    key, printed = make(*runs, "--kind", "mos", "--aspect", "naturalness")
    (task,) = key.tasks
    ids = [item.id for item in ITEMS if item.id not in (down, absent)]
    assert [[outcome.item_id for outcome in run.outcomes] for run in task.runs] == [ids, ids]
    assert all(o.clip.path.stem == f"x{o.item_id}" for o in task.runs[1].outcomes)
    assert [trial.runs for trial in key.trials if trial.item_id == failed] == [(1,)]
    assert (task.metric.name, key.trials[0].values["4"]) == ("nmos", 4)
    answer(key, ann=best)
    for said in (printed.stderr, stepeval("listen", "score", "test").stderr):
        assert "stands for the 15 that both have" in said
        assert "leaves out 1 row whose clip was never made" in said
    assert failed not in {t.item_id for t in make(*runs, "--kind", "ab", folder="ab")[0].trials}


def test_a_judges_score_is_not_given_under_the_runs_min_coverage():
    task = task_with_clips("ours", ITEMS, total_items=99)
    unjudged = replace(task.outcomes[0], failure=DOWN, verdicts={}, values={})
    outcomes = (unjudged, *task.outcomes[1:])
    run = saved("ours", replace(task, outcomes=outcomes, coverage=coverage(outcomes)))
    for folder, flags, judge in (("a", [], None), ("b", ["--min_coverage", 90], 100)):
        answer(make(run, *flags, folder=folder)[0], folder, ann=worst)
        found = stepeval("listen", "score", folder, "--json").json
        (entry,), warnings = found["scores"], " ".join(found["warnings"])
        assert (entry["judge"] and entry["judge"]["value"]) == judge
        assert entry["corrected"]["value"] == 0
        assert ("the judge's score is not given" in warnings) == (judge is None)
        assert "It has 16 of the task's 99 rows" in warnings


def test_moved_clips_are_found_and_a_lost_one_is_not_replaced_by_another():
    run_with_clips("ours", ITEMS)
    shutil.move("ours", "moved")
    key, _ = make("moved", "--clips", 4, folder="first")
    drawn = Path("moved/clips", f"{key.trials[0].item_id}.wav")
    write_clip(drawn, "another take")
    assert "1 of the drawn clips are missing or have changed" in refusal("moved", "--clips", 4)
    assert not Path("test/key.json").exists()


def test_answers_to_an_earlier_test_are_never_lost():
    run = run_with_clips("ours", ITEMS[:4])
    first, _ = make(run)
    second, printed = make(run)
    (kept,) = Path("test/replaced").iterdir()
    assert read_key(kept) == first != second
    assert str(kept) in printed.stderr

    Path("test/sent back.csv").write_text("listener,trial,answer\n")
    assert "sent back.csv, which may hold answers" in refusal(run)
    answer(second, ann=best)
    assert "has answers.jsonl" in refusal(run)
    assert read_key(Path("test")) == second


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kind", "ab"], "takes two runs, and got 1"),
        (["ours"], "is given twice"),
        (["theirs"], "the runs share no row"),
        (["--clips", 1], "need 2 or more"),
        (["--listeners-per-trial", 0], "Give 1 or more"),
        (["--iter", 1], "has no iteration 1 of step_audio_edit_emotion, only 3"),
        (["--tasks", "step_audio_edit_emotoin"], "Did you mean 'step_audio_edit_emotion'?"),
        (["--metric", "wer"], "Give --metric one of accuracy"),
        (["--metadata", "iters=1"], "Each run keeps its own iters"),
        (["--aspect", "quality"], "Add --kind mos"),
        (["--kind", "mos", "--aspect", "qualty"], "Did you mean 'quality'?"),
        (["--kind", "mos", "--aspect", "preservation"], "an original recording and an instruction"),
        (["--consent", "ours/clips/happy-en0-0.wav"], "happy-en0-0.wav"),
    ],
)
def test_a_mistake_gets_its_remedy(arguments, message):
    run_with_clips("ours", ITEMS[:2])
    run_with_clips("theirs", ITEMS[2:4])
    assert message in refusal("ours", *arguments)
    assert not Path("test").exists()


def test_a_run_needs_no_settings_again_in_another_folder(small, gemini, monkeypatch):
    monkeypatch.delenv("STEPEVAL_DATA_DIR")
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    shutil.copytree(small, "data", symlinks=True)
    shutil.copytree(STORED / "moods", "moods")
    # A run of a few rows cannot be built from its record alone.
    evaluate(MARKER, [EMOTION, "moods/moods.yaml"], 2, "out", data_dir="data", iters=[0])
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert {(trial.task, *trial.values) for trial in make("../out")[0].trials} == {
        (EMOTION, *EMOTIONS),
        ("moods", "calm", "bored", "excited", "natural"),
    }

    Path("../data").rename("moved")
    shutil.rmtree("../moods")
    assert "data_dir" in refusal("../out", "--tasks", EMOTION)
    assert make("../out", "--tasks", EMOTION, "--data_dir", "moved")[0].trials
    assert len(make("../out", "--kind", "mos")[0].tasks) == 2


def test_each_run_is_heard_at_its_own_last_iteration(rows, gemini):
    for name, iterations in (("speaker", [0]), ("editor", [0, 1])):
        evaluate(MARKER, "step_audio_edit_emotion", output_path=name, name=name, iters=iterations)
    (task,) = make("speaker", "editor")[0].tasks
    assert [{each.iteration for each in run.outcomes} for run in task.runs] == [{0}, {1}]
