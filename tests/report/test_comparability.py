from dataclasses import replace

import pytest

from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.results import CommonRows
from tests.support.records import ACCURACY, WER, grid, result_of, task_of

ITEMS = grid(texts=1)
RIGHT = [100] * len(ITEMS)
PLAIN = task_of(ITEMS, RIGHT)


def parts(a, b):
    return [found.part for found in mismatches(result_of("a", a), result_of("b", b))]


def measured(asr):
    return task_of(ITEMS, RIGHT, more={WER: RIGHT}, metric_options={"asr": asr})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"task_version": "2"}, ["version"]),
        ({"data": "0" * 64}, ["data"]),
        ({"prompt": "0" * 64}, ["prompt"]),
        ({"judge": "gemini:gemini-3.8-flash:thinking_level=low"}, ["judge"]),
        ({"answered_by": ("gemini-3.8-flash", "other")}, ["answered"]),
        ({"trial": True}, ["trial"]),
        ({"metric_options": {"unowned": "1"}}, ["unowned"]),
        ({"metric": replace(ACCURACY, averaged_over=())}, ["the definition of accuracy"]),
        ({"answered_by": ()}, []),
        ({"protocol": "instructed", "voices": "preset", "stepeval": "9", "rows": "0"}, []),
    ],
)
def test_the_part_that_differs_is_named(change, named):
    assert parts(PLAIN, task_of(ITEMS, RIGHT, **change)) == named


def test_a_metrics_options_matter_only_if_both_runs_have_it():
    assert parts(PLAIN, measured("tiny")) == []
    assert parts(measured("large"), measured("tiny")) == ["asr"]


def test_a_ranking_needs_the_same_rows_whatever_the_signature_says():
    fewer = task_of(ITEMS[1:], RIGHT[1:], rows=PLAIN.signature.rows)
    assert not CommonRows(result_of("a", PLAIN), result_of("b", fewer)).complete
    assert CommonRows(result_of("a", PLAIN), result_of("b", task_of(ITEMS[::-1], RIGHT))).complete


def test_reasons_not_to_rank_come_from_the_outcomes():
    task = task_of(ITEMS, [None, *RIGHT[1:]], trial=True, answered_by=("x", "y"))
    result = result_of("a", replace(task, total_items=99, coverage=100))
    assert list(dict(result.caveats())) == ["trial", "partial", "mixed", "low coverage"]
    assert list(result_of("a", PLAIN).caveats()) == []
