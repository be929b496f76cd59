"""A class that takes several requests at once."""

import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.commands import EMOTION, evaluate_system, task_record
from tests.support.making import (
    BARE_PYTHON,
    CHECKED,
    MARKER_FILE,
    NO_JUDGE,
    SPEAKER,
    logged,
    marked,
    said,
)

SOURCE = """
from marker import Marker, log
class Batched:
    def __init__(self, size=None, fits=99, drop=0, **arguments):
        self.one, self.fits, self.drop = Marker(**arguments), fits, drop
        if size is not None:
            self.batch_size = size
    def each(self, method, requests):
        log(call="batch", size=len(requests))
        if len(requests) > self.fits:
            raise MemoryError
        return [method(request) for request in requests][self.drop :]
    def generate_batch(self, requests):
        return self.each(self.one.generate, requests)
    def edit_batch(self, requests):
        return iter(self.each(self.one.edit, requests))
"""


def make(**arguments):
    shutil.copy(MARKER_FILE, "marker.py")
    Path("batched.py").write_text(SOURCE)
    return said(evaluate_system(EMOTION, "batched.py:Batched", NO_JUDGE, **arguments))


def sizes():
    return [entry["size"] for entry in logged() if entry["call"] == "batch"]


@pytest.mark.parametrize("python", [None, BARE_PYTHON])
def test_each_result_goes_to_its_own_row(rows, python):
    assert make(size=3, python=python) == marked(rows)
    assert sizes() == [3, 3, 2] * 4


def test_a_clip_is_reused_in_whatever_batch_it_was_made(rows):
    make(limit=3)
    assert sizes() == [3] * 4
    assert make() == marked(rows)
    assert sizes() == [1] * CHECKED + [5] * 4


@pytest.mark.parametrize(
    ("trouble", "python", "cause"),
    [("raise", None, "the system raised"), ("crash", BARE_PYTHON, "the system crashed or hung")],
)
def test_a_bad_row_fails_alone(rows, trouble, python, cause):
    bad = rows[5]["id"]
    made = make(trouble=trouble, trouble_at=f"generate {bad}", python=python)
    assert made == marked(rows) | {(bad, n): cause for n in range(4)}


def test_a_batch_that_is_too_large_costs_no_row_and_is_not_tried_again(rows):
    assert make(fits=3) == marked(rows)
    assert sizes() == [8, 4] + [2] * 4 + [8, 4] + [2] * 12


GPU = """
import random
from marker import log, saying
class Model:
    def __init__(self, batch_size, fits=99, nan=(), silent_once=(), nan_at_random=0):
        log(call="load")
        self.batch_size, self.fits, self.nan, self.silent = batch_size, fits, nan, {*silent_once}
        self.nan_at_random, self.random = nan_at_random, random.Random(1)
    def generate_batch(self, requests):
        if len(requests) > self.fits:
            raise RuntimeError("CUDA out of memory")
        if any(r.id in self.nan or self.random.random() < self.nan_at_random for r in requests):
            return [([float("nan")] * 800, 16000)] * len(requests)
        return list(map(self.one, requests))
    def one(self, request):
        if request.id in self.silent:
            self.silent.remove(request.id)
            return [0] * 800, 16000
        return saying(f"{request.id} {random.random()}")
"""


def failed_rows(**arguments):
    """The rows, of 80, on which a model that samples fails."""
    shutil.copy(MARKER_FILE, "marker.py")
    Path("gpu.py").write_text(GPU)
    results = evaluate_system(EMOTION, "gpu.py:Model", NO_JUDGE, limit=80, **arguments)
    return [outcome.item_id for outcome in task_record(results).outcomes if outcome.failure]


@pytest.fixture
def ids(rows, benchmark):
    results = evaluate_system(EMOTION, SPEAKER, NO_JUDGE, limit=80)
    logged()
    return [item.id for item in task_record(results).items]


@pytest.mark.parametrize("trouble", ["nan", "silent_once"])
def test_a_model_that_samples_fails_on_the_same_rows_at_any_batch_size(ids, trouble):
    bad = ids[5::11]
    for size in (1, 4):
        assert failed_rows(batch_size=size, **{trouble: bad}) == bad


def test_random_failures_that_spread_through_a_batch_still_count(ids):
    alone, together = (len(failed_rows(batch_size=n, nan_at_random=0.2)) for n in (1, 4))
    assert alone - 2 <= together <= alone + 2 < 20


def test_a_worker_that_runs_out_of_memory_is_not_replaced_at_every_batch(ids):
    assert failed_rows(batch_size=8, fits=4, python=BARE_PYTHON) == []
    assert len(logged("load")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"drop": 1}, "list of 7 for a batch of 8"), ({"size": 0}, "its batch_size is 0")],
)
def test_a_mistake_stops_the_run(rows, arguments, message):
    with pytest.raises(InputError, match=message):
        make(**arguments)
