"""The rule that stops a run, on records built directly, and what `gate` makes of its decisions."""

from dataclasses import replace

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.suites.common import criteria
from stepeval_ext.suites.step_audio_edit.scoring import PARALINGUISTIC_SCORE
from tests.support.records import WER, grid, run_of, saved, stepeval, task_of
from tests.support.simulated_runs import early_gate, stopped_early

ITEMS = grid(texts=100, speakers=1)
RIGHT, HALF = [100] * 400, ([100] * 4 + [0] * 4) * 50


def run(*columns, system="new", **options):
    tasks = [task_of(ITEMS, c, f"task{n}", scored=False, **options) for n, c in enumerate(columns)]
    return run_of(system, *tasks)


def found(stopped):
    return [(d.result, len(task.items)) for task in stopped.record.tasks for d in task.decisions]


def gate(stopped, baseline, *flags, status=0):
    new, old = (saved(each.record.system, *each.record.tasks) for each in (stopped, baseline))
    return stepeval("gate", new, "--baseline", old, "--json", *flags, status=status)


def drops(printed):
    return [check for check in printed.json["checks"] if check["check"] == "drop"]


def test_a_task_that_passes_stops_alone_and_one_that_fails_stops_all():
    old = run(HALF, RIGHT, system="old")
    passing = stopped_early(run(RIGHT, RIGHT), old)
    assert found(passing) == [("not_worse", 40), ("not_worse", 120)]
    assert "It is not worse by 5 or more" in drops(gate(passing, old))[0]["message"]

    failing = stopped_early(run(HALF, HALF), old)
    assert found(failing) == [("undecided", 40), ("worse", 40)]
    checks = drops(gate(failing, old, status=1))
    assert [check["status"] for check in checks] == ["skipped", "failed"]
    assert "ended after 40 of 400 rows" in checks[1]["message"]


def test_the_gate_does_not_test_a_second_time_at_the_full_level():
    old, new = run(RIGHT, system="old"), run([100] * 394 + [0] * 6)
    assert drops(gate(new, old, status=1))[0]["p"] == 0.5**6
    stopped = stopped_early(new, old, margin=0)
    assert found(stopped) == [("undecided", 400)]
    assert not stopped.record.tasks[0].signature.stopped_early
    (check,) = drops(gate(stopped, old))
    assert (check["status"], "could have been missed" in check["message"]) == ("passed", True)


def test_a_decision_holds_only_against_its_own_baseline_and_its_own_limit():
    old = run(RIGHT, system="old")
    stopped = stopped_early(run(HALF), old)
    assert "against another baseline" in gate(stopped, run(HALF, system="b"), status=2).stderr
    assert "baseline new stopped early" in gate(old, stopped, status=2).stderr
    assert (
        "too early to test --max_drop 45" in gate(stopped, old, "--max_drop", 45, status=2).stderr
    )
    assert (
        "worse by more than 1" in drops(gate(stopped, old, "--max_drop", 1, status=1))[0]["message"]
    )


def test_a_run_that_ended_undecided_before_its_last_row_fails():
    old = run(RIGHT, system="old")
    stopped = stopped_early(run(RIGHT), old)
    (task,) = stopped.record.tasks
    task = replace(task, decisions=(replace(task.decisions[0], result="undecided"),))
    assert "run it again" in drops(gate(run_of("new", task), old, status=1))[0]["message"]


def test_a_look_with_too_few_verdicts_decides_nothing():
    stopped = stopped_early(run([None] * 2 + [0] * 398), run(RIGHT, system="old"))
    assert found(stopped) == [("worse", 120)]


@pytest.mark.parametrize(
    ("metric", "before", "after", "settings", "margin", "result"),
    [
        (criteria.WER, 1.5, 4.5, {}, 0.5, "worse"),
        (criteria.VOICE_SIMILARITY, 0.75, 0.7, {}, 0.01, "worse"),
        (WER, 10, 11, {}, 0, "worse"),
        (WER, 30, 10, {"margin": "wer=1"}, 1, "not_worse"),
        (PARALINGUISTIC_SCORE, 3, 2, {}, 0.1, "worse"),
        (PARALINGUISTIC_SCORE, 2, 3, {"margin": {"task0": 0.5}}, 0.5, "not_worse"),
    ],
)
def test_the_direction_and_the_margin_are_the_metrics(
    metric, before, after, settings, margin, result
):
    old, new = (run([value] * 400, metric=metric) for value in (before, after))
    (decision,) = stopped_early(new, old, **settings).record.tasks[0].decisions
    assert (decision.margin, decision.result) == (margin, result)


