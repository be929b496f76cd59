"""`evaluate` and `load_run`."""

import asyncio
import logging
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import stepeval_ext
from stepeval_ext import IncompleteError, InputError, evaluate, load_run
from stepeval_ext.io.records import read_record
from tests.standins.gemini import BLOCKED
from tests.standins.judge import repeat_the_clip
from tests.support import commands
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, PARALINGUISTIC, STYLE
from tests.support.making import CHECKED, MARKER, logged
from tests.support.marker import saying

pytestmark = pytest.mark.usefixtures("quick_retries")
TOLD = {"protocol": "instructed"}
FILES = "system=files,path=clips"


class Voice:
    def __init__(self, obeys=True):
        self.obeys, self.calls = obeys, 0

    def __len__(self):
        return 0  # as an empty nn.Sequential, it is false

    def generate(self, request):
        self.calls += 1
        return saying(f"{request.target if self.obeys else 'natural'} {request.id}")


def accuracy(run):
    return run.scores[EMOTION]["accuracy"].value


def test_it_gives_the_scores_and_signature_of_lm_eval_and_shares_its_store(rows, gemini):
    options = {"settings": {"iters": [0, 1], "lang": "en"}, "arguments": {"system": MARKER}}
    results = commands.evaluate(EMOTION, None, limit=0.6, **options)
    calls = len(gemini.calls)
    assert logged()
    run = evaluate(f"system={MARKER}", EMOTION, 0.6, "runs", "a/b", iters=[0, 1], lang="en")
    assert (len(logged()), len(gemini.calls), calls) == (1 + CHECKED, calls, 6)
    values = {n: v for n, v in commands.scores(results, EMOTION).items() if "stderr" not in n}
    assert {name: score.value for name, score in run.scores[EMOTION].items()} == values
    assert run.signatures == results["stepeval"]["signatures"]
    assert run.scores[EMOTION]["accuracy"] == commands.task_record(results).scores["accuracy"]
    assert run.path.parent == Path("runs/a__b").absolute()

    loaded = load_run("runs")
    assert (loaded.scores, loaded.signatures, loaded.path) == (run.scores, run.signatures, run.path)
    assert loaded.to_pandas().equals(frame := load_run(run).to_pandas())
    assert list(frame.groupby("iteration").accuracy.mean()) == [0, 100]
    assert list(frame.verdict[frame.iteration == 1]) == list(frame.label[frame.iteration == 1])
    assert all(map(os.path.isfile, frame.audio))


def test_an_object_is_asked_again_at_each_call_and_equal_clips_are_not_judged_again(small, gemini):
    voice = Voice()
    assert accuracy(evaluate(voice, EMOTION, **TOLD)) == 100
    voice.obeys = False
    assert accuracy(evaluate(voice, EMOTION, **TOLD)) == 0
    voice.obeys = True
    assert accuracy(evaluate(voice, EMOTION, **TOLD)) == 100
    assert (voice.calls, len(gemini.calls)) == (24, 16)


def test_clips_are_reused_only_under_the_same_class_name_and_revision(small):
    def calls(voice, **arguments):
        run = evaluate(voice, EMOTION, limit=2, judge="skip", **TOLD, **arguments)
        return read_record(run.path).spending.clips_made

    other = type("Other", (Voice,), {})
    assert [calls(Voice(), revision=n) for n in (0, 0, np.int64(0), 1)] == [2, 0, 0, 2]
    assert calls(Voice(), revision=0, name="second") == 2
    assert calls(other(), revision=0, name="Voice") == 2


def test_a_class_with_batches_and_a_bug_follows_the_rules_of_any_system(small, gemini, capsys):
    sizes = []

    class English(Voice):
        batch_size, voices = 4, "preset"

        def generate_batch(self, requests):
            sizes.append(len(requests))
            if any(request.lang == "zh" for request in requests):
                raise ValueError("<no> $Chinese$")
            return [self.generate(request) for request in requests]

    run = evaluate(English, [EMOTION], name="<b>", **TOLD)
    assert (accuracy(run), run.scores[EMOTION]["failure_rate"].value, sizes[0]) == (50, 50, 4)
    assert "voices:preset" in run.signatures[EMOTION]
    assert set(run.to_pandas().error.dropna()) == {"the system raised: ValueError: <no> $Chinese$"}
    assert any(warning.endswith("lang=en") for warning in run.warnings)
    assert "accuracy at iteration 0: 50.0" in repr(run)
    assert "<caption>&lt;b&gt;</caption>" in run._repr_html_()
    assert "<b>" not in run._repr_html_()
    assert capsys.readouterr().out == ""


