"""A system that is down is never scored as one that is wrong, nor the other way round."""

import json
import random
import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.items import Item, plain_request
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.generation.jobs import GenerationJob, GenerationQueue, SystemHistory
from stepeval_ext.engine.generation.supervisor import Supervisor
from stepeval_ext.engine.workers.worker import DownError
from tests.support.clips import wav_saying
from tests.support.commands import EMOTION, evaluate_system, failures, run, scores, the_error
from tests.support.making import BARE_PYTHON, CHECKED, MARKER_FILE, NO_JUDGE, logged, marked, said

FRAGILE = f"{MARKER_FILE.with_name('fragile.py')}:Fragile"
FOR_EVER = 10**9
ONE_EDIT = {"iters": [1]}


def plan(*faults):
    Path("faults.json").write_text(json.dumps(faults))
    Path("calls").write_bytes(b"")


def stored_failures():
    return sum(f.read_text().count('"failure"') for f in Path("cache").glob("made-1/*/*.jsonl"))


def accuracy(results):
    return scores(results, EMOTION)["accuracy"]


@pytest.mark.parametrize(("fault", "start"), [("disk", 9), ("engine", 3), ("server", 0)])
def test_a_system_that_is_down_gets_no_score_and_a_healthy_rerun_the_true_one(
    rows, gemini, fault, start
):
    command = "--tasks", EMOTION, "--model_args", f"system={FRAGILE}"
    plan((fault, start, FOR_EVER))
    done = run("lm_eval", *command, "--metadata", '{"iters": [1], "min_coverage": 0}', status=1)
    assert "fails whatever the row" in the_error(done)
    assert stored_failures() == 0
    plan()
    assert accuracy(evaluate_system(EMOTION, FRAGILE, ONE_EDIT)) == 100
    assert len(logged("generate", "edit")) == 16 + min(start, CHECKED)


@pytest.mark.parametrize("fault", ["server", "silence", "cut"])
def test_a_passing_outage_costs_no_row(rows, gemini, fault, capsys):
    plan((fault, 10, 13))
    results = evaluate_system(EMOTION, FRAGILE, ONE_EDIT)
    assert (accuracy(results), failures(results)) == (100, {})
    assert "made 3 clips only on a later attempt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("how", "cause"),
    [("raise", "the system raised"), ("silence", "silent audio"), ("babble", "over-long audio")],
)
def test_a_hard_row_is_wrong_however_the_system_fails_on_it(rows, gemini, how, cause):
    plan()
    arguments = {"hard": [rows[0]["id"]], "how": how, "at": "edit"}
    results = evaluate_system(EMOTION, FRAGILE, ONE_EDIT, **arguments)
    assert (accuracy(results), failures(results)) == (87.5, {cause: 1})
    assert scores(results, EMOTION)["coverage"] == 100


def test_a_system_that_cannot_speak_a_language_is_wrong_on_it(rows, gemini):
    plan()
    results = evaluate_system(EMOTION, FRAGILE, ONE_EDIT, hard=["zh"])
    assert (accuracy(results), failures(results)) == (50, {"the system raised": 4})


def test_a_worker_whose_engine_has_died_is_restarted(rows):
    plan(("engine", 2, 3))
    results = evaluate_system(EMOTION, FRAGILE, NO_JUDGE | ONE_EDIT, python=BARE_PYTHON)
    assert said(results) == marked(rows, [1])
    assert len(logged("load")) == 2


def test_a_row_that_always_kills_the_engine_fails_alone(rows):
    plan()
    arguments = {"hard": [rows[2]["id"]], "how": "engine", "python": BARE_PYTHON}
    results = evaluate_system(EMOTION, FRAGILE, NO_JUDGE | {"iters": [0]}, **arguments)
    assert said(results) == marked(rows, [0]) | {(rows[2]["id"], 0): "the system raised"}


def test_a_row_that_kills_the_engine_fails_without_the_rest_of_its_batch(rows):
    shutil.copy(MARKER_FILE, "marker.py")
    Path("batched.py").write_text(
        "from marker import Speaker\n"
        "class Batched(Speaker):\n"
        "    dead = False\n"
        "    def generate_batch(self, requests):\n"
        f"        self.dead |= any(request.id == {rows[2]['id']!r} for request in requests)\n"
        "        assert not self.dead\n"
        "        return [self.generate(request) for request in requests]\n"
    )
    evaluate_system(EMOTION, "batched.py:Batched", NO_JUDGE, python=BARE_PYTHON, limit=1)
    results = evaluate_system(EMOTION, "batched.py:Batched", NO_JUDGE, python=BARE_PYTHON, limit=5)
    assert failures(results) == {"the system raised": 1}