@pytest.mark.parametrize(
    ("margin", "said"), [(100, "from 0 to under 100"), (-1, "from 0"), ("5%", "where a number")]
)
def test_a_margin_outside_the_range_is_refused(margin, said):
    with pytest.raises(InputError, match=said):
        stopped_early(run(RIGHT), run(RIGHT), margin=margin)


@pytest.mark.parametrize(
    ("baseline", "said"),
    [
        (lambda: run(RIGHT, judge="openai:x"), "cannot be compared"),
        (lambda: run([None] * 20 + RIGHT[20:]), "cannot be a baseline: low coverage"),
        (lambda: run(RIGHT, stopped_early=True), "cannot be a baseline: stopped early"),
        (lambda: run({0: RIGHT}), "Give iters=0"),
        (lambda: run_of("old", task_of(ITEMS, RIGHT, "other")), "none of this run's tasks"),
    ],
)
def test_a_baseline_that_cannot_decide_is_refused(baseline, said):
    with pytest.raises(InputError, match=said):
        stopped_early(run(RIGHT), baseline())


def test_a_smaller_baseline_bounds_the_rows_and_a_task_that_it_lacks_runs_whole(capsys):
    old = run_of("old", task_of(ITEMS[:30], RIGHT[:30], "task0"))
    stopped = stopped_early(run(RIGHT, RIGHT), old, margin="task1=2")
    assert [len(task.items) for task in stopped.record.tasks] == [30, 400]
    assert not any(task.signature.stopped_early for task in stopped.record.tasks)
    warnings = capsys.readouterr().err
    assert "has only 30 of this run's 400 rows" in warnings
    assert "lacks task1" in warnings


def test_in_simulation_a_large_drop_fails_on_few_rows_and_no_drop_passes():
    failed, used = early_gate(ITEMS, runs=15, drop=30)
    assert failed == 1
    assert used < 0.3
    assert early_gate(ITEMS, runs=15, drop=0)[0] < 0.1


def test_a_floor_on_a_stopped_run_needs_its_whole_interval_on_one_side():
    # 78.5 over all the rows, and 70 on the first 60.
    new = run([100 * (n % 10 < (7 if n < 60 else 8)) for n in range(400)])
    old = run([100 * (n % 10 < 4) for n in range(400)], system="old")
    stopped = stopped_early(new, old)
    assert len(stopped.record.tasks[0].items) < 400
    gate(new, old, "--floor", 77)
    assert "too few to tell" in gate(stopped, old, "--floor", 77, status=2).stderr
    gate(stopped, old, "--floor", 60, status=2)
    gate(stopped, old, "--floor", 20, "--floor", "failure_rate=1")
    gate(stopped, old, "--floor", 99, status=1)


@pytest.mark.parametrize("floor", [55, "failure_rate=1"])
def test_a_floor_is_not_passed_on_the_baselines_rows_alone(floor):
    english = [item for item in ITEMS if item.lang == "en"]
    old = run_of("old", task_of(english, HALF[:200], "task0"))
    stopped = stopped_early(run([100 * (item.lang == "en") for item in ITEMS]), old)
    gate(stopped, old)
    assert (
        "200 rows that the baseline lacks" in gate(stopped, old, "--floor", floor, status=2).stderr
    )


def test_a_test_that_another_one_cut_short_does_not_pass_alone():
    old = run(HALF, RIGHT, system="old")
    stopped = stopped_early(run(HALF, HALF), old)
    (check,) = drops(gate(stopped, old, "--tasks", "task0", status=1))
    assert "before it could decide" in check["message"]


def test_a_last_look_that_was_skipped_for_low_coverage_is_made_by_the_gate():
    old = run(RIGHT, system="old")
    stopped = stopped_early(run([None, 0, 0, 0] * 100), old)
    assert found(stopped) == [("undecided", 400)]
    assert drops(gate(stopped, old, "--min_coverage", 70, status=1))[0]["status"] == "failed"
