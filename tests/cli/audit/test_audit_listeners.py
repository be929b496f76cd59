"""An audit against several listeners to a clip, from a manifest or a listening test."""

import shutil
from pathlib import Path

import pytest

from tests.support.audits import clips, write_csv
from tests.support.listening_runs import answer, best, make, run_with_clips
from tests.support.records import grid


def test_a_manifest_may_have_a_row_for_each_listener(listener, audit):
    first, second = clips(["natural", "sad"])
    rows, raters = [first] * 5 + [second] * 2, [*"abcde", *"ab"]
    # Two spellings of one label outvote `happy` only if they are counted together.
    labels = ["neutral", "natural", "Neutral", "happy", "happy", "sad", "sad"]
    write_csv(rows, rater=raters, label=labels)
    done = audit("--checks", "people")
    assert (done.clips, done.calls, done.people["accuracy"]["value"]) == (2, 2, 100)
    assert done.people["agreement"]["value"] == pytest.approx((60 + 100) / 2)
    assert done.people["confusion"]["happy"] == {"natural": 2}
    assert done.among_people["agreement"]["value"] == pytest.approx((40 + 100) / 2)
    assert "more than one row" not in done.err

    write_csv(rows, rater=[*"abcde", *"aa"], label=labels)
    assert "line 8: clips/1.wav is also on line 7" in audit(status=2).err
    write_csv(rows, rater=raters, label=[*labels[:-1], "suprised"])
    assert "line 8: 'suprised' is not a known label" in audit(status=2).err


def test_each_of_two_systems_has_its_own_shift(benchmark, gemini, audit):
    items = grid(texts=8, speakers=1)
    missed = dict.fromkeys((item.id for item in items), "angry")
    key, _ = make(run_with_clips("ours", items), run_with_clips("theirs", items, missed))

    def hears(trial):
        return best(trial) if trial.runs == (1,) else "fear"

    answer(key, ann=hears, bo=hears)
    done = audit("--checks", "people", file="test")
    shifts = {name: each["shift"]["value"] for name, each in done.people["by_system"].items()}
    assert (shifts, done.people["shifts"]) == ({"ours": 100, "theirs": -100}, {})
    assert done.people["shift_between_systems"]["value"] == -200
    assert {each["trust"] for each in done.conclusions} == {"no"}
    ending = audit("--checks", "people", file="test", as_json=False).out.partition("Conclusions")[2]
    assert "same accuracy as people for theirs, within 5 (shift -100.0 [" in ending
    assert "where the listeners' own alpha is 1.00" in ending


def test_a_listening_test_gives_its_screened_listeners(benchmark, gemini, audit):
    items = grid(texts=1, speakers=1)
    runs = [run_with_clips(name, items) for name in ("ours", "theirs")]
    key, _ = make(*runs, checks=True)
    answer(key, ann=best, bo=lambda trial: best(trial) if trial.lang == "en" else "angry")
    attention = next(check for check in key.checks if check.kind == "attention")
    late = ["listener,trial,answer", f"cy,{attention.id},wrong", f"cy,{key.trials[0].id},fear"]
    Path("late.csv").write_text("\n".join(late))
    Path("moved").mkdir()
    for folder in ("ours", "theirs", "test"):
        shutil.move(folder, "moved")

    done = audit("late.csv", "--checks", "people", file="moved/test")
    assert "left out 1 listener of moved/test: cy (failed 1 of 1 attention check)" in done.err
    shift = done.people["by_system"]["ours"]
    assert [shift[side]["value"] for side in ("reference", "judge", "shift")] == [75, 100, 25]
    text = audit("--checks", "people", file="moved/test", as_json=False).out
    assert "On the 8 clips with several listeners (16 answers)" in text
    assert "a listener agrees with this judge: 75.0%" in text
    assert "a listener agrees with another: 50.0%" in text

    make("moved/ours", "--kind", "mos", folder="rated")
    assert "Give one made with --kind label" in audit(file="rated", status=2).err
