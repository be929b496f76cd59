"""Measures and local judges on several devices, and on Ray."""

import json
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Question
from stepeval_ext.core.measures import LocalModel, MeasureSpec
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.models import loaded
from stepeval_ext.engine.models.batches import BatchRunner, ModelJob
from stepeval_ext.engine.models.host import JudgeWork, MeasureWork, ModelHost, call_message
from stepeval_ext.engine.models.model_workers import ModelWorkers
from stepeval_ext.engine.workers import pool
from stepeval_ext.engine.workers.work_queue import WorkQueue
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.judges import make_judge
from tests.support import simulated
from tests.support.clips import write_clip
from tests.support.cluster import RAY_VARIABLES, kill_node_of, ray_cluster
from tests.support.commands import (
    EMOTION,
    evaluate,
    failures,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.making import logged

EN = "seed_tts_en"
SPEAKER, JUDGE = f"{simulated.__file__}:Speaker", f"{simulated.__file__}:Judge"
MEASURED = {"manifest": "rows.jsonl", "asr_model": f"{simulated.__file__}:Ears"}


@pytest.fixture
def texts(monkeypatch):
    """Sixteen rows, with their clips in `clips`."""
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    rows = simulated.write_rows("rows.jsonl", 16)
    for row in rows:
        write_clip(Path(f"clips/{row['id']}.wav"), row["text"], seconds=0.5)
    return [row["text"] for row in rows]


def transcripts(results):
    return [each.measurements.get("transcript") for each in task_record(results).outcomes]


def trouble(monkeypatch, what, at="none"):
    monkeypatch.setenv("TROUBLE", what)
    monkeypatch.setenv("TROUBLE_AT", at)


def test_each_gpu_loads_the_model_once_and_results_are_stored(texts, monkeypatch):
    monkeypatch.setenv("MODEL_SECONDS", "0.3")
    arguments = "--model_args", "system=files,path=clips,devices=0:1:1:cpu"
    command = "lm_eval", "--tasks", EN, *arguments, "--metadata", json.dumps(MEASURED), "-o", "out"
    run(*command)
    assert transcripts(results_in("out")) == texts
    assert sorted(load["gpu"] for load in logged("load ears")) == ["0", "1"]
    assert len(logged()) == 2 + len(texts)
    assert (transcripts(evaluate(EN, settings=MEASURED)), logged()) == (texts, [])


@pytest.mark.parametrize("devices", ["", ",devices=cpu"])
def test_tasks_that_decode_in_different_ways_share_one_recogniser(texts, devices):
    settings = MEASURED | {"manifest": "sample", "skip_metrics": "voice_similarity:dnsmos_p808"}
    run(
        "lm_eval", "--tasks", f"{EN},cv3_hard", "--model_args", f"system={SPEAKER}{devices}",
        "--metadata", json.dumps(settings), "-o", "out",
    )  # fmt: skip
    assert len(logged("load ears")) == 1


def test_the_setting_device_keeps_measures_in_this_process(texts, monkeypatch):
    monkeypatch.setattr("stepeval_ext.engine.evaluation.best_device", lambda: None)
    evaluate(EN, arguments={"devices": "0:1"}, settings=MEASURED | {"device": "cpu"})
    assert {each["pid"] for each in logged()} == {os.getpid()}


@pytest.mark.parametrize("fault", ["crash", "CUDA error: no kernel", "a library is missing"])
def test_a_bad_gpu_costs_no_value(texts, monkeypatch, fault):
    trouble(monkeypatch, fault, at="1")
    monkeypatch.setenv("MODEL_SECONDS", "0.1")
    results = evaluate(EN, arguments={"devices": "0:1"}, settings=MEASURED)
    assert transcripts(results) == texts
    assert "1" in {each["gpu"] for each in logged("transcribe")}


def test_a_clip_that_keeps_killing_its_worker_is_left_out_alone(texts, monkeypatch):
    trouble(monkeypatch, "crash", at=texts[3])
    results = evaluate(EN, arguments={"devices": "cpu"}, settings=MEASURED | {"min_coverage": 0})
    assert transcripts(results) == [*texts[:3], None, *texts[4:]]
    assert failures(results) == {"the model's worker crashed or hung": 1}


def test_a_model_that_no_worker_can_load_gives_one_error(texts, monkeypatch, capsys):
    trouble(monkeypatch, "no weights")
    with pytest.raises(InputError, match="could not be loaded: OSError: no weights"):
        evaluate(EN, arguments={"devices": "0:1"}, settings=MEASURED)
    assert "no weights" not in capsys.readouterr().err


def test_a_local_judge_uses_every_gpu_and_survives_a_crash(emotion_rows, monkeypatch):
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    alone = evaluate(EMOTION, settings={"judge": JUDGE, "cache_dir": "other"})
    logged()
    trouble(monkeypatch, "crash", at="2")
    monkeypatch.setenv("MODEL_SECONDS", "0.3")
    spread = evaluate(EMOTION, arguments={"devices": "0:1:2"}, settings={"judge": JUDGE})
    assert task_record(spread).outcomes == task_record(alone).outcomes
    assert task_record(spread).signature == task_record(alone).signature
    assert scores(spread, EMOTION)["coverage"] == 100
    loads = [load["gpu"] for load in logged("load judge")]
    assert (loads.count("0"), loads.count("1"), set(loads)) == (1, 1, {"0", "1", "2"})


def test_on_three_ray_nodes_no_clip_or_value_is_lost_with_a_node(texts, extras, monkeypatch):
    """One node is killed while clips are made, and another while they are measured."""
    monkeypatch.setenv("MODEL_SECONDS", "0.5")
    simulated.write_rows("rows.jsonl", len(texts), voice_audio="clips/row0.wav", voice_text="a")
    settings, ended = MEASURED | {"skip_metrics": "voice_similarity"}, threading.Event()

    def kill_nodes():
        for call in ("generate", "transcribe"):
            while not any(kill_node_of(each["pid"]) for each in logged(call)[-1:]):
                assert not ended.wait(0.05), f"no other node than the head got to {call}"

    arguments = f"system={SPEAKER},seconds=0.5,ray="
    with ray_cluster(cpus=1, nodes=3) as address, ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill_nodes)
        try:
            done = run(
                "lm_eval", "--tasks", EN, "--model_args", arguments + address, "-o", "out",
                "--metadata", json.dumps(settings), env=os.environ | RAY_VARIABLES,
            )  # fmt: skip
        finally:
            ended.set()
        killing.result()
    results = results_in("out")
    assert (transcripts(results), failures(results)) == (texts, {})
    assert done.stderr.count("was lost with its Ray node") >= 2
    # Audio travels with each call, so no path of this machine reaches a worker.
    assert all("stepeval-" in each["path"] for each in logged("generate", "transcribe"))


