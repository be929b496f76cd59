"""Workers, shards and Ray."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.engine.workers.worker import WORKER_FOLDER
from stepeval_ext.systems.worker.node import Node
from tests.support.benchmark import read_jsonl
from tests.support.commands import (
    EMOTION,
    evaluate_system,
    record_of,
    run,
    scores,
    the_error,
)
from tests.support.making import (
    BARE_PYTHON,
    CHECKED,
    MARKER,
    MARKER_FILE,
    NO_JUDGE,
    logged,
    marked,
    said,
)


@pytest.mark.parametrize(
    ("trouble", "detail"), [("crash", "signal 9"), ("hang", "no reply in 1 s")]
)
def test_a_clip_that_keeps_killing_its_worker_fails_alone(rows, gemini, trouble, detail):
    poisoned = rows[2]["id"]
    arguments = {"python": BARE_PYTHON, "trouble": trouble, "trouble_at": f"edit {poisoned}"}
    results = evaluate_system(EMOTION, MARKER, {"clip_timeout": 1}, **arguments)
    assert said(results) == marked(rows) | {
        (poisoned, n): "the system crashed or hung" for n in (1, 2, 3)
    }
    assert any(detail in str(o.failure) for o in record_of(results).tasks[0].outcomes)
    assert scores(results, EMOTION)["accuracy"] == 87.5
    assert scores(results, EMOTION)["coverage"] == 100
    assert len(logged("load")) == 4


def test_a_worker_that_dies_on_every_clip_stops_the_run_and_scores_nothing(rows, gemini):
    with pytest.raises(IncompleteError, match=r"fails whatever the row.*signal 9"):
        evaluate_system(EMOTION, MARKER, python=BARE_PYTHON, trouble="crash", limit=2)


def kill_a_worker_soon():
    log = Path("marker.log").absolute()

    def wait_and_kill():
        while not (log.exists() and '"edit"' in log.read_text()):
            time.sleep(0.01)
        os.kill(read_jsonl(log)[-1]["pid"], signal.SIGKILL)

    threading.Thread(target=wait_and_kill, daemon=True).start()


def test_each_device_gets_a_worker_and_killing_one_loses_no_clip(rows, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,GPU-6")
    kill_a_worker_soon()
    results = evaluate_system(EMOTION, MARKER, NO_JUDGE, devices="0:2:cpu", seconds=0.1)
    assert said(results) == marked(rows)
    assert {load["gpu"] for load in logged("load")} == {"4", "GPU-6", ""}
    assert len(logged("generate", "edit")) in (33, 34)  # a new worker may need a probe first
    with pytest.raises(InputError, match="leaves this job 3"):
        evaluate_system(EMOTION, MARKER, NO_JUDGE, devices=3)


def test_the_other_workers_go_on_when_one_cannot_load(rows, capsys):
    broken = {"trouble": "no gpu", "trouble_at": 1, "seconds": 0.05}
    assert said(evaluate_system(EMOTION, MARKER, NO_JUDGE, devices="0:1", **broken)) == marked(rows)
    assert "no such GPU" in capsys.readouterr().err


def test_a_bad_gpu_costs_no_clip(rows, capsys):
    broken = {"trouble": "bad gpu", "trouble_at": 1, "seconds": 0.1}
    assert said(evaluate_system(EMOTION, MARKER, NO_JUDGE, devices="0:1", **broken)) == marked(rows)
    assert "a worker failed, and is replaced: RuntimeError: CUDA" in capsys.readouterr().err


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_shards_split_the_rows_and_a_last_run_scores_the_whole(rows, gemini, numbers):
    for number in numbers:
        results = evaluate_system(EMOTION, MARKER, shard=f"{number}/3")
        assert scores(results, EMOTION) == {}
        assert len(logged()) in (1 + 2 * 4, 1 + 3 * 4)
    assert gemini.urls == []
    assert not Path("cache/store.sqlite").exists()
    results = evaluate_system(EMOTION, MARKER)
    assert said(results) == marked(rows)
    assert scores(results, EMOTION)["accuracy"] == 100
    assert len(logged()) == 1 + CHECKED


def test_a_shard_with_no_rows_is_no_error(rows):
    assert said(evaluate_system(EMOTION, MARKER, limit=1, shard="2/4", export_dir="out")) == {}


def test_a_ray_address_that_nobody_answers_fails_at_once(rows):
    with pytest.raises(IncompleteError, match=r"Cannot reach Ray at 127\.0\.0\.1:9"):
        evaluate_system(EMOTION, MARKER, NO_JUDGE, ray="127.0.0.1:9")


def test_a_node_without_the_source_is_sent_it():
    shutil.copy(MARKER_FILE, "mine.py")
    files = {f"worker/{file.name}": file.read_bytes() for file in WORKER_FOLDER.glob("*.py")}
    files["source/mine.py"] = MARKER_FILE.read_bytes()
    originals = {"source/mine.py": str(Path("mine.py").absolute())}
    node = Node()
    assert node.unpack(files, originals, ".") is None
    Path("mine.py").write_text("an older version")
    copy = Path(node.unpack(files, originals, "."), "source")
    about = {"module": str(copy / "mine.py"), "name": "Marker", "roots": [], "arguments": {}}
    about["identity"] = ""
    described, _ = node.request(sys.executable, ({"do": "describe", **about}, []), 60)
    node.stop()
    assert (described["generate"], described["edit"]) == (True, True)
    assert not copy.exists()


@pytest.mark.parametrize(("system", "extra"), [(f"{MARKER},ray=auto", "ray"), ("piper", "piper")])
def test_a_missing_extra_gives_the_install_command(rows, system, extra):
    settings = json.dumps(NO_JUDGE | {"lang": "en"})
    arguments = "--model_args", f"system={system}", "--metadata", settings
    done = run("lm_eval", "--tasks", EMOTION, *arguments, status=2)
    assert f"pip install '.[{extra}]'" in the_error(done)
