"""Stored clips are checked against the system, so that a change that nobody saw is not scored."""

import importlib
import itertools
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from stepeval_ext import IncompleteError, InputError, evaluate
from stepeval_ext.io.records import read_record
from tests.standins.gemini import SPENT_DAY
from tests.standins.judge import repeat_the_clip
from tests.support.commands import EMOTION, STYLE, results_in, run, scores, the_error
from tests.support.making import BARE_PYTHON, CHECKED, MARKER_FILE, logged
from tests.support.marker import saying

pytestmark = pytest.mark.usefixtures("quick_retries")
SOURCE = """
import os, time, uuid
from pathlib import Path
from marker import log, saying
class Linked:
    def __init__(self, samples=False):
        log(call="load")
        self.samples, self.checkpoint = samples, Path("latest").resolve().name
        if self.checkpoint == "no gpu":
            raise RuntimeError("no GPU")
    def generate(self, request):
        log(call="generate")
        if self.checkpoint == f"no {request.lang}":
            raise ImportError("no dictionary")
        if request.id == os.environ.get("HARD_KEY"):
            raise ValueError("cannot say that")
        if self.checkpoint == "silent":
            return [0] * 800, 16000
        time.sleep(0.3 * (self.checkpoint == f"slow {request.id}"))
        label = "natural" if self.checkpoint in ("bad", f"bad {request.lang}") else request.target
        return saying(f"{label} {request.id} {self.samples and uuid.uuid4()}")
class Editor(Linked):
    def generate(self, request):
        return saying(f"plain {request.id}")
    edit = Linked.generate
class SamplingEditor(Editor):
    def generate(self, request):
        return saying(f"plain {uuid.uuid4()}")
class Keyed(Linked):
    def __init__(self):
        self.samples, self.checkpoint = False, os.environ["VOICE_KEY"]
"""
SAMPLING = "Linked,samples=true"


@pytest.fixture(autouse=True)
def project(rows, gemini):
    shutil.copy(MARKER_FILE, "marker.py")
    Path("tts.py").write_text(SOURCE)
    link_to("good")


def link_to(checkpoint):
    Path("latest").unlink(missing_ok=True)
    Path("latest").symlink_to(checkpoint)


def record(system="Linked", **settings):
    protocol = {"iters": [1]} if "Editor" in str(system) else {"protocol": "instructed"}
    system = f"tts.py:{system}" if isinstance(system, str) else system
    return read_record(evaluate(system, EMOTION, **protocol | settings).path)


def result(system="Linked", **settings):
    """A run's accuracy, and how many clips it stored."""
    made = record(system, **settings)
    return made.tasks[0].scores["accuracy"].value, made.spending.clips_made


def quota_of(answers):
    calls = itertools.count()
    return lambda call: repeat_the_clip(call) if next(calls) < answers else SPENT_DAY


def command(system, *more, status=0):
    arguments = (
        "--tasks",
        EMOTION,
        "--model_args",
        f"system=tts.py:{system}",
        "--output_path",
        "out",
    )
    return run("lm_eval", *arguments, "--metadata", "protocol=instructed", *more, status=status)


@pytest.mark.parametrize("system", ["Linked", f"Linked,python={BARE_PYTHON}", "Editor"])
def test_a_link_that_moves_gives_new_clips_and_the_old_ones_when_it_moves_back(
    system, gemini, capsys
):
    clips, seen = 16 if system == "Editor" else 8, []
    for checkpoint in ("good", "good", "bad", "good", "bad"):
        link_to(checkpoint)
        seen.append(result(system))
    assert seen == [(100, clips), (100, 0), (0, clips), (100, 0), (0, 0)]
    assert len(gemini.calls) == 16
    assert "has changed: it now gives other audio" in capsys.readouterr().err


def test_a_variable_that_is_named_like_a_key_can_change_the_system(monkeypatch):
    for checkpoint, accuracy in (("good", 100), ("bad", 0)):
        monkeypatch.setenv("VOICE_KEY", checkpoint)
        assert result("Keyed") == (accuracy, 8)


def test_a_change_to_one_language_is_found():
    assert result() == (100, 8)
    link_to("bad zh")
    assert result() == (50, 8)


@pytest.mark.parametrize(("last", "accuracy"), [("good", 100), ("bad", 0)])
def test_runs_of_other_rows_by_other_versions_are_not_joined(last, accuracy):
    result("Editor", lang="en")
    link_to("bad")
    result("Editor", lang="zh")
    link_to(last)
    assert result("Editor") == (accuracy, 8)