@pytest.mark.parametrize("threads", [1, 2])
def test_no_job_stays_with_a_worker_that_waits_for_a_node(monkeypatch, threads):
    """A worker dies, and no node is free for the next. The other worker must get its jobs."""
    monkeypatch.setattr(pool, "_FIRST_NODE_WAIT_SECONDS", 0.01)
    all_sent, gone, over = threading.Barrier(threads + 1), threading.Event(), threading.Event()

    def dying(message, timeout):
        if message:
            all_sent.wait()
        return {"died": "was killed by signal 15"} if message else {}, []

    def pending(message, timeout):
        gone.set()
        return {"died": over.wait()}, []

    def healthy(message, timeout):
        if not message:
            all_sent.wait()
            gone.wait()
        return {}, []

    def worker(request):
        return SimpleNamespace(
            request=request, stop=lambda: None, waits_for_node=request is pending
        )

    def work(slot, deliver):
        def call(batch):
            fields, _ = slot.request(batch, 1)
            return [Failure("service", "died")] if fields else batch

        BatchRunner(jobs, 1, attempts=9).run(call, deliver)

    jobs, results = WorkQueue(ModelJob(n) for n in range(4)), []
    factories = map(worker, [dying, pending]).__next__, lambda: worker(healthy)
    with ExitStack() as stack:
        stack.callback(over.set)
        stack.callback((workers := pool.WorkerPool("It", factories, None)).stop)
        workers.run(jobs, lambda job, result: results.append(result), *[work] * threads)
    assert sorted(results) == [0, 1, 2, 3]


