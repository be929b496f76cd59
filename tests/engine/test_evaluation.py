"""`Evaluation` on its own: rows in waves, and clips judged as soon as they are made."""

import multiprocessing
import re
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.clip_state import RowClip, TaskClips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.systems import make_system
from tests.standins.gemini import OVERLOADED, Error
from tests.standins.judge import repeat_the_clip
from tests.support.commands import EMOTION, evaluate_system, record_of, run, scores, start
from tests.support.making import MARKER, logged
from tests.support.tasks import build_task

pytestmark = pytest.mark.usefixtures("quick_retries")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def on_files(task):
    return Evaluation(task.settings, make_system({"system": "files", "path": "clips"}), [task])


def test_it_needs_no_lm_eval(emotion_rows, gemini):
    code = (
        "import sys; sys.path.append(sys.argv[1]); sys.modules['lm_eval'] = None\n"
        "from stepeval_ext.engine.evaluation import Evaluation\n"
        "from stepeval_ext.systems import make_system\n"
        "from tests.support.tasks import build_task\n"
        "task, system = build_task('emotion'), make_system({'system': 'files', 'path': 'clips'})\n"
        "with Evaluation(task.settings, system, [task]) as evaluation:\n"
        "    record = evaluation.run({task.name: task.item_set.items})\n"
        "print(record.tasks[0].scores['accuracy'].value)"
    )
    assert run("python", "-c", code, Path(__file__).parents[2]).stdout == "100.0\n"


class InWaves:
    """A stopping rule that runs so many rows at each wave."""

    def __init__(self, *sizes):
        self.sizes, self.seen = list(sizes), []

    def rows_to_run(self, task, items, interleaved):
        return items

    def first_wave(self, planned):
        self.items = planned.tasks[0].items
        return self.next_wave(planned)

    def next_wave(self, so_far):
        self.seen.append(sum(bool(each.verdicts) for each in so_far.tasks[0].outcomes))
        return {EMOTION: self.items[: self.sizes.pop(0)]} if self.sizes else None

    def with_decisions(self, record):
        return record


def test_waves_and_clips_that_exist_give_the_record_of_one_batch(emotion_rows, gemini):
    task, rule = build_task("emotion"), InWaves(3, 5, 8)
    items = task.item_set.items
    with on_files(task) as evaluation:
        in_waves = evaluation.run({EMOTION: items}, rule)
    with on_files(task) as evaluation:
        at_once = evaluation.run({EMOTION: items})
    assert rule.seen == [0, 6, 10, 16]
    assert in_waves.tasks == at_once.tasks
    assert (len(gemini.calls), in_waves.spending.answers, at_once.spending.reused) == (16, 16, 16)
    ready = [
        RowClip(item, n, inspect_clip(Path(f"clips/iter_{n}/{item.id}.wav").absolute()))
        for item in items
        for n in (1, 0)
    ]
    with Evaluation(task.settings) as existing:
        (scored,) = existing.score(TaskClips(task, ready))
    assert (scored.outcomes, len(gemini.calls)) == (at_once.tasks[0].outcomes, 16)


def test_an_error_while_clips_are_being_made_stores_the_calls_in_flight(rows, gemini, monkeypatch):
    def add_two_clips(cache_dir, wav):
        if len(logged("generate")) > 2:
            until(lambda: gemini.calls)
            raise ZeroDivisionError
        return add_clip(cache_dir, wav)

    monkeypatch.setattr("stepeval_ext.engine.generation.making.add_clip", add_two_clips)
    gemini.latency = 1
    with pytest.raises(ZeroDivisionError):
        evaluate_system(EMOTION, MARKER)
    assert 1 <= stored_answers() == len(gemini.calls) <= 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sigterm_is_left_to_a_forked_child_and_to_a_program_that_handles_it(emotion_rows):
    task = build_task("emotion")
    with on_files(task):
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=signal.raise_signal, args=[signal.SIGTERM])
        child.start()
        child.join()
    assert child.exitcode == -signal.SIGTERM
    assert signal.signal(signal.SIGTERM, signal.SIG_IGN) is signal.SIG_DFL
    with on_files(task):
        assert signal.signal(signal.SIGTERM, signal.SIG_DFL) is signal.SIG_IGN


def stored_answers():
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        return db.execute("SELECT count(*) FROM answers").fetchone()[0]


def clips_made_at_each_call(gemini, settings=None):
    made = []

    def script(call):
        made.append(len(logged("generate", "edit")))
        return repeat_the_clip(call)

    gemini.script = script
    results = evaluate_system(EMOTION, MARKER, settings, seconds=0.05)
    assert scores(results, EMOTION)["accuracy"] == 100
    assert (record_of(results).spending.answers, record_of(results).spending.reused) == (32, 0)
    return made


def test_a_remote_judge_gets_clips_while_the_system_makes_more(rows, gemini):
    assert clips_made_at_each_call(gemini)[0] < 32


def test_on_a_network_disk_judging_waits_so_that_other_runs_need_not(rows, gemini, monkeypatch):
    monkeypatch.setattr("stepeval_ext.engine.cache.store.is_local", lambda folder: False)
    assert clips_made_at_each_call(gemini)[0] == 32


def test_a_local_judge_waits_until_the_system_is_done(rows, monkeypatch):
    made = []
    monkeypatch.setattr(
        "stepeval_ext.judges.acoustic.Prototypes.nearest",
        lambda *_: made.append(len(logged("generate", "edit"))) or "sad",
    )
    evaluate_system(EMOTION, MARKER, {"judge": "acoustic"}, seconds=0.02)
    assert set(made) == {32}


def test_a_wrong_key_stops_the_making_of_clips(rows, gemini):
    gemini.script = lambda call: Error(403, "PERMISSION_DENIED", "No.")
    with pytest.raises(InputError, match="refused access"):
        evaluate_system(EMOTION, MARKER, seconds=0.5)
    assert 0 < len(logged("generate", "edit")) < 32


def test_a_short_outage_while_clips_are_being_made_loses_no_verdict(rows, gemini):
    # Fewer clips fail than it takes to notice an outage, and they use up their attempts.
    gemini.script = lambda call: (
        OVERLOADED if len(logged("generate", "edit")) < 15 else repeat_the_clip(call)
    )
    assert scores(evaluate_system(EMOTION, MARKER, seconds=0.1), EMOTION)["coverage"] == 100


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_while_clips_are_being_made_stores_the_calls_in_flight(rows, gemini, stop):
    gemini.latency = 2
    arguments = "--tasks", EMOTION, "--model_args", f"system={MARKER},seconds=0.5"
    process = start("lm_eval", *arguments)
    until(lambda: gemini.calls)
    process.send_signal(stop)
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors) == (1, False)
    assert 0 < stored_answers() == len(gemini.calls) < 32


def test_making_and_judging_share_one_display_and_one_time_to_finish(
    rows, gemini, monkeypatch, capsys
):
    monkeypatch.setattr("stepeval_ext.io.console.LOG_EVERY_SECONDS", 0)
    evaluate_system(EMOTION, MARKER, seconds=0.02)
    line = r"Making clips \d+/32, Judging \d+/32, 0:00:\d\d left(?!.*left)"
    assert re.search(line, capsys.readouterr().err)
