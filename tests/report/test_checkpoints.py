import re
from pathlib import Path

import pytest

from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.page.aligned import align_runs
from stepeval_ext.report.page.checkpoints import find_checkpoints
from stepeval_ext.report.runs import StoredRun
from tests.support.boards import ITEMS, judged
from tests.support.records import record_of, saved, stepeval

TASK = judged(5, ITEMS[:10])


def runs_with(arguments, tasks=None):
    return [
        StoredRun(
            Path(f"run{n}", "record.json"),
            record_of(each.get("name", "Mine"), tasks[n] if tasks else TASK, system_arguments=each),
        )
        for n, each in enumerate(arguments)
    ]


def series(runs):
    found = find_checkpoints(align_runs(runs)[0].columns)
    return [(each.axis, each.steps, [column.number for column in each.columns]) for each in found]


@pytest.mark.parametrize(
    ("arguments", "suffixes"),
    [
        ([{"step": 1, "size": 7}, {"step": 2, "size": 7}], [" (step=1)", " (step=2)"]),
        ([{"file": "/x/a/m.pt"}, {"file": "/x/b/m.pt"}], [" (file=a)", " (file=b)"]),
        ([{}, {"speed": 1.5}], ["", " (speed=1.5)"]),
        ([{"devices": "0"}, {"devices": "1"}], [" (run0)", " (run1)"]),
    ],
)
def test_names_show_the_arguments_that_differ(arguments, suffixes):
    assert distinct_names(runs_with(arguments)) == [f"Mine{suffix}" for suffix in suffixes]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([{"step": n} for n in (900, 80, 1000)], [("step", [80, 900, 1000], [1, 0, 2])]),
        ([{"revision": f"v{n}"} for n in (1, 2, 3)], [("revision", [1, 2, 3], [0, 1, 2])]),
        ([{"name": f"Mine-v{n}"} for n in (1, 2)], []),
        ([{"rate": n} for n in (1e-5, 0.1, 1)], [("rate", [1e-5, 0.1, 1], [0, 1, 2])]),
        (
            [{"file": f"v2/epoch-{n}.pt", "name": f"e{n}"} for n in ("09", "10", "11")],
            [("epoch", [9, 10, 11], [0, 1, 2])],
        ),
        (
            [{"model": model, "step": n} for model in "ab" for n in (1, 2, 3)],
            [("step", [1, 2, 3], [0, 1, 2]), ("step", [1, 2, 3], [3, 4, 5])],
        ),
        ([{"step": n, "seed": n + 4} for n in (1, 2, 3)], []),
        ([{"step": n} for n in (1, 2, 2)], []),
        ([{"voice": name} for name in ("ann", "bo", "cy")], []),
    ],
)
def test_a_series_is_runs_that_differ_in_one_number(arguments, expected):
    assert series(runs_with(arguments)) == expected


def test_runs_that_do_not_compare_are_no_series():
    other = judged(5, ITEMS[:10], signed={"judge": "openai:other"})
    assert series(runs_with([{"step": n} for n in (1, 2, 3)], [TASK, TASK, other])) == []


def test_the_page_plots_each_score_at_its_step():
    runs = [
        saved("Mine", judged(right, ITEMS[:10]), folder=str(n), system_arguments={"step": n})
        for n, right in ((5000, 8), (1000, 2), (2000, 6))
    ]
    stepeval("report", *runs, "-o", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<bdi>Mine (step=5000)</bdi>" in page
    plot = page.partition("accuracy by <bdi>step</bdi>")[2].partition("</svg>")[0]
    points = re.findall(r'<circle cx="([\d.]+)%".*?<title>([\d.]+)', plot)
    scores = [judged(right, ITEMS[:10]).scores["accuracy"].value for right in (2, 6, 8)]
    assert points == [(x, f"{y:.1f}") for x, y in zip(("6.0", "28.0", "94.0"), scores, strict=True)]
