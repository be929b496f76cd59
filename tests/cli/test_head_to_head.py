"""`stepeval compare --head_to_head`, and a listening test of the same pairs."""

import csv
import json
from pathlib import Path

import pytest

from tests.standins.gemini import BLOCKED
from tests.support.emergent import prefers_the_better, prefers_the_first, write_prompts
from tests.support.listening_runs import FAILED, answer, best, make, run_with_clips
from tests.support.records import grid, stepeval

ITEMS = grid(texts=5, speakers=1)
WEAKER = [item.id for item in ITEMS[:4]]


@pytest.fixture
def judge(gemini, quick_retries, monkeypatch):
    write_prompts("copy")
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "copy")
    gemini.script = prefers_the_better
    return gemini


@pytest.fixture
def runs():
    """The new run has the better clip on 16 of 20 rows."""
    old = run_with_clips("old", ITEMS, {item.id: "5" for item in ITEMS})
    return old, run_with_clips("new", ITEMS, {i.id: "3" if i.id in WEAKER else "7" for i in ITEMS})


def head_to_head(*arguments, status=0):
    return stepeval("compare", *arguments, "--head_to_head", status=status)


def test_each_pair_is_heard_in_both_orders_once(judge, runs):
    found = head_to_head(*runs, "--json").json
    (task,) = found["tasks"]
    assert found["systems"] == ["old", "new"]
    assert (task["win_rate"]["value"], task["order_flips"]["value"]) == pytest.approx((80, 0))
    assert 50 < task["win_rate"]["low"] < 80 < task["win_rate"]["high"] < 100
    assert task["p"] < 0.05
    assert {pair["id"] for pair in task["pairs"] if pair["value"] == 0} == set(WEAKER)
    heard = {tuple(says for says, _ in call.clips) for call in judge.calls}
    assert len(heard) == len(judge.calls) == found["spending"]["answers"] == 40
    assert heard == {pair[::-1] for pair in heard}
    assert all("Kind: General" in call.prompt for call in judge.calls)
    assert sum("label: happy" in call.prompt for call in judge.calls) == 20

    assert "20.0 [" in head_to_head(*runs[::-1]).stdout
    (row,) = csv.DictReader(head_to_head(*runs, "--format", "csv").stdout.splitlines())
    assert [row[name] for name in ("system", "wins", "ties", "losses")] == ["new", "16", "0", "4"]
    assert len(judge.calls) == 40


def test_a_judge_that_prefers_the_first_clip_gives_50_and_is_not_trusted(judge, runs):
    judge.script = prefers_the_first
    (task,) = head_to_head(*runs, "--json").json["tasks"]
    assert (task["win_rate"]["value"], task["order_flips"]["value"]) == pytest.approx((50, 100))
    assert all(pair["verdicts"] == {"first": "win", "second": "loss"} for pair in task["pairs"])
    assert "The judge cannot be trusted" in head_to_head(*runs).stdout


def test_failed_and_equal_clips_need_no_judge(judge):
    ids = [item.id for item in ITEMS[:5]]
    old = run_with_clips("old", ITEMS[:5], dict.fromkeys([ids[0], ids[1], ids[3]], FAILED))
    new = run_with_clips("new", ITEMS[:5], dict.fromkeys(ids[2:4], FAILED))
    (task,) = head_to_head(old, new, "--json").json["tasks"]
    values = {pair["id"]: pair["value"] for pair in task["pairs"]}
    assert [values[each] for each in ids] == [100, 100, 0, 50, 50]
    assert (task["win_rate"]["value"], len(judge.calls)) == (pytest.approx(60), 2)

    Path("copy.json").write_bytes(Path(old).read_bytes())
    (task,) = head_to_head(old, "copy.json", "--json").json["tasks"]
    assert (task["win_rate"]["value"], task["order_flips"]) == (pytest.approx(50), None)
    assert len(judge.calls) == 2


def test_a_budget_stops_it_first_and_missing_verdicts_make_it_incomplete(judge, runs):
    assert "for 40 calls" in head_to_head(*runs, "--budget_usd", "0.01", status=2).stderr
    assert judge.calls == []
    judge.script = lambda call: BLOCKED if WEAKER[0] in call.says else prefers_the_better(call)
    done = head_to_head(*runs, "--json", status=1)
    assert "Only 95% of the pairs" in done.stderr
    assert done.json["tasks"][0]["win_rate"]["value"] == pytest.approx(1600 / 19)
    head_to_head(*runs, "--min_coverage", "95")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed", "1"], "--seed goes with --head_to_head"),
        (["--judge", "openai"], "--judge goes with --head_to_head"),
        (["--head_to_head", "--paper"], "takes two runs, and no --paper"),
        (["--head_to_head", "--judge", "skip"], "nothing to do"),
        (["--head_to_head", "--clips", "0"], "--clips is 0"),
        (["--head_to_head", "--judge", "acoustic"], "acoustic"),
    ],
)
def test_bad_flags_are_refused(judge, runs, flags, message):
    assert message in stepeval("compare", *runs, *flags, status=2).stderr


def test_listeners_hear_the_same_pairs_and_are_set_beside_the_judge(judge, runs):
    def beside(*arguments, status=0):
        Path("judged.json").write_text(head_to_head(*arguments, "--json").stdout)
        flags = "--head_to_head", "judged.json", "--json"
        return stepeval("listen", "score", "test", *flags, status=status)

    drawing = "--clips", "12", "--seed", "3"
    key, _ = make(*runs, "--kind", "ab", "--aspect", "request", *drawing)
    assert all("label: " in trial.prompt.text for trial in key.trials)
    answer(key, ann=best, bo=best)  # they always prefer the new run
    wins = 100 * sum(trial.item_id not in WEAKER for trial in key.trials) / 12

    for order in (runs, runs[::-1]):
        found = beside(*order, *drawing).json
        (task,) = json.loads(Path("judged.json").read_text())["tasks"]
        assert {pair["id"] for pair in task["pairs"]} == {trial.item_id for trial in key.trials}
        old, new = found["scores"]
        assert (old["judge"]["value"], new["judge"]["value"]) == pytest.approx((100 - wins, wins))
        assert (new["listeners"]["value"], new["corrected"]) == (100, None)
        assert found["tasks"][0]["agreement"]["judge"]["value"] == pytest.approx(wins)
    assert len(judge.calls) == 24

    _, new = beside(*runs).json["scores"]  # with all the rows judged, listeners correct the judge
    assert (new["judge"]["value"], new["corrected"]["value"]) == pytest.approx((80, 100))
    assert "of the test's pairs" in beside(*runs, "--clips", "12", status=2).stderr
