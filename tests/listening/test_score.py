"""`stepeval listen score`, and its scores in `table` and `report`."""

import csv
import re
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.core.outcomes import Metric, Verdict
from stepeval_ext.listening.key import Key, ListenerCheck, Prompt, write_key
from stepeval_ext.listening.sample import draw, has_clip
from stepeval_ext.stats.aggregate import score_rows
from tests.support.listening_runs import best, make, run_with_clips, worst
from tests.support.records import ACCURACY, EMOTION, grid, saved, stepeval, task_from
from tests.support.simulated_listeners import FAILED, MOS, sample_of, trial_of

PREFERENCE = Metric("preference", True, low=0, high=100, failure_value=0)
ITEMS = grid(texts=6)
LISTENERS = ("ann", "bo", "cy", "di", "ed")
RIGHT = [100] * len(ITEMS)


def hears(item, right):
    return item.label if right else {"happy": "sad", "sad": "happy"}[item.label]


class Listening:
    """A test in the folder `test`, and the records of its runs in `a` and `b`."""

    def __init__(self, *judged, kind="label", items=ITEMS, rows=10**6, checks=()):
        metric = {"label": ACCURACY, "mos": MOS, "ab": PREFERENCE}[kind]
        task = sample_of(items, *judged)
        runs = []
        for system, run in zip("ab", task.runs, strict=False):
            outcomes = [
                self._heard(system, *pair) for pair in zip(items, run.outcomes, strict=True)
            ]
            runs.append(replace(run, outcomes=tuple(outcomes)))
            saved(system, task_from(items, outcomes, EMOTION))
        judge_metric = metric if kind == "label" else None
        task = replace(task, runs=tuple(runs), metric=metric, judge_metric=judge_metric)
        self.task = task = replace(task, drawn=draw(task, rows, 0))
        self.trials = []
        for row, item in enumerate(items):
            made = [(n,) for n, run in enumerate(runs) if has_clip(run.outcomes[row])]
            values = {label: 100.0 * (label == item.label) for label in ("happy", "sad")}
            if kind == "mos":
                values = {str(n): n for n in range(1, 6)}
            if kind == "ab":
                made = [(row % 2, 1 - row % 2)] * (len(made) == 2)
                values = {"a": 100.0 * (row % 2), "b": 100.0 * (1 - row % 2), "same": 50.0}
            prompt = Prompt(question={"en": "How good?"}, choices={choice: {} for choice in values})
            if item.id in task.drawn:
                self.trials += [(row, trial_of(task, row, each, values, prompt)) for each in made]
        key = Key(
            created=datetime(2026, 1, 2, tzinfo=timezone.utc),
            kind=kind,
            seed=0,
            systems=tuple("ab"[: len(runs)]),
            tasks=(task,),
            trials=tuple(trial for _, trial in self.trials),
            checks=checks,
            answers_per_trial=3,
            trials_per_listener=50,
        )
        write_key(key, Path("test"))

    @staticmethod
    def _heard(system, item, outcome):
        if not outcome.clip:
            return outcome
        said = hears(item, outcome.values.get("accuracy"))
        verdicts = {"emotion": Verdict(said, said, "judge")} if outcome.values else {}
        clip = replace(outcome.clip, sha256=f"{system} {item.id}")
        return replace(outcome, clip=clip, verdicts=verdicts)

    def answer(self, choose, listeners=LISTENERS, more=()):
        """`choose` takes a row's number, the trial and the listener. None is no answer."""
        rows = [
            (listener, trial.id, answer)
            for row, trial in self.trials
            for listener in listeners
            if (answer := choose(row, trial, listener))
        ]
        Path("test/answers").mkdir(exist_ok=True)
        with Path("test/answers/all.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("listener", "trial", "answer"), *rows, *more])
        return self

    def right(self, when=lambda row, trial, listener: True, **options):
        """`when` says whether the answer is the target, or with None that there is none."""

        def choose(row, *rest):
            right = when(row, *rest)
            return None if right is None else hears(self.task.items[row], right)

        return self.answer(choose, **options)

    def score(self, status=0):
        return stepeval("listen", "score", "test", "--json", status=status).json


def values(entry):
    return [entry[name] and entry[name]["value"] for name in ("judge", "listeners", "corrected")]


def test_with_every_row_rated_the_scores_are_the_tasks_own_nested_mean():
    items = [item for n, item in enumerate(ITEMS) if item.speaker != "en0" or n < 16]
    heard = [n % 3 == 0 or item.speaker == "en0" for n, item in enumerate(items)]
    found = Listening([100] * len(items), items=items).right(lambda n, *_: heard[n]).score()
    (entry,), own = found["scores"], score_rows(ACCURACY, items, [100 * x for x in heard])
    assert own.value != pytest.approx(100 * sum(heard) / len(heard), abs=1)
    assert (entry["task"], entry["system"], entry["metric"]) == (EMOTION, "a", "accuracy")
    assert values(entry) == pytest.approx([100, own.value, own.value])
    assert entry["listeners"].keys() == {"value", "low", "high"}


def test_a_judge_that_agrees_on_the_sample_gives_its_own_score_and_a_narrower_interval():
    items = grid(texts=40)
    judged = [100 * (n % 7 < 4) for n in range(len(items))]
    found = Listening(judged, items=items, rows=40).right(lambda n, *_: judged[n] > 0).score()
    (entry,) = found["scores"]
    judge, listeners, corrected = values(entry)
    assert abs(corrected - judge) < 0.5 < abs(listeners - judge)
    assert entry["judge_weight"] > 0.9
    widths = [entry[name]["high"] - entry[name]["low"] for name in ("corrected", "listeners")]
    assert 2 < widths[0] < 0.6 * widths[1]
    assert found["tasks"][0]["agreement"]["judge"]["value"] == 100
    assert "we drew 40 of 320 rows; 40 of their 40 trials got 200 answers" in found["methods"]


def test_failed_rows_count_exactly_and_rows_with_no_verdict_are_heard():
    first = [FAILED] * 12 + [100] * 36
    second = [None] * 24 + [0] * 24
    found = Listening(first, second, rows=24).right().score()
    (a, b), (difference,) = found["scores"], found["differences"]
    assert values(a) == pytest.approx([75, 75, 75])
    assert values(b) == pytest.approx([0, 100, 100])
    assert (difference["system"], difference["against"]) == ("b", "a")
    assert values(difference)[1:] == pytest.approx([25, 25])
    assert "leaves out 24 rows with no verdict" in found["warnings"][1]


def test_equal_answers_still_give_an_interval():
    found = Listening(RIGHT, RIGHT, rows=24).right().score()
    assert found["scores"][0]["corrected"] == {
        "value": 100,
        "low": pytest.approx(86, abs=1),
        "high": 100,
    }
    difference = found["differences"][0]["corrected"]
    assert (difference["value"], difference["low"]) == (0, pytest.approx(-14, abs=1))


def test_listeners_who_differ_widen_the_interval_though_every_row_has_the_same_mean():
    test = Listening(RIGHT)
    steady = test.right(lambda n, _, who: (n + LISTENERS.index(who)) % 5 < 3).score()["scores"][0]
    split = test.right(lambda n, _, who: LISTENERS.index(who) < 3).score()["scores"][0]
    assert values(steady) == values(split) == pytest.approx([100, 60, 60])
    assert steady["listeners"]["low"] > 50
    assert split["listeners"]["low"] < 10


@pytest.mark.parametrize(
    "who", [lambda n: "ann", lambda n: {"en": "ann", "zh": "bo"}[ITEMS[n].lang]]
)
def test_one_listener_for_a_language_gives_an_interval_over_texts_and_says_so(who):
    test = Listening(RIGHT).right(lambda n, _, name: n % 3 > 0 if name == who(n) else None)
    found = test.score()
    assert not found["scores"][0]["over_listeners"]
    assert "over texts only" in found["warnings"][0]
    assert "but not between listeners" in found["methods"]
    assert found["tasks"][0]["agreement"]["listeners"] is None
    assert "agreement is unknown" in stepeval("listen", "score", "test").stdout


@pytest.mark.parametrize(
    ("skipped", "said", "has_score"),
    [
        (lambda n: n % 3 == 0, "16 of 48 trials have no answer", True),
        (lambda n: ITEMS[n].lang == "zh", "no trial in the language zh", False),
    ],
)
def test_too_many_unanswered_trials_give_status_1(skipped, said, has_score):
    found = Listening(RIGHT).right(lambda n, *_: None if skipped(n) else True).score(status=1)
    assert said in found["incomplete"]
    assert found["methods"].startswith("INCOMPLETE")
    assert bool(found["scores"][0]["corrected"]) == has_score
    assert found["scores"][0]["languages"]["en"]["listeners"]["value"] == pytest.approx(100)
    table = stepeval("table", "a", "--listeners", "test", status=1)
    assert said in table.stdout


def test_one_unanswered_label_is_not_trusted_though_most_trials_are_answered():
    items = grid(texts=2, labels=("happy", "sad", *"cdef"))
    test = Listening([100] * len(items), items=items, kind="mos")
    found = test.answer(lambda n, *_: items[n].label != "sad" and "3").score(status=1)
    assert "8 of the 8 trials of the label sad" in found["incomplete"]


def test_uneven_answers_do_not_shift_the_weights_of_the_labels():
    def when(n, _, who):
        is_sad = ITEMS[n].label == "sad"
        return None if is_sad and (n < 16 or who != "ann") else is_sad

    assert values(Listening(RIGHT).right(when).score()["scores"][0])[1] == pytest.approx(50)


def test_a_listener_who_fails_a_check_is_listed_and_changes_no_score():
    test = Listening(RIGHT, checks=(ListenerCheck(id="beeps", kind="attention", accepted=("2",)),))
    checks = [(name, "beeps", 2 + (name == "ed")) for name in LISTENERS]
    found = test.right(lambda n, _, who: who != "ed", more=checks).score()
    assert values(found["scores"][0])[1] == pytest.approx(100)
    assert found["left_out"] == [{"listener": "ed", "reason": "failed 1 of 1 attention check"}]
    assert "5 listeners took part, and we left out 1" in found["methods"]
    assert "passed attention checks" in found["methods"]
    assert "| ed " in stepeval("listen", "score", "test").stdout
    assert "passed" not in test.right().score()["methods"]

    found = test.right(listeners=["ed"], more=checks[-1:]).score(status=1)
    assert values(found["scores"][0]) == [100, None, None]


def test_a_preference_follows_the_system_and_a_failure_loses():
    test = Listening([FAILED] * 8 + [100] * 40, [100] * 4 + [FAILED] * 20 + [100] * 24, kind="ab")
    found = test.answer(lambda n, trial, _: "ab"[trial.runs.index(1)]).score()
    second = 100 * (4 + 4 / 2 + 24) / 48
    assert [values(each) for each in found["scores"]] == [
        [None, pytest.approx(100 - second), None],
        [None, pytest.approx(second), None],
    ]
    assert found["differences"] == []
    assert "corrected" not in found["methods"]


def test_ratings_have_a_difference_and_no_corrected_score():
    test = Listening(RIGHT, RIGHT, kind="mos", rows=24)
    found = test.answer(lambda n, trial, who: str(2 + trial.runs[0] + (who == "ann"))).score()
    assert [values(each)[1] for each in found["scores"]] == pytest.approx([2.2, 3.2])
    assert values(found["differences"][0]) == [None, pytest.approx(1), None]
    assert found["methods"].count('The question was "How good?"') == 1


def test_the_table_and_the_report_show_the_scores_of_the_runs_that_were_heard():
    test = Listening(RIGHT, RIGHT).right(lambda n, trial, _: n % 4 < 2 + trial.runs[0])
    flags = "--listeners", "test"
    table = stepeval("table", "b", "a", "--langs", "all", "--json", *flags).json
    assert [each["source"] for each in table["columns"]] == ["judge", "listeners", "corrected"]
    cells = {each["system"]: each["cells"] for each in table["systems"]}
    for entry in test.score()["scores"]:
        assert [cell["value"] for cell in cells[entry["system"]]] == values(entry)
    assert "b minus a, corrected: +25.0 [" in table["caption"]
    header = next(csv.reader(stepeval("table", "b", "--format", "csv", *flags).stdout.split("\n")))
    assert f"{EMOTION} accuracy iter3 corrected low" in header
    assert len(set(header)) == len(header)

    stepeval("report", "b", "a", "-o", "report.html", "--public", *flags)
    section = re.search(r'card listeners">(.*?)</section>', Path("report.html").read_text(), re.S)
    rows = re.findall(r'class="whole">(.*?)</tr>', section[1], re.S)
    assert [re.findall(r"<td>(\S+)", row) for row in rows] == [
        ["100.0", "50.0", "50.0"],
        ["100.0", "75.0", "75.0"],
        ["+0.0", "+25.0", "+25.0"],
    ]
    assert "<bdi>a</bdi>" in rows[0]


@pytest.mark.parametrize("command", [["table"], ["report", "-o", "report.html"]])
def test_a_test_of_other_clips_is_refused_whatever_the_runs_are_called(command):
    test = Listening(RIGHT, RIGHT).right()
    *same, last = test.task.runs[1].outcomes
    remade = [*same, replace(last, clip=replace(last.clip, sha256="other"))]
    saved("b", task_from(ITEMS, remade, EMOTION), folder="again")
    flags = "--listeners", "test"
    for runs in (["again"], ["a", "again"]):
        assert "made from other runs" in stepeval(*command, *runs, *flags, status=2).stderr
    assert not Path("report.html").exists()


def test_a_test_that_make_wrote_is_scored_from_a_named_sheet():
    items = grid(texts=2, speakers=1)
    key, _ = make(*(run_with_clips(system, items) for system in ("old", "new")))
    lines = [
        f"{name};{trial.id};{(best if trial.runs[0] else worst)(trial)}"
        for name in LISTENERS
        for trial in key.trials
    ]
    Path("sheet.csv").write_text("\n".join(["Listener;Trial;Answer", *lines]))
    found = stepeval("listen", "score", "test", "sheet.csv", "--json").json
    assert [values(each) for each in found["scores"]] == [[100, 0, 0], [100, 100, 100]]
    assert found["tasks"][0]["agreement"]["judge"]["value"] == 50
    Path("test/answers").mkdir(exist_ok=True)
    Path("sheet.csv").rename("test/answers/sheet.csv")
    assert "new minus old" in stepeval("table", "old", "new", "--listeners", "test").stdout
