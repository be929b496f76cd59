"""The pinned download, against a loopback server that holds the real files."""

import json
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.suites.step_audio_edit.source import SHA256
from tests.standins import speech
from tests.standins.downloads import FileServer
from tests.support.benchmark import BENCHMARK, benchmark_rows, write_clips
from tests.support.commands import EMOTION, evaluate_system, on_files, run, scores, the_error
from tests.support.tasks import build_task

ROWS = "data/emotion.jsonl"


@pytest.fixture
def server(test_data, monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with FileServer(BENCHMARK) as server:
        monkeypatch.setenv("STEPEVAL_DATA_URL", server.url)
        yield server


def downloaded():
    return [path for path in Path("cache/data").rglob("*") if path.is_file()]


def test_the_pins_are_the_benchmarks(test_data):
    lines = (BENCHMARK / "SHA256SUMS").read_text().splitlines()
    assert {name: digest for digest, name in map(str.split, lines)} == SHA256


def test_a_run_downloads_once_with_a_progress_bar(server, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion"), [None])
    done = run("lm_eval", *on_files(EMOTION), "--limit", 4)
    assert "Downloading step-audio-edit" in done.stderr
    assert len(gemini.calls) == 4
    assert all(item.voice_audio.is_file() for item in build_task("emotion").item_set.items)
    assert set(server.requests.values()) == {1}


def test_a_transfer_that_is_cut_off_is_tried_again(server):
    server.cut_off[ROWS] = 2
    assert len(build_task("emotion").item_set.items) == 2000
    assert server.requests[ROWS] == 3


def test_a_transfer_that_is_always_cut_off_leaves_no_part_behind(server):
    server.cut_off[ROWS] = 3
    with pytest.raises(IncompleteError, match=r"emotion\.jsonl.*cut off.*data_dir"):
        build_task("emotion")
    assert downloaded() == []
    assert len(build_task("emotion").item_set.items) == 2000


def test_other_bytes_than_the_pinned_ones_are_refused(server):
    server.replaced[ROWS] = (BENCHMARK / ROWS).read_bytes().replace(b"sad", b"mad")
    with pytest.raises(IncompleteError, match="does not match the pinned checksum"):
        build_task("emotion")
    assert downloaded() == []


def test_a_damaged_copy_in_the_cache_is_fetched_again(server):
    build_task("emotion")
    next(path for path in downloaded() if path.name == "emotion.jsonl").write_text("{}")
    assert len(build_task("emotion").item_set.items) == 2000


def test_with_no_network_a_real_run_says_so_and_does_not_become_a_trial():
    Path("clips").mkdir()
    done = run("lm_eval", *on_files(EMOTION), status=1)
    assert "set data_dir" in the_error(done)
    assert done.stdout == ""


def test_after_fetch_a_run_needs_no_network(server, monkeypatch):
    tasks = f"{EMOTION},step_audio_edit_style"
    fetched = json.loads(run("stepeval", "fetch", "--tasks", tasks, "--json").stdout)["fetched"]
    assert len(fetched) == 2
    asked = sum(server.requests.values())
    monkeypatch.setenv("MINIMAX_API_KEY", speech.KEY)
    with speech.MiniMax() as service:
        settings = {"judge": "acoustic", "protocol": "iterative"}
        results = evaluate_system(tasks, "minimax", settings, base_url=service.url, limit=1)
    assert scores(results, EMOTION)["coverage"] == 100
    assert sum(server.requests.values()) == asked


def test_fetch_gets_the_models_that_a_run_names(small, models):
    arguments = "--tasks", EMOTION, "--model_args"
    done = run("stepeval", "fetch", *arguments, "system=piper")
    assert "ready: the models of system=piper" in done.stdout
    done = run("stepeval", "fetch", *arguments, "system=piper,voice=en_US-nobody-low", status=1)
    assert "Could not fetch the models of system=piper" in the_error(done)
