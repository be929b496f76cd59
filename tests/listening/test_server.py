"""`stepeval listen serve`: who gets which trials, what is saved, and what is refused."""

import json
import shutil
import signal
from collections import Counter
from datetime import datetime, timezone
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from stepeval_ext.listening.answers import read_answers
from stepeval_ext.listening.listeners import HOLD, Listeners, RefusedError
from tests.support.listening_sites import key_of, request, serving, written
from tests.support.records import stepeval

TEST = Path("test")
NOW = datetime(2026, 1, 2, tzinfo=timezone.utc)


@pytest.fixture
def key():
    """Twelve English trials and four Chinese ones."""
    return written(key_of("runs", langs=["en"] * 6 + ["zh"] * 2, trials_per_listener=4))


def real(key, trials):
    return {trial.id for trial in key.trials} & set(trials)


def take(key, name, languages=("en",), now=NOW, answers=None, attentive=True):
    """One listener, with a server that has just restarted. Returns the real trials given."""
    listeners = Listeners(TEST, key)
    trials = listeners.start(name, languages, now).trials
    checks = [check for check in key.checks if check.kind == "headphones" or check.id in trials]
    given = [(trial, "happy") for trial in real(key, trials)]
    for check in checks:
        wrong = next(label for label in ("happy", "sad") if label not in check.accepted)
        is_right = attentive or check.kind == "headphones"
        given.append((check.id, check.accepted[0] if is_right else wrong))
    for trial, answer in given[:answers]:
        assert listeners.code(name) is None
        listeners.answer(name, trial, answer, now)
    return real(key, trials)


@pytest.mark.parametrize("answers", [0, None], ids=["all at once", "one after another"])
def test_listeners_are_spread_evenly_over_the_trials_of_their_languages(key, answers):
    langs, counts = {trial.id: trial.lang for trial in key.trials}, Counter()
    for n, languages in enumerate([["en"], ["zh"], ["en"], ["zh"], *[["en", "zh"]] * 8]):
        trials = take(key, f"L{n}", languages, answers=answers)
        assert {langs[trial] for trial in trials} <= set(languages)
        counts.update(trials)
    assert counts == dict.fromkeys(langs, 3)


def test_a_listener_hears_no_row_twice_while_other_trials_need_answers_as_much():
    key = written(key_of("runs", langs=["en"] * 12, trials_per_listener=12), checks=False)
    rows = {trial.id: trial.item_id for trial in key.trials}
    for name in ("first", "second"):
        assert len({rows[trial] for trial in take(key, name, answers=0)}) == 12


def test_the_trials_of_those_who_leave_or_fail_go_to_the_next_listeners(key):
    take(key, "good")
    left, failed = take(key, "left", answers=2), take(key, "failed", attentive=False)
    assert take(key, "soon") == failed
    assert take(key, "later", now=NOW + HOLD) == left
    assert take(key, "left", now=NOW + HOLD) == left
    assert Listeners(TEST, key).code("left")


@pytest.mark.parametrize("kind", ["label", "mos", "ab"])
def test_no_listener_passes_with_one_answer_to_everything_wherever_they_stop(kind):
    key = written(key_of("runs", kind, ["en"] * 4, trials_per_listener=2))
    listeners = Listeners(TEST, key)
    headphones = {check.id: check.accepted[0] for check in key.checks if check.kind[0] == "h"}
    for answer, checks_heard, n in product(key.trials[0].values, (1, 2), range(3)):
        name = f"{answer}-{checks_heard}-{n}"
        trials = listeners.start(name, ["en"], NOW).trials
        checks = sorted(set(trials) - real(key, trials))
        assert len({check.accepted for check in key.checks if check.id in checks}) == 2
        heard = [*real(key, trials), *checks[:checks_heard]]
        for trial, given in (headphones | dict.fromkeys(heard, answer)).items():
            listeners.answer(name, trial, given, NOW)
    assert read_answers(TEST, key, []).left_out.keys() == listeners.assignments.keys()


def test_a_change_of_languages_takes_back_only_the_answers_in_those_that_were_dropped():
    key = written(key_of("runs", langs=["en", "ar", "fr"]), checks=False)
    langs = {trial.id: trial.lang for trial in key.trials}
    listeners = Listeners(TEST, key)
    trials = listeners.start("ann", ["en", "ar"], NOW).trials
    for trial in {langs[trial]: trial for trial in trials}.values():
        listeners.answer("ann", trial, "sad", NOW)
    assert listeners.start("ann", ["fr"], NOW).trials == trials  # as from an older tab
    changed = listeners.start("ann", ["en", "fr"], NOW, may_change=True)
    assert Counter(map(langs.get, changed.trials)) == {"en": 2, "fr": 2}
    (kept,) = read_answers(TEST, key, []).kept
    assert langs[kept.trial] == "en"
    restarted = Listeners(TEST, key)
    assert (restarted.assignments["ann"], restarted.answered("ann")) == (
        changed,
        {kept.trial: "sad"},
    )


