"""`rtf` and `first_audio`. A clock that only the system moves gives exact times."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stepeval_ext.core.items import Clip, Timing
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.engine.timings import timed_alike
from stepeval_ext.io.records import read_record
from stepeval_ext.stats.percentiles import clustered_percentile
from stepeval_ext.suites.common.added_metrics import ADDED_METRICS
from stepeval_ext.systems.worker import timing
from tests.standins.speech import KEY, OpenAISpeech
from tests.support import simulated
from tests.support.commands import EMOTION, evaluate, evaluate_system, scores, task_record
from tests.support.making import MARKER
from tests.support.records import stepeval

EN = "seed_tts_en"
SPEED = {"add_metrics": "rtf:first_audio"}
ROWS = SPEED | {"manifest": "rows.jsonl", "skip_metrics": "wer"}
SYSTEMS = """
import sys

clock = sys.modules["clock"]

def saying(text, seconds=0.5):
    return [sum(text.encode()), -1000] * int(seconds * 2000), 4000

class Streaming:
    '''Row N lasts N + 1 seconds. Its first piece takes N / 10 seconds, and the rest 1.'''

    def __init__(self):
        clock.now += 1000
        self.warm_up = 100

    def generate(self, request):
        n = int(request.id[3:])
        if n == 3:
            raise ValueError("cannot say it")
        clock.now, self.warm_up = clock.now + self.warm_up, 0
        yield [], 4000
        clock.now += n / 10
        yield saying(request.text)
        clock.now += 1
        yield saying("", n + 0.5)

class Batching:
    batch_size = 3

    def generate_batch(self, requests):
        clock.now += 6
        return [saying(request.text) for request in requests]
"""


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr("stepeval_ext.systems.worker.host.device_name", lambda: "H100")
    monkeypatch.setitem(sys.modules, "clock", clock)
    Path("systems.py").write_text(SYSTEMS)
    return clock


def test_warm_up_and_failed_clips_have_no_value_and_a_rerun_gives_the_same(clock):
    simulated.write_rows("rows.jsonl", 5)
    results = evaluate_system(EN, "systems.py:Streaming", ROWS)
    got, record = scores(results, EN), task_record(results)
    assert got["rtf"] == pytest.approx((1.1 + 1.2 + 1.4) / (2 + 3 + 5))
    assert (got["first_audio"], got["first_audio_p95"]) == pytest.approx((0.2, 0.38))
    assert (got["coverage"], got["failure_rate"], record.scores["rtf"].clips) == (100, 20, 3)
    assert "|timed:H100,batch_size=1|" in str(record.signature)
    again = evaluate_system(EN, "systems.py:Streaming", ROWS | {"reuse_clips": True})
    assert (scores(again, EN), task_record(again).signature) == (got, record.signature)

    path = results["stepeval"]["record"]
    table = stepeval("table", path, "--metrics", "rtf").stdout
    assert "0.370" in table
    assert "timed on H100,batch_size=1" in " ".join(table.split())


def test_a_batchs_time_is_shared_and_a_smaller_last_batch_is_left_out(clock, capsys):
    simulated.write_rows("rows.jsonl", 8)
    evaluate_system(EN, "systems.py:Batching", {"manifest": "rows.jsonl"}, predict_only=True)
    results = evaluate_system(EN, "systems.py:Batching", ROWS | {"reuse_clips": True})
    assert (scores(results, EN)["rtf"], scores(results, EN)["first_audio"]) == (6 / 1.5, 6)
    assert "from 3 of 8 clips, timed on H100,batch_size=3" in capsys.readouterr().err


def test_a_service_is_timed_one_call_at_a_time(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    simulated.write_rows("rows.jsonl", 4)
    with OpenAISpeech() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        results = evaluate_system(EN, "openai", ROWS, model="m", voice="coral")
    record = task_record(results)
    assert record.signature.timed_on == "service (1 call at once),batch_size=1"
    assert record.scores["first_audio"].clips == 3
    assert record.scores["first_audio"].value > 0


def test_ready_files_have_no_time_and_full_coverage(emotion_rows, gemini, capsys):
    got = scores(evaluate(EMOTION, settings=SPEED, limit=2), EMOTION)
    assert (got["coverage"], got["failure_rate"], got.get("rtf")) == (100, 0, None)
    before, _, after = capsys.readouterr().err.partition("ready files were not timed")
    assert ("calls" in before, "calls" in after, "timed" in after) == (False, True, False)


def test_rejudge_and_the_reports_keep_the_times(rows, gemini, quick_retries):
    results = evaluate_system(EMOTION, MARKER, SPEED, limit=3)
    path, old = results["stepeval"]["record"], task_record(results)
    stepeval("rejudge", path, "-o", "new", "--judge_model", "gemini-2.5-pro")
    (new,) = read_record(next(Path("new").rglob("record_*.json"))).tasks
    assert [new.scores[f"rtf_iter{n}"].clips for n in range(4)] == [2, 2, 3, 3]
    assert (new.scores, new.signature.timed_on) == (old.scores, old.signature.timed_on)
    other = evaluate_system(EMOTION, MARKER, SPEED, limit=3, name="other", devices="cpu:cpu")
    compared = stepeval("compare", path, other["stepeval"]["record"]).stdout
    assert "accuracy at iteration 3" in compared  # though they were timed on other devices
    stepeval("report", path, "-o", "report.html")


def test_each_iteration_has_the_times_of_one_device():
    def outcome(iteration, device):
        clip = replace(Clip(Path(), "", 1, 1), timing=Timing(1, 1, device, 1))
        return Outcome("id", iteration, clip, values={"rtf": 1, "wer": 0})

    outcomes = [outcome(0, "T4"), outcome(1, "T4"), outcome(1, "H100"), outcome(1, "H100")]
    kept, timed_on = timed_alike(outcomes, ADDED_METRICS["rtf"].criterion.metrics)
    assert timed_on == "iter0=T4,batch_size=1;iter1=H100,batch_size=1"
    assert [sorted(each.values) for each in kept].count(["rtf", "wer"]) == 3
    assert (kept[1].values, kept[1].clip.timing) == ({"wer": 0}, None)


@pytest.mark.parametrize(("percentile", "rows"), [(50, 30), (95, 200)])
def test_a_percentiles_interval_holds_the_true_one(percentile, rows):
    random, true = np.random.default_rng(0), -np.log(1 - percentile / 100)
    design = np.zeros(rows, np.intp), np.arange(rows)
    found = [
        clustered_percentile(random.exponential(size=rows), percentile, *design) for _ in range(400)
    ]
    assert 0.93 <= np.mean([each.low <= true <= each.high for each in found]) < 0.995
    few = np.zeros(5, np.intp), np.arange(5)
    assert clustered_percentile(np.arange(5.0), percentile, *few).low is None
