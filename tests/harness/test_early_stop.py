"""Runs with the setting `baseline`, through lm-eval and the Python API."""

import json
from pathlib import Path

import pytest

import stepeval_ext
from stepeval_ext.core.errors import IncompleteError, InputError
from tests.standins.gemini import rate_limit
from tests.support.benchmark import benchmark_rows, read_jsonl, write_clips
from tests.support.commands import EMOTION, evaluate_system, record_of, results_in, run, task_record
from tests.support.instructed import MUSIC, hears_what_the_clip_says, manifest, write_sound
from tests.support.making import CHECKED, MARKER, MARKER_FILE, logged
from tests.support.records import stepeval
from tests.support.tasks import build_task

ROWS = 60
DEAF = """
class Deaf(Marker):
    def edit(self, request):
        self._begin("edit", request)
        return saying(f"None {request.id}")
"""


@pytest.fixture
def first_rows(benchmark, gemini, monkeypatch):
    """The first rows, of which runs/old has every clip right. The judge has had no call since."""
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    by_id = {row["id"]: row for row in benchmark_rows("emotion", benchmark)}
    rows = [by_id[item.id] for item in build_task("emotion", data_dir=benchmark).rows[:ROWS]]
    write_clips(Path("old"), rows, [1])
    stepeval_ext.evaluate("system=files,path=old", EMOTION, ROWS, "runs/old")
    gemini.calls.clear()
    return rows


def test_a_worse_run_stops_after_one_wave_and_a_full_run_reuses_all_of_it(first_rows, gemini):
    Path("deaf.py").write_text(MARKER_FILE.read_text() + DEAF)
    command = "--tasks", EMOTION, "--model_args", "system=deaf.py:Deaf", "--limit", ROWS
    done = run(
        "lm_eval",
        *(*command, "--output_path", "runs/new", "--log_samples"),
        *("--metadata", "iters=0:1", "baseline=runs/old"),
    )
    results = results_in("runs/new")
    (task,) = record_of(results).tasks
    assert [item.id for item in task.items] == [row["id"] for row in first_rows[:24]]
    assert (len(logged("generate")), len(logged("edit")), len(gemini.calls)) == (24, 24, 24)
    assert {outcome.iteration for outcome in task.outcomes} == {1}
    assert results["results"][EMOTION]["alias"] == f"{EMOTION} (STOPPED EARLY)"
    assert "|n:24|stopped:early|" in results["stepeval"]["signatures"][EMOTION]
    assert results["stepeval"]["decisions"][EMOTION][0]["result"] == "worse"
    assert "against old, accuracy is worse, after 24 of 60 rows" in done.stdout
    assert len(read_jsonl(next(Path("runs/new").rglob("samples_*")))) == 24

    gate = stepeval("gate", "runs/new", "--baseline", "runs/old", status=1)
    assert "It is worse: 100.00 to 0.00 on 24 rows" in gate.stdout
    assert "depends on when it stopped" in stepeval("table", "runs/new", "--format", "latex").stdout
    stepeval("leaderboard", "runs", "-o", "site")
    assert "stopped early" in json.dumps(json.loads(Path("site/leaderboard.json").read_text()))

    made = evaluate_system(
        EMOTION,
        "deaf.py:Deaf",
        {"iters": "0:1", "baseline": "runs/old"},
        limit=2,
        predict_only=True,
    )
    assert [outcome.iteration for outcome in task_record(made).outcomes] == [0, 1] * 2

    run("lm_eval", *command, "--metadata", "iters=1")
    assert len(logged("generate", "edit")) == 2 * (ROWS + CHECKED)
    assert len(gemini.calls) == ROWS + 15  # every verdict is the same, so the judge is checked


def test_the_model_is_loaded_once_for_all_the_waves_and_the_export_has_them_all(first_rows):
    system = f"system={MARKER},export_dir=out"
    new = stepeval_ext.evaluate(system, EMOTION, ROWS, "runs/new", iters=1, baseline="runs/old")
    assert (len(logged("load")), len(logged("edit"))) == (1, ROWS)
    assert len(list(Path("out/iter_1").iterdir())) == ROWS
    assert "stopped" not in str(new.signatures[EMOTION])
    assert "not shown to be worse" in stepeval("gate", new.path, "--baseline", "runs/old").stdout


def test_all_the_rows_are_checked_before_the_first_wave(first_rows, gemini):
    def evaluate(system=f"system={MARKER}", **settings):
        usual = {"limit": ROWS, "baseline": "runs/old"}
        return stepeval_ext.evaluate(system, EMOTION, **usual | settings)

    with pytest.raises(InputError, match="cannot be compared"):
        evaluate(iters=1, judge_model="gemini-2.5-pro")
    with pytest.raises(InputError, match="Give iters=1"):
        evaluate()
    with pytest.raises(InputError, match="60 calls, exceeds budget_usd"):
        evaluate(iters=1, budget_usd=0.001, limit=2 * ROWS)  # the baseline has no more
    with pytest.raises(InputError, match="nowhere"):
        evaluate(iters=1, baseline="nowhere")
    write_clips(Path("new"), first_rows[:-1], [1], lambda row, iteration: "None")
    with pytest.raises(InputError, match="missing"):
        evaluate("system=files,path=new")
    assert (logged("load"), gemini.calls) == ([], [])


def test_a_run_whose_judge_stops_is_incomplete_and_goes_on_later(first_rows, gemini, quick_retries):
    def evaluate():
        return stepeval_ext.evaluate(
            "system=files,path=new", EMOTION, ROWS, "runs/new", baseline="runs/old", min_coverage=0
        )

    write_clips(Path("new"), first_rows, [1], lambda row, iteration: f"{row['task_sub']} anew")
    answer, daily = gemini.script, rate_limit(quota_id="GenerateRequestsPerDayPerProjectPerModel")
    gemini.script = lambda call: answer(call) if len(gemini.calls) <= 30 else daily
    with pytest.raises(IncompleteError, match="The run stopped"):
        evaluate()
    gate = stepeval("gate", "runs/new", "--baseline", "runs/old", status=1)
    assert "ended before it could decide" in gate.stdout
    gemini.script = answer
    gemini.calls.clear()
    evaluate()
    assert len(gemini.calls) == ROWS - 30


def test_rows_in_the_order_of_a_file_are_shuffled_for_the_waves(gemini):
    gemini.script = hears_what_the_clip_says
    items = manifest(*({"text": f"Line {n}.", "gender": "male"} for n in range(ROWS)))

    def evaluate(name, right, **settings):
        for n in range(ROWS):
            write_sound(f"{name}/r{n}.wav", f"gender={'male' if n < right else 'female'},{n}")
        system = f"system=files,path={name}"
        return stepeval_ext.evaluate(system, MUSIC, None, "runs", manifest=items, **settings)

    # On the file's first 24 rows alone, it would pass.
    new = evaluate("new", 24, baseline=evaluate("old", ROWS), margin=30)
    assert "It is worse" in stepeval("gate", new.path, "--baseline", "runs/old", status=1).stdout
    assert "stopped:early" in str(new.signatures[MUSIC])