def test_stored_failures_are_retried_once_the_system_can_do_one(rows, monkeypatch):
    first = record(limit=8, lang="en", judge="skip").tasks[0].items[0]
    monkeypatch.setenv("HARD_KEY", first.id)
    link_to("no zh")
    assert [result(revision=1), result(revision=1)] == [(37.5, 3), (37.5, 0)]
    link_to("good")
    assert result(revision=1) == (87.5, 4)


def test_a_time_out_is_retried_when_the_limit_has_grown(rows):
    link_to(f"slow {rows[3]['id']}")
    seen = [result(clip_timeout=seconds) for seconds in (0.2, 0.2, 60)]
    assert seen == [(87.5, 7), (87.5, 0), (100, 1)]


def test_a_checkpoint_that_gives_only_silence_does_not_get_the_old_score():
    record("Linked,shard=1/1", revision=1)
    link_to("silent")
    with pytest.raises(IncompleteError, match="silent audio"):
        result(revision=1)


def test_a_changed_edit_is_found_though_generate_samples():
    assert result("SamplingEditor", revision=1) == (100, 16)
    link_to("bad")
    assert result("SamplingEditor", revision=1) == (0, 16)


def test_a_model_that_samples_is_refused_before_anything_is_paid(gemini):
    command(SAMPLING)
    link_to("bad")
    message = the_error(command(SAMPLING, status=2))
    assert all(word in message for word in ("reuse_clips=true", "reuse_clips=false"))
    assert time.strftime("clips of %Y-%m-") in message
    assert len(gemini.calls) == 8
    command(SAMPLING, "reuse_clips=false")
    assert scores(results_in("out"), EMOTION)["accuracy"] == 0


def test_reuse_clips_true_takes_the_last_version_without_loading_the_system():
    for checkpoint in ("good", "bad", "good"):
        link_to(checkpoint)
        last = record()
    logged()
    unchecked = record(reuse_clips=True)
    assert unchecked.tasks[0].scores == last.tasks[0].scores
    assert (last.reused_clips, unchecked.reused_clips, logged()) == ("checked", "not checked", [])


def test_a_revision_lets_a_model_that_samples_keep_its_clips():
    assert [result(SAMPLING, revision=1) for _ in range(2)] == [(100, 8), (100, 0)]


@pytest.mark.parametrize("reuse_clips", [None, False])
def test_a_run_that_stopped_resumes_once(gemini, reuse_clips):
    if reuse_clips is False:
        result(SAMPLING)
    gemini.script = quota_of(3)
    with pytest.raises(IncompleteError):
        result(SAMPLING, reuse_clips=reuse_clips)
    gemini.script = repeat_the_clip
    assert result(SAMPLING, reuse_clips=reuse_clips) == (100, 0)
    assert result(SAMPLING, reuse_clips=False) == (100, 8)
    with pytest.raises(InputError, match="gives other audio each time"):
        result(SAMPLING)


def test_reuse_clips_false_does_not_resume_a_run_without_it():
    command(SAMPLING, "--predict_only")
    link_to("bad")
    assert result(SAMPLING, reuse_clips=False) == (0, 8)


def test_shards_of_a_model_that_samples_are_scored_together():
    for number in range(4):
        record(f"{SAMPLING},shard={number}/4")
    logged()
    assert result(SAMPLING) == (100, 0)
    assert len(logged("generate")) <= CHECKED


def test_reuse_clips_false_makes_new_clips_each_time_that_its_shards_are_run():
    for checkpoint in ("good", "bad"):
        link_to(checkpoint)
        shards = [record(f"{SAMPLING},shard={n}/2", reuse_clips=False) for n in (1, 2)]
        assert [each.spending.clips_made for each in shards] == [4, 4]
    assert result(SAMPLING, reuse_clips=False) == (0, 0)


def test_reuse_clips_false_makes_new_clips_after_an_early_stop(monkeypatch):
    monkeypatch.setattr("stepeval_ext.stats.sequential._MIN_WAVE", 2)
    baseline = evaluate("tts.py:Linked", EMOTION, protocol="instructed")
    for _ in range(2):
        stopped = record(SAMPLING, baseline=baseline, margin=90, reuse_clips=False)
        assert 0 < stopped.spending.clips_made == len(stopped.tasks[0].items) < 8


def test_the_tasks_of_one_set_of_clips_are_scored_one_by_one():
    system, told = f"tts.py:{SAMPLING}", {"protocol": "instructed"}
    evaluate(f"{system},shard=1/1", [EMOTION, STYLE], **told)
    runs = [read_record(evaluate(system, task, **told).path) for task in (EMOTION, STYLE)]
    assert [each.spending.clips_made for each in runs] == [0, 0]


