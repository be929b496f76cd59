import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from stepeval_ext.core.outcomes import Outcome, Score
from stepeval_ext.report.results import CommonRows
from stepeval_ext.suites.step_audio_edit.scoring import PARALINGUISTIC_SCORE
from tests.support.commands import run, the_error
from tests.support.records import EMOTION, WER, grid, saved, stepeval, task_from, task_of
from tests.support.simulated_runs import gate_failures

ITEMS = grid(texts=100, speakers=1, labels=["sad"], langs=["en"])
BASE = [100] * 70 + [0] * 30
FILES = "--markdown", "out/gate.md", "--junit", "out/gate.xml"


def changed(lost, gained=0):
    return [0] * lost + BASE[lost : 100 - gained] + [100] * gained


def task(values=BASE, **more):
    return task_of(ITEMS, values, **more)


UNSCORED = task_from(
    ITEMS, [Outcome(item.id, 3) for item in ITEMS], "made", signed={"judge": "skip"}, judged=False
)


def gate(new, *flags, old=None, status=0):
    new, old = ([each] if not isinstance(each, list) else each for each in (new, old or task()))
    runs = saved("new", *new), "--baseline", saved("old", *old)
    return stepeval("gate", *runs, "--json", *flags, status=status)


def statuses(done):
    return [(check["check"], check["status"]) for check in done.json["checks"]]


def junit():
    return ElementTree.parse("out/gate.xml").find("testsuite")


def test_a_real_drop_fails_and_says_so_in_every_output():
    saved("new", task(changed(25, 5)))
    saved("old", task())
    done = run("stepeval", "gate", "new", "--baseline", "old", *FILES, status=1)
    assert f"the gate failed: {EMOTION} accuracy drop" in the_error(done)
    assert "It is worse: 70.00 to 50.00 on 100 rows at iteration 3" in done.stdout
    assert Path("out/gate.md").read_text().startswith("## stepeval gate FAILED: new against")
    assert [junit().get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "0"]
    assert "70.00 to 50.00" in junit().find("testcase/failure").get("message")


def test_noise_passes_with_the_drop_that_could_have_been_missed():
    done = gate(task(changed(12, 8)))
    check = done.json["checks"][0]
    assert done.json["passed"]
    assert check["value"] == 4
    assert check["p"] == pytest.approx(stats.ttest_rel(changed(12, 8), BASE, alternative="less")[1])
    error = stats.sem(np.subtract(changed(12, 8), BASE))
    assert check["detectable"] == pytest.approx(stats.t.ppf([0.975, 0.8], 99).sum() * error)
    assert f"A drop under {check['detectable']:.2f} could have been missed" in check["message"]


@pytest.mark.parametrize("values", [BASE, changed(0, 30), changed(5)])
def test_the_same_run_a_better_one_and_five_lost_texts_pass(values):
    assert gate(task(values)).json["checks"][0]["detectable"] > 5


@pytest.mark.parametrize(
    ("new", "old"),
    [(task_of(ITEMS[:3], [0] * 3), task()), (task([0] * 100), task([100] * 5 + [0] * 95))],
    ids=["three rows", "five rows to lose"],
)
def test_rows_that_no_drop_could_fail_are_refused_unless_there_is_a_floor(new, old):
    assert "too few to show any drop" in the_error(gate(new, old=old, status=2))
    gate(new, "--floor", "failure_rate=1", old=old, status=2)
    gate(new, "--floor", 1, old=old, status=1)
    assert statuses(gate(new, "--floor", 0, old=old))[0] == ("drop", "skipped")


def test_the_drop_that_could_be_missed_is_within_the_metrics_range():
    assert gate(task_of(ITEMS[:7], BASE[:7])).json["checks"][0]["detectable"] == 100
    differences = stepeval("compare", "old", "new", "--json").json["differences"]
    assert differences[0]["detectable"] == 100


def test_a_task_that_neither_run_scored_does_not_stop_the_others():
    worse = gate([task(changed(25)), UNSCORED], old=[task(), UNSCORED], status=1)
    assert statuses(worse)[0] == ("drop", "failed")
    assert ("drop", "skipped") in statuses(worse)
    compared = stepeval("compare", "old", "new", "--json")
    assert {each["task"] for each in compared.json["differences"]} == {EMOTION}
    assert "made is left out, since no run scored it" in compared.stderr


