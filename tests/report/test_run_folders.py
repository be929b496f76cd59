"""A folder as a RUN: which of its records are read, and which of them a gate trusts."""

from argparse import Namespace
from datetime import datetime, timezone
from pathlib import Path

import pytest

import stepeval_ext
from stepeval_ext.core.errors import InputError
from stepeval_ext.harness.selection import select
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.boards import judged
from tests.support.commands import EMOTION, STYLE, on_files, run
from tests.support.making import MARKER
from tests.support.records import saved, stepeval


def add(day, *tasks, system="mine", **changes):
    created = datetime(2026, 3, day, tzinfo=timezone.utc)
    scored = (judged(50 + day, name=name) for name in tasks)
    return saved(system, *scored, folder=f"out/{system}", created=created, **changes)


def scores():
    return {
        name: each["accuracy"].value for name, each in stepeval_ext.load_run("out").scores.items()
    }


def gate(*flags, status=0):
    saved("old", *(judged(50, name=name) for name in "ab"))
    return stepeval("gate", "out", "--baseline", "old", *flags, status=status)


def test_a_folder_gives_the_newest_record_of_each_task():
    for day, task in enumerate("abca", start=1):
        add(day, task)
    assert scores() == {"b": 52, "c": 53, "a": 54}
    (row,) = stepeval("table", "out", "--langs", "all", "--json").json["systems"]
    assert [cell["value"] for cell in row["cells"]] == [52, 53, 54]
    gate()
    stepeval("report", "out", "-o", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert ("cost $3.75" in page, "From record_2026-03-02" in page) == (True, True)


@pytest.mark.parametrize("other", [{"system": "theirs"}, {"system_arguments": {"step": 1}}])
def test_another_systems_task_is_not_taken_for_the_newest_ones(other):
    add(1, "b", **other)
    add(2, "a")
    assert scores() == {"a": 52}
    assert "has b only from another system" in gate(status=1).stderr


def test_no_record_older_than_a_damaged_one_is_used():
    add(1, "b")
    add(2, "b").write_text("{")
    add(3, "a")
    assert scores() == {"a": 53}


def test_a_task_that_the_newest_build_dropped_fails_the_gate():
    add(1, "a", "b")
    add(2, "a")
    assert "whose other tasks were run again without it" in gate(status=1).stdout
    gate("--tasks", "a")


def test_a_build_that_wrote_no_record_fails_the_gate_until_it_is_run_again(small, gemini):
    def build(output, task=EMOTION, system="system=files,path=clips"):
        return stepeval_ext.evaluate(system, task, output_path=output)

    def gate(run="out", status=0):
        return stepeval("gate", run, "--baseline", "old", status=status)

    write_clips(Path("clips"), benchmark_rows("emotion", small), [0])
    build("old")
    previous = build("out")
    gate()
    Path("clips/iter_0").rename("aside")
    run("lm_eval", *on_files(EMOTION), "--output_path", "out", status=2)
    for folder in ("out", "out/clips"):
        assert "older than a run that did not finish" in gate(folder, status=1).stdout
    assert "accuracy drop (not tested)" in gate(status=1).stderr
    assert EMOTION in next(Path("out").rglob("unfinished_*")).read_text()
    gate(previous.path)

    Path("aside").rename("clips/iter_0")
    run("lm_eval", *on_files(EMOTION), "--output_path", "out")
    assert not list(Path("out").rglob("unfinished_*"))
    gate()
    for mistake in ({"task": STYLE}, {"system": "system=nothing"}):
        with pytest.raises(InputError):
            build("out", **mistake)
        gate(status=1)
        build("out")
        gate()


def test_the_gate_fails_after_a_command_with_a_mistake(rows, gemini):
    for folder in ("old", "new"):
        stepeval_ext.evaluate(MARKER, EMOTION, output_path=folder, iters=[1])
    arguments = "--model_args", f"system={MARKER}", "--output_path", "new"
    run("lm_eval", *arguments, "--tasks", EMOTION, "--gen_kwargs", "a=1", status=2)
    stepeval("gate", "new/Marker", "--baseline", "old", "--floor", 50, status=1)


def test_a_command_with_our_system_and_a_misspelt_task_is_ours():
    given = {"command": "run", "config": None, "include_path": None, "model": None}
    given["tasks"] = [EMOTION[:-1]]
    assert select(Namespace(**given, model_args={"system": MARKER}))
    assert not select(Namespace(**given, model_args={"pretrained": "gpt2"}))