def test_a_machine_that_cannot_load_the_system_judges_only_unfinished_work():
    command("Linked", "--predict_only")
    link_to("no gpu")
    assert record().reused_clips == "not checked"
    with pytest.raises(InputError, match=r"no GPU.*reuse_clips=true"):
        record()


def test_an_export_dir_does_not_mix_two_versions():
    result("Linked,export_dir=out")
    link_to("bad")
    result("Linked,export_dir=out", limit=2)
    assert len(list(Path("out").rglob("*.wav"))) == 2


def test_a_module_that_the_program_imported_before_an_edit_is_not_used(monkeypatch):
    Path("lib").mkdir()
    Path("lib/helper.py").write_text("CHECKPOINT = 'good'")
    Path("tts.py").write_text(
        f"{SOURCE}import helper\n"
        "class S(Linked):\n"
        "    def __init__(self): self.samples, self.checkpoint = False, helper.CHECKPOINT\n"
    )
    monkeypatch.syspath_prepend("lib")
    monkeypatch.setitem(sys.modules, "helper", None)
    del sys.modules["helper"]
    helper = importlib.import_module("helper")
    Path("lib/helper.py").write_text("CHECKPOINT = 'bad'")
    assert result("S") == (0, 8)
    assert sys.modules["helper"] is helper
    monkeypatch.setenv("PYTHONPATH", str(Path("lib").absolute()), prepend=os.pathsep)
    command("S")
    assert scores(results_in("out"), EMOTION)["accuracy"] == 0


class Model:
    def __init__(self, obeys=True, samples=False):
        self.obeys, self.samples, self.calls = obeys, samples, 0

    def generate(self, request):
        self.calls += 1
        label = request.target if self.obeys else "natural"
        return saying(f"{label} {request.id} {self.samples and time.time_ns()}")


def test_two_experiments_with_one_revision_get_their_own_scores():
    seen = [result(Model(obeys), revision=300) for obeys in (True, False, True)]
    assert seen == [(100, 8), (0, 8), (100, 0)]


def test_two_torch_models_that_sample_are_told_apart_by_their_weights():
    import torch

    def trained(obeys):
        model = Model(obeys, samples=True)
        model.parts = {"net": torch.nn.Linear(50, 50, bias=False)}
        torch.nn.init.constant_(model.parts["net"].weight, float(obeys))
        return model

    seen = [result(trained(obeys), revision=300) for obeys in (True, False, True)]
    assert seen == [(100, 8), (0, 8), (100, 0)]


def test_an_object_resumes_a_call_that_raised_and_no_other(gemini):
    model, gemini.script = Model(samples=True), quota_of(5)
    with pytest.raises(IncompleteError):
        result(model)
    gemini.script = repeat_the_clip
    resumed = record(model)
    assert (resumed.spending.clips_made, resumed.spending.answers) == (0, 3)
    assert result(model) == (100, 8)


class Vocoder:
    """Ten seconds of one sound, which depends on its gain, on noise, and on the size of a batch."""

    batch_size = 4

    def __init__(self, gain=0.2, noise=0, padding=0):
        self.gain, self.noise, self.padding = gain, noise, padding

    def generate_batch(self, requests):
        sound = np.random.default_rng(0).normal(size=160_000 + self.padding * len(requests))
        noise = np.random.default_rng().normal(size=len(sound))
        return [(self.gain * sound + self.noise * noise, 16000)] * len(requests)


@pytest.mark.parametrize(
    ("before", "now", "made"),
    [
        ({"noise": 0.002}, {"noise": 0.002}, 0),
        ({"noise": 0.002}, {"noise": 0.002, "gain": 0.1}, 4),
        ({}, {"gain": 0.21}, 4),
        ({"padding": 100}, {"padding": 100}, 0),
    ],
    ids=["noise", "a change under noise", "a small change", "the rows beside it"],
)
def test_what_counts_as_the_same_sound(before, now, made):
    for arguments in (before, now):
        last = record(Vocoder(**arguments), revision=1, limit=4, judge="skip")
    assert (last.spending.clips_made, last.reused_clips) == (made, None if made else "checked")


def test_a_part_of_a_batch_is_not_taken_for_a_change():
    runs = [record(Vocoder(padding=100), revision=1, limit=n, judge="skip") for n in (4, 2)]
    assert [each.spending.clips_made for each in runs] == [4, 0]