def test_a_gap_at_the_gated_iteration_fails():
    done = gate(task({0: BASE, 1: BASE, 2: BASE, 3: [None] * 8 + BASE[8:]}), status=1)
    assert "coverage of 92% at iteration 3" in done.stderr


def test_a_record_is_not_gated_against_itself_or_its_copy():
    saved("old", task(), folder="runs/old")
    shutil.copytree("runs/old", "copy")
    for baseline in ("runs/old", "copy"):
        assert "are one record" in stepeval("gate", "runs", "--baseline", baseline, status=2).stderr


def test_the_level_is_shared_over_the_metrics():
    slightly, other = task(changed(16, 6)), task(name="other")
    alone = gate(slightly, status=1).json["checks"][0]
    shared = gate([slightly, other], old=[task(), other]).json["checks"][0]
    assert shared["p"] == pytest.approx(2 * alone["p"])
    assert shared["detectable"] > alone["detectable"]


def test_a_drop_must_be_shown_to_exceed_the_tolerated_one():
    worse = task(changed(25, 5))
    strict = gate(worse, "--max_drop", 5, status=1).json["checks"][0]
    loose = gate(worse, "--max-drop", 5, "--max-drop", f"{EMOTION}.accuracy=15").json["checks"][0]
    assert loose["detectable"] == pytest.approx(strict["detectable"] + 10)


def test_where_lower_is_better_a_rise_fails_and_the_floor_is_a_ceiling():
    low, high = (task([n % 7 + more for n in range(100)], metric=WER) for more in (0, 3))
    assert gate(high, old=low, status=1).json["checks"][0]["value"] == 3
    assert ("floor", "passed") in statuses(gate(low, "--floor", 3, old=high))
    assert ("floor", "failed") in statuses(gate(low, "--floor", 2, old=high, status=1))


def test_another_metric_is_tested_only_when_named():
    old, new = (task(more={WER: [errors] * 100}) for errors in (5, 9))
    gate(new, old=old)
    assert "wer drop" in the_error(gate(new, "--max_drop", "wer=1", old=old, status=1))


def test_the_floor_is_on_the_runs_own_last_iteration_and_not_its_stored_score():
    longer = replace(task({3: BASE, 4: changed(5)}), scores=task().scores)
    gate(longer, "--floor", 65)
    done = gate(longer, "--floor", 65.5, status=1)
    assert statuses(done)[:2] == [("drop", "passed"), ("floor", "failed")]


@pytest.mark.parametrize("values", [{0: changed(30)}, {3: BASE, 4: changed(30)}])
def test_a_run_that_ends_sooner_or_later_is_tested_on_its_final_score(values):
    done = gate(task(values), old=task({0: changed(30), 3: BASE}), status=1)
    expected = f"70.00 at iteration 3 to 40.00 at iteration {max(values)}"
    assert expected in done.json["checks"][0]["message"]


def test_low_coverage_fails_on_either_side_whatever_the_record_claims():
    patchy = replace(task([None] * 3 + BASE[3:]), coverage=100)
    assert ("coverage", "failed") in statuses(gate(patchy, status=1))
    assert ("baseline_coverage", "failed") in statuses(gate(task(), old=patchy, status=1))
    gate(patchy, "--min_coverage", 97)


def test_an_outage_or_a_broken_system_fails_and_is_not_bad_input():
    outage = gate(task([None] * 100, answered_by=()), status=1)
    assert statuses(outage)[:2] == [("drop", "skipped"), ("coverage", "failed")]
    assert statuses(gate(task([0] * 100, answered_by=()), status=1))[0] == ("drop", "failed")


@pytest.mark.parametrize("floor", [(), ("--floor", "my_other=1")])
def test_a_task_that_the_run_lacks_fails(floor):
    gate(task(), *FILES, *floor, old=[task(), task(name="my_other")], status=1)
    assert junit().find("testcase[failure]").get("classname") == "my_other"
    gate(task(name="third"), status=1)