@pytest.mark.parametrize(("there", "shown"), [(None, "none"), ("0.0.1", "0.0.1")])
def test_rays_nodes_need_this_version_of_stepeval(there, shown):
    found = {"10.0.0.1": version("stepeval"), "10.0.0.2": there}
    cluster = SimpleNamespace(versions=lambda package, devices: found)
    with pytest.raises(InputError, match=rf"need stepeval .* 10\.0\.0\.2 has {shown}\. Install"):
        ModelWorkers((), cluster, Settings()).check()


def test_a_node_gets_the_audio_and_refuses_other_weights(texts, tmp_path):

    def reply(work, batch):
        message = call_message(work, batch, send_audio=True)
        Path("clips/row0.wav").unlink(missing_ok=True)
        return pickle.loads(ModelHost(tmp_path).answer(*message)[1][0])

    settings = Settings(judge=JUDGE, cache_dir="absent")
    question = Question(("Which?", inspect_clip(Path("clips/row0.wav").absolute())))
    (answer,) = reply(JudgeWork(make_judge(settings).identity, settings), [question])
    assert json.loads(answer.reply) == {"emotion": texts[0]}
    spec = MeasureSpec("transcript", LocalModel("asr_model", "local@1", Path("clips")))
    assert "found other files for asr_model=clips" in str(reply(MeasureWork(spec, "local@1"), []))


class Gpu:
    """Has room for so many clips at once, less ten for each loaded model."""

    def __init__(self, room):
        self.room, self.loads, self.held, self.batches = room, [], 0, []

    def measure(self, spec):
        gpu = self

        class Model:
            is_loaded = False

            def compute(self, batch):
                if not self.is_loaded:
                    self.is_loaded, gpu.held = True, gpu.held + 10
                    gpu.loads.append(spec.kind)
                gpu.batches.append(len(batch))
                if gpu.held + len(batch) > gpu.room:
                    raise RuntimeError("CUDA out of memory")
                return [1 / number for (number,) in batch]

            def __del__(self):
                gpu.held -= 10 * self.is_loaded

        return Model()


@pytest.mark.parametrize(
    ("room", "spare_gb", "loads"), [(30, 100, "ab"), (15, 100, "abab"), (30, 1, "abab")]
)
def test_models_stay_loaded_where_memory_allows(monkeypatch, room, spare_gb, loads):
    monkeypatch.setattr(loaded, "make_measure", (gpu := Gpu(room)).measure)
    measures = loaded.LoadedMeasures(memory_gb=spare_gb)
    for kind in "abab":
        assert measures.compute(MeasureSpec(kind, LocalModel("m", kind)), [(2,)]) == [0.5]
    assert "".join(gpu.loads) == loads


def test_a_batch_is_halved_to_fit_and_to_find_a_bad_clip(monkeypatch):
    monkeypatch.setattr(loaded, "make_measure", (gpu := Gpu(12)).measure)
    measures, spec = loaded.LoadedMeasures(), MeasureSpec("a", LocalModel("m", "a"))
    assert measures.compute(spec, [(1,)] * 8) == [1] * 8
    assert gpu.batches == [8, 4, 2, 2, 2, 2]
    good, bad = measures.compute(spec, [(1,), (0,)])
    assert (good, isinstance(bad, Failure)) == (1, True)
