"""A class that takes several requests at once."""

import shutil
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.commands import EMOTION, evaluate_system
from tests.support.making import BARE_PYTHON, MARKER_FILE, NO_JUDGE, logged, marked, said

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
    assert sizes() == [5] * 4


@pytest.mark.parametrize(
    ("trouble", "python", "cause"),
    [("raise", None, "the system raised"), ("crash", BARE_PYTHON, "the system crashed or hung")],
)
def test_a_bad_row_fails_alone(rows, trouble, python, cause):
    bad = rows[5]["id"]
    made = make(trouble=trouble, trouble_at=f"generate {bad}", python=python)
    assert made == marked(rows) | {(bad, n): cause for n in range(4)}


def test_a_batch_that_is_too_large_costs_no_row(rows, capsys):
    assert make(fits=4) == marked(rows)
    assert capsys.readouterr().err.count("failed on a batch of 8, and not on its halves") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"drop": 1}, "list of 7 for a batch of 8"), ({"size": 0}, "its batch_size is 0")],
)
def test_a_mistake_stops_the_run(rows, arguments, message):
    with pytest.raises(InputError, match=message):
        make(**arguments)