def test_an_incomplete_last_line_costs_no_other_answer(key, capsys):
    take(key, "before")
    for name in ("answers.jsonl", "listeners.log"):
        with (TEST / name).open("ab") as file:
            file.write('{"listener":"李'.encode()[:-1])
    take(key, "after")
    assert "answers.jsonl that are not complete rows: 10." in capsys.readouterr().err
    assert all(map(Listeners(TEST, key).code, ["before", "after"]))
    assert Counter(a.listener for a in read_answers(TEST, key, []).kept) == {
        "before": 4,
        "after": 4,
    }


def test_the_number_of_listeners_is_bounded(key, monkeypatch):
    monkeypatch.setattr("stepeval_ext.listening.listeners.MAX_LISTENERS", 1)
    assert take(key, "first", answers=1) == take(key, "first")
    with pytest.raises(RefusedError, match="limit of 1 listeners"):
        take(key, "second")


def test_the_command_serves_only_the_site_and_saves_only_real_answers(key):
    (TEST / "site/link.json").symlink_to("../key.json")
    name = '=1+1 <b>李"'
    with serving(TEST) as server:
        assert server.url.startswith("http://127.0.0.1:")
        audio = next(TEST.glob("site/audio/*"))
        part = request(server, f"/audio/{audio.name}", Range="bytes=0-1")
        assert part == (206, b"RI")
        for path in ["key.json", "../key.json", "%2e%2e/key.json", "..%2fkey.json", "link.json"]:
            assert request(server, f"/{path}")[0] in (403, 404)
        assert request(server, "/audio/")[0] == 403

        start = {"listener": name, "languages": ["zh"]}
        share = json.loads(request(server, "/api/start", start)[1])
        assert share["code"] is None
        row = {"listener": name, "trial": min(real(key, share["trials"])), "answer": "sad"}
        english = next(trial.id for trial in key.trials if trial.lang == "en")
        refused = [
            *(row | {field: "other"} for field in row),
            row | {"trial": english},
            row | {"answer": ["sad"]},
            "[" * 2000,
            b"\xff",
        ]
        assert [request(server, "/api/answer", body)[0] for body in refused] == [400] * 7
        for listener in (" ", "x" * 101, "a\nb", "\ud800"):
            assert request(server, "/api/start", start | {"listener": listener})[0] == 400
        assert request(server, "/api/start", {"listener": "x", "languages": ["fr"]})[0] == 400
        assert request(server, "/api/answer", row | {"more": "x" * 20_000})[0] == 413
        assert request(server, "/api/answer", row, **{"Content-Type": "text/plain"})[0] == 415

        (TEST / "answers.jsonl").mkdir()  # so that it cannot be written
        assert request(server, "/api/answer", row)[0] == 503
        (TEST / "answers.jsonl").rmdir()
        for answer, counts in (("sad", True), ("sad", True), ("happy", False)):
            reply = json.loads(request(server, "/api/answer", row | {"answer": answer})[1])
            assert reply == share | {"answered": [row["trial"]], "counts": counts}
        (line,) = (TEST / "answers.jsonl").read_bytes().splitlines()
        assert json.loads(line).items() >= row.items()

        assert "being served already" in stepeval("listen", "serve", TEST, status=2).stderr
        shutil.copytree(TEST, "copy")
        taken = stepeval("listen", "serve", "copy", "--port", urlsplit(server.url).port, status=2)
        assert "Give another --port" in taken.stderr

        server.send_signal(signal.SIGINT)
        stdout, stderr = server.communicate()
    assert server.returncode == 0
    assert json.loads(stdout) == {"url": server.url, "answers": "test/answers.jsonl"}
    assert "0 of 1 listener finished; 0 of 16 trials have their 3 answers" in stderr
    assert "Traceback" not in stderr


def test_a_folder_that_is_not_one_whole_test_is_refused(key):
    def error(*arguments):
        return stepeval("listen", "serve", *arguments, "--port", 0, "--json", status=2).json[
            "error"
        ]

    assert "holds no key.json" in error(TEST / "site")
    assert "--host is empty" in error(TEST, "--host", "")
    written(key_of("runs"), "other")
    shutil.copy("other/key.json", TEST)
    assert "two different tests" in error(TEST)
    (TEST / "site/test.js").write_text("const TEST = {")
    assert "test.js is damaged" in error(TEST)