def test_a_running_loop_and_the_callers_random_state_and_logging_are_left_alone(small, gemini):
    class Seeding(Voice):
        def generate(self, request):
            random.seed(request.seed)
            np.random.seed(request.seed)
            logging.getLogger().addHandler(logging.NullHandler())
            logging.getLogger().setLevel(logging.CRITICAL)
            return super().generate(request)

    def state():
        root = logging.getLogger()
        return random.getstate(), np.random.get_state()[1].tolist(), root.level, [*root.handlers]

    async def cell():
        return evaluate(Seeding(), EMOTION, limit=2, **TOLD)

    before = state()
    assert accuracy(asyncio.run(cell())) == 100
    assert state() == before


def test_it_imports_neither_lm_evals_tasks_nor_datasets(emotion_rows):
    code = (
        "import sys, stepeval_ext; from stepeval_ext import *; "
        f"evaluate({FILES!r}, {EMOTION!r}, judge='skip', output_path='runs'); print(*sys.modules)"
    )
    modules = commands.run("python", "-c", code).stdout.split()
    assert "stepeval_ext.engine.evaluation" in modules
    assert not {"lm_eval.tasks", "lm_eval.evaluator", "datasets", "pandas"} & set(modules)
    assert set(stepeval_ext.__all__) <= set(dir(stepeval_ext))


def test_a_group_runs_with_a_setting_for_one_task(rows):
    run = evaluate(MARKER, "step_audio_edit", limit=1, judge="skip", **{f"{STYLE}.iters": 1})
    clips = run.to_pandas().task.value_counts().to_dict()
    assert clips == {EMOTION: 4, STYLE: 1, PARALINGUISTIC: 2}


@pytest.fixture
def own_task():
    Path("mine/shared").mkdir(parents=True)
    shutil.copy(REPOSITORY / f"tasks/step_audio_edit/{EMOTION}.yaml", "mine/shared/base.yml")
    Path("mine/rows.py").write_text("from stepeval_ext.suites.step_audio_edit import load_items\n")
    Path("mine/moods.yaml").write_text(
        "include: shared/base.yml\ntask: moods\nitems: !function rows.load_items\n"
        "dataset_kwargs: {subset: emotion, rows: rows.jsonl, labels: [calm, bored]}\n"
        "metadata: {version: 2, label: calm}\n"
    )
    rows = [{"id": name, "gen_text": "Hello.", "task_sub": name} for name in ("calm", "bored")]
    write_jsonl(Path("mine/rows.jsonl"), rows)
    write_clip(Path("clips/calm.wav"), "calm a")
    return Path("mine/moods.yaml")