def test_workers_that_are_all_down_stop_the_run(rows):
    plan(("disk", 4, FOR_EVER))
    with pytest.raises(IncompleteError, match=r"fails whatever the row.*No space left"):
        evaluate_system(EMOTION, FRAGILE, NO_JUDGE, devices="cpu:cpu")
    assert stored_failures() == 0


def test_a_failure_stored_by_an_earlier_release_is_tried_once_more(rows):
    def calls():
        plan()
        evaluate_system(EMOTION, FRAGILE, NO_JUDGE | {"iters": [0]}, hard=[rows[0]["id"]])
        return Path("calls").stat().st_size

    calls()
    (index,) = Path("cache").glob("made-1/*/*.jsonl")
    index.write_text(index.read_text().replace(', "confirmed": true', ""))
    assert calls() > CHECKED
    assert calls() == CHECKED


def random_outages(chance, calls):
    kinds = ("disk", "server", "silence", "cut")
    starts = [chance.randrange(calls) for _ in range(chance.randint(1, 2))]
    return [(chance.choice(kinds), n, n + chance.choice([1, 2, 5, 15, FOR_EVER])) for n in starts]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_faults_a_run_that_ends_well_has_the_true_score(rows, gemini, seed):
    chance = random.Random(seed)
    hard = [row["id"] for row in chance.sample(rows, chance.randrange(4))]
    arguments = {"hard": hard, "how": chance.choice(["raise", "silence"]), "at": "edit"}
    plan(*random_outages(chance, calls=20))
    for healthy in (False, True):
        try:
            results = evaluate_system(EMOTION, FRAGILE, ONE_EDIT | {"min_coverage": 0}, **arguments)
        except IncompleteError:
            assert not healthy
        else:
            assert accuracy(results) == 100 - 12.5 * len(hard)
            assert scores(results, EMOTION)["coverage"] == 100
        plan()


def supervise(system, rows, jobs_at_once=1):
    """The rows that count as failed, and the number of calls. `system` gets a row and a count."""
    items = [Item(str(n), "a" * (n % 7), "en", "", "") for n in range(rows)]
    queue = GenerationQueue(GenerationJob(item.id, plain_request(item)) for item in items)
    failed, calls = set(), []

    def call(jobs, on_result):
        for job in jobs:
            calls.append(job)
            on_result(job, system(int(job.key), len(calls)))

    def deliver(job, result):
        failed.update([int(job.key)] * isinstance(result, Failure))

    try:
        Supervisor("it", SystemHistory(), call).run(queue, jobs_at_once, deliver)
    except DownError:
        return failed, None
    return failed, len(calls)


RAISED, GOOD = Failure("system", "the system raised"), wav_saying("good")


@pytest.mark.parametrize("jobs_at_once", [1, 100])
def test_no_row_is_blamed_for_an_outage_in_a_thousand_runs(jobs_at_once):
    finished = 0
    for chance in map(random.Random, range(500)):
        hard = set(chance.sample(range(20), chance.randrange(10)))
        outages = random_outages(chance, calls=40)

        def system(row, call, hard=hard, outages=outages):
            down = any(start <= call < end for _, start, end in outages)
            return RAISED if down or row in hard else GOOD

        failed, calls = supervise(system, 20, jobs_at_once)
        assert failed == hard if calls else failed <= hard
        finished += bool(calls)
    assert finished > 250


@pytest.mark.parametrize("period", [2, 3, 4, 10])
def test_no_row_is_blamed_for_a_fault_on_every_nth_call(period):
    assert supervise(lambda row, call: GOOD if call % period else RAISED, 500)[0] == set()


def test_no_call_follows_the_last_result():
    # The next iteration begins then, and a second caller could be given this worker's reply.
    refused, events = Failure("system", "request refused"), []
    items = [Item(str(n), "a", "en", "", "") for n in range(32)]
    queue = GenerationQueue(GenerationJob(item.id, plain_request(item)) for item in items)

    def call(jobs, on_result):
        for job in jobs:
            events.append("call")
            on_result(job, GOOD if int(job.key) < 16 else refused)

    Supervisor("it", SystemHistory(), call).run(queue, 16, lambda *_: events.append("result"))
    assert (events.count("result"), events[-1]) == (32, "result")


def test_a_failed_row_costs_about_one_probe():
    failed, calls = supervise(lambda row, call: RAISED if row % 2 else GOOD, 400)
    assert len(failed) == 200
    assert calls - 200 - 2 * 200 < 1.4 * 200


def test_a_model_that_samples_gets_no_second_try_at_bad_audio():
    chance, bad = random.Random(1), Failure("system", "silent audio")
    first_calls = {}

    def system(row, call):
        audio = bad if chance.random() < 0.1 else wav_saying(str(call))
        first_calls.setdefault(row, audio)
        return audio

    failed, _ = supervise(system, 1000)
    assert failed == {row for row, audio in first_calls.items() if audio is bad}