def test_a_headline_metric_that_the_run_lacks_fails_and_one_that_the_baseline_lacks_does_not():
    both = replace(task(more={WER: [5] * 100}), headline=("accuracy", "wer"))
    assert f"{EMOTION} wer drop" in the_error(gate(task(), old=both, status=1))
    assert ("drop", "skipped") in statuses(gate(both))


def test_a_run_that_left_out_a_language_of_the_baseline_fails():
    english, whole = task(row_filter={"lang": ("en",)}), task_of(grid(100, 1, ["sad"]), BASE * 2)
    assert "left out the baseline's zh" in gate(english, old=whole, status=1).stdout
    gate(english)


def test_tasks_chooses_what_is_gated():
    old = [task(), task(name="worse"), task(name="absent")]
    done = gate([task(), task(changed(30), name="worse")], "--tasks", "emotion", old=old)
    assert {check["task"] for check in done.json["checks"]} == {EMOTION}
    gate(task(), "--tasks", "emotion,absent", old=old, status=1)


def test_markup_in_names_is_text_in_markdown_and_xml():
    name = '<b a="1">&*x*|]]>\x00'
    runs = saved(name, task(name=name), folder="a"), "--baseline", saved("b", task(name=name))
    assert "\x00" not in stepeval("gate", *runs, *FILES).stdout
    shown = name.replace("\x00", r"\x00")
    assert junit().find("testcase").get("classname") == shown
    assert junit().find("properties/property").get("value") == shown
    assert Path("out/gate.md").read_text().count(r'&lt;b a="1"&gt;&amp;\*x\*\|\]\]&gt;\\x00') == 4


MIXED = task(answered_by=("x", "y"))
TWO = [task(), task([2] * 100, name="tags", metric=PARALINGUISTIC_SCORE)]
NO_HEADLINE = replace(task(), headline=("other",))


@pytest.mark.parametrize(
    ("new", "old", "flags", "message"),
    [
        (task(prompt="0" * 64), None, (), "differ in prompt"),
        (UNSCORED, task(name="made"), (), "new has no scores, as in a shard"),
        (UNSCORED, UNSCORED, (), "nothing was tested"),
        (MIXED, MIXED, (), "is mixed"),
        (task(), None, ("--tasks", "style"), "No single task of the baseline"),
        (task(more={WER: [5] * 100}), None, ("--max_drop", "wer=1"), "Make the baseline again"),
        (task_of(grid(1, labels="xy"), [0] * 8), None, (), "no row in common"),
        (NO_HEADLINE, NO_HEADLINE, (), "nothing was tested"),
        (TWO, TWO, ("--max_drop", 1), "would apply to accuracy and paralinguistic_score"),
        (TWO, TWO, ("--floor", "tags=60"), "from 1 to 3"),
        (task(), None, ("--floor", "acuracy=60"), "Did you mean 'accuracy'?"),
        (task(), None, ("--floor", "nan"), "where a number belongs"),
        (task(), None, ("--floor", 1, "--floor", 2), "given twice"),
        (task(), None, ("--max_drop", -1), "from 0 to under 100"),
        (task(), None, ("--min_coverage", 101), "a percentage from 0 to 100"),
    ],
)
def test_a_refusal_replaces_the_files_of_an_earlier_pass(new, old, flags, message):
    gate(task(), *FILES)
    assert message in the_error(gate(new, *flags, *FILES, old=old, status=2))
    assert message in junit().find("testcase/error").text
    assert "could not run" in Path("out/gate.md").read_text()


def test_a_record_is_never_written_over():
    record = saved("third", task())
    before = record.read_bytes()
    for flags in [("--junit", record), ("--junit", "third"), ("--junit", "x", "--markdown", "x")]:
        assert "Will not write over" in the_error(gate(task(), *flags, status=2))
    assert record.read_bytes() == before


def test_equal_systems_seldom_fail_and_five_point_drops_mostly_do(monkeypatch):
    # Half the time would go on the two scores that only a check's sentence shows.
    monkeypatch.setattr(CommonRows, "scores", lambda *_: [Score(0, None, None, None, 0)] * 2)
    assert gate_failures(grid(texts=6, speakers=4), 400, drop=0) < 0.04
    assert gate_failures(grid(texts=50, speakers=4, labels="abcde"), 30, drop=5) > 0.85
