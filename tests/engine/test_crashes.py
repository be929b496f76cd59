"""Real processes, killed, interrupted, out of disk, or side by side."""

import json
import random
import resource
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.standins.gemini import OVERLOADED, Error
from tests.standins.judge import DROP, repeat_the_clip
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.commands import EMOTION, on_files, results_in, run, scores, start, the_error


@pytest.fixture
def arguments(benchmark):
    def verdict(row, iteration):
        return row["task_sub"] if row["position"] % 3 else "natural"

    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [3], verdict)
    return (*on_files(EMOTION), "--output_path", "out")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def stored_replies():
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        return [reply for (reply,) in db.execute("SELECT reply FROM answers")]


def test_killed_twenty_times_under_faults_it_ends_as_an_unbroken_run_does(arguments, gemini):
    workers, chance, paid = 8, random.Random(0), []

    def flaky(call):
        if chance.random() < 0.1:
            return chance.choice([OVERLOADED, Error(500, "INTERNAL", "Try again."), DROP])
        paid.append(call.says)
        return json.dumps({"emotion": call.says.split()[0], "clip": call.says})

    gemini.script, gemini.latency = flaky, 0.3
    command = "lm_eval", *arguments, "--limit", 300, "--metadata", f'{{"num_workers": {workers}}}'
    kept = set()
    for _ in range(20):
        before = len(paid)
        enough = len(gemini.calls) + chance.randint(1, 20)
        with start(*command) as process:
            until(lambda enough=enough: len(gemini.calls) >= enough)
            process.kill()
        until(lambda: gemini.in_flight == 0)
        asked = set(paid[before:])
        assert not asked & kept
        kept = {json.loads(reply)["clip"] for reply in stored_replies()}
        assert len(asked - kept) <= workers
    assert 50 < len(kept) < 300

    before = len(paid)
    run(*command)
    assert not set(paid[before:]) & kept
    gemini.script, gemini.latency = repeat_the_clip, 0
    broken = scores(results_in("out"), EMOTION)
    run("lm_eval", *arguments, "--limit", 300, "--metadata", '{"cache_dir": "fresh"}')
    assert scores(results_in("out"), EMOTION) == broken
    assert 0 < broken["accuracy"] < 100 == broken["coverage"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_keeps_the_calls_in_flight_and_writes_the_record(arguments, gemini, stop):
    gemini.latency = 1
    process = start("lm_eval", *arguments)
    until(lambda: len(gemini.calls) >= 10)
    process.send_signal(stop)
    time.sleep(0.1)
    if stop == signal.SIGTERM:
        process.send_signal(stop)  # as `timeout` does
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "Traceback" not in errors
    assert "Run the same command again" in errors
    assert 10 <= len(stored_replies()) == len(gemini.calls) < 2000
    assert len(list(Path("out").rglob("record_*.json"))) == 1


def test_a_second_ctrl_c_does_not_wait(arguments, gemini):
    gemini.latency = 3600
    process = start("lm_eval", *arguments, cold=True)
    until(lambda: gemini.calls)
    process.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def test_a_full_disk_stops_the_calls_and_costs_only_those_in_flight(arguments, gemini):
    command = "lm_eval", *arguments, "--limit", 100, "--metadata", '{"num_workers": 4}'

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = run(*command, status=1, preexec_fn=small_disk)
    assert "Check that its disk has space" in the_error(done)
    assert 0 < len(stored_replies()) < 100
    run(*command)
    assert 100 < len(gemini.calls) <= 100 + 4


def test_a_file_that_cannot_be_written_whole_keeps_its_old_contents(emotion_rows, gemini):
    rows = [{"audio_path": str(path), "note": "x" * 9000} for path in Path("clips").rglob("*.wav")]
    Path("rows.jsonl").write_text(json.dumps(rows[:1]))
    run("stepeval", "judge", "rows.jsonl", "emotion")
    before = Path("rows_gemini.jsonl").read_bytes()
    Path("rows.jsonl").write_text(json.dumps(rows))
    run("stepeval", "judge", "rows.jsonl", "emotion", "--output", "all.jsonl")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = run("stepeval", "judge", "rows.jsonl", "emotion", status=1, preexec_fn=small_disk)
    assert "Could not write rows_gemini.jsonl" in the_error(done)
    assert Path("rows_gemini.jsonl").read_bytes() == before
    assert not list(Path().glob(".*.tmp"))


def test_two_runs_that_overlap_share_a_store_and_pay_for_nothing_twice(arguments, gemini):
    gemini.latency = 4
    runs = [start("lm_eval", *arguments, "--limit", limit) for limit in (60, 90)]
    errors = [process.communicate(timeout=120)[1] for process in runs]
    assert [process.returncode for process in runs] == [0, 0], errors
    assert not any("waiting for another" in text for text in errors)
    assert Counter(Counter(call.says for call in gemini.calls).values()) == {1: 90}


def test_a_service_that_is_not_there_stops_the_run(arguments, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "any-key")
    message = the_error(run("lm_eval", *arguments, status=1))
    assert "service is not answering" in message
    assert "http://127.0.0.1:9" in message