def test_an_own_task_is_read_as_lm_eval_reads_it(own_task, gemini):
    signatures = commands.evaluate("moods", include="mine")["stepeval"]["signatures"]
    assert "|version:2|" in signatures["moods"]
    assert "|label:calm|" in signatures["moods"]
    for name in (own_task, "mine"):
        assert evaluate({"system": "files", "path": "clips"}, name).signatures == signatures


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rows: other.jsonl", "unknown key 'rows'"),
        ("items: !function rows.absent", "rows.absent, in .* cannot be imported"),
        ("include: [shared/base.yml, absent.yml]", "Cannot read .*absent.yml"),
        ("metadata: [1]", "'metadata' must be a mapping"),
        ("metadata: {budget_uds: 1}", "Did you mean 'budget_usd'"),
        ("a: b: c", "not valid YAML"),
        (f"group: g\ntask: [{{task: {EMOTION}, metadata: {{iters: 1}}}}]", "overrides keys"),
    ],
)
def test_a_mistake_in_a_tasks_file_is_refused(own_task, line, message):
    own_task.write_text(f"{own_task.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        evaluate(FILES, own_task)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": "step_audio_edit_emotoin"}, f"Did you mean '{EMOTION}'"),
        ({"tasks": [EMOTION, "hellaswag"]}, "Run other tasks with lm_eval"),
        ({"tasks": []}, "names no task"),
        ({"tasks": "absent.yaml"}, "Cannot read absent.yaml"),
        ({"system": None}, "has no method generate"),
        ({"system": Path("clips")}, "system=files,path="),
        ({"system": type("Needy", (Voice,), {"__init__": lambda self, a: None})}, "argument: 'a'"),
        ({"limit": 0}, "limit is 0"),
        ({"limit": "5"}, "limit is '5'"),
        ({"revision": 1.1}, "revision is 1.1"),
        ({"name": 3}, "name is 3"),
        ({"budget": 5}, "Did you mean 'budget_usd'"),
        ({"api_key": "abc"}, "looks like a key"),
    ],
)
def test_a_wrong_argument_raises_our_own_error(small, changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"system": Voice(), "tasks": EMOTION, "judge": "skip"} | TOLD | changes)


def test_low_coverage_raises_and_the_record_that_it_leaves_warns(emotion_rows, gemini, capsys):
    answer, lost = gemini.script, f"{emotion_rows[0]['id']} 1"
    gemini.script = lambda call: BLOCKED if call.says.endswith(lost) else answer(call)
    with pytest.raises(IncompleteError, match=r"coverage of 87\.5% at iteration 1"):
        evaluate(FILES, EMOTION, output_path="runs")
    capsys.readouterr()
    frame = load_run("runs").to_pandas()
    assert "under min_coverage=98" in capsys.readouterr().err
    assert list(frame.fault[frame.accuracy.isna()]) == ["service"]


def test_load_run_computes_the_scores_of_an_old_record_and_of_a_judged_file():
    path = REPOSITORY / "tests/stored/record_v1.json"
    Path("record_1.json").write_text(path.read_text().replace('"value":75.0', '"value":99.0'))
    assert read_record(Path("record_1.json")).tasks[0].scores["accuracy"].value == 99
    assert load_run("record_1.json").scores["moods"]["accuracy"].value == 75
    row = {"task": "emotion", "speaker": "a", "task_sub": "sad", "iter": 0}
    rows = [
        row | {"audio_path": f"{x}.wav", "gen_text": x, "gemini_res": x} for x in ("sad", "happy")
    ]
    assert accuracy(load_run(write_jsonl(Path("judged.jsonl"), rows))) == 50
    with pytest.raises(InputError, match="absent"):
        load_run("absent")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_it_judges_is_not_an_error_to_retry(emotion_rows, gemini, number):
    def interrupt_once(call):
        if len(gemini.calls) == 2:
            os.kill(os.getpid(), number)
        return repeat_the_clip(call)

    gemini.script, gemini.latency = interrupt_once, 0.3
    with pytest.raises(KeyboardInterrupt):
        evaluate(FILES, EMOTION, iters=[0], num_workers=1)
    gemini.latency = 0
    assert accuracy(evaluate(FILES, EMOTION, iters=[0])) == 100
    assert len(gemini.calls) == 8


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_clip_timeout_ends_a_call_in_this_process(rows, on_main_thread):
    class Hanging(Voice):
        def generate(self, request):
            while request.id == rows[3]["id"]:
                with suppress(Exception):
                    time.sleep(1000 if on_main_thread else 0.01)
            return super().generate(request)

    call = partial(evaluate, Hanging(), EMOTION, judge="skip", clip_timeout=0.5, **TOLD)
    with ThreadPoolExecutor(1) as thread:
        run = call() if on_main_thread else thread.submit(call).result()
    failed = [o for o in read_record(run.path).tasks[0].outcomes if o.failure]
    assert [(o.item_id, o.failure.detail) for o in failed] == [
        (rows[3]["id"], "gave no reply in 0.5 s")
    ]
