"""What the outputs say beside a score: its data, and the failures behind it."""

from pathlib import Path

import pytest

from stepeval_ext.core.outcomes import Outcome
from tests.support.boards import ITEMS, add_run, board, judged
from tests.support.records import WER, grid, saved, stepeval, whole_task
from tests.support.report_pages import CRASH


@pytest.mark.parametrize(
    ("task", "rows", "other"),
    [
        ("seed_tts_en", 8, True),
        ("seed_tts_en", 1088, False),
        ("instruct_tts_eval_en", 8, True),
        ("instruct_audio_speech", 8, True),
        ("audiorole", 8, True),
        ("audio_edit_critique", 8, True),
        ("my_task", 8, False),
    ],
)
def test_rows_that_are_not_the_benchmarks_are_marked_everywhere(task, rows, other):
    items = grid(texts=rows, speakers=1, labels=[""], langs=["en"])
    outcomes = [Outcome(item.id, None, values={"wer": 3}) for item in items]
    run = add_run("mine", whole_task(items, outcomes, task, [WER]))
    document = board()
    assert document["tasks"][0]["title"].endswith(", on other data") == other
    assert document["rankings"][0]["own_data"] is (False if other else None)
    stepeval("report", run, "-o", "r.html")
    texts = [
        Path("site/index.html").read_text(encoding="utf-8"),
        Path("r.html").read_text(encoding="utf-8"),
        stepeval("table", run).stdout.splitlines()[2],
        stepeval("compare", run, run).stdout,
    ]
    assert ["other data" in text.lower() for text in texts] == [other] * 4
    assert ("not the benchmark's own" in stepeval("table", run).stdout) == other


def test_a_score_has_the_failure_rate_of_its_own_iteration():
    run = add_run(
        "mine", judged(50, iterations=(0, 3), failed={(n, 3): CRASH for n in (97, 98, 99)})
    )
    stepeval("report", run, "-o", "r.html")
    assert "coverage 100%, failure_rate 3%" in Path("r.html").read_text(encoding="utf-8")
    assert "mine on Step-Audio-Edit (emotion) 3% at iteration 3" in stepeval("table", run).stdout
    assert board()["rankings"][0]["systems"][0]["failure_rate"] == 3
    baseline = saved("old", judged(50, ITEMS, iterations=(0, 3)))
    stepeval("gate", run, "--baseline", baseline, "--floor", "failure_rate=2", status=1)
