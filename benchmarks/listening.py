"""The bias, coverage and width of a listening test's scores, on real votes and in simulation.

python -m benchmarks.listening [--tests 1000] [--only real|simulated]
"""

import argparse

from benchmarks.measure import table
from tests.support.benchmark import TEST_DATA
from tests.support.simulated_listeners import CremaD, Panel

PANELS = {
    "30 listeners": Panel(),
    "30 listeners, one answer a trial": Panel(votes=1),
    "30 listeners who differ more": Panel(strictness=0.5),
    "30 listeners, a judge no better than chance": Panel(judge_noise=100),
    "30 listeners, 50 rows": Panel(rows=50),
    "5 listeners who differ more, one answer a trial": Panel(5, strictness=0.5, votes=1),
    "30 listeners, ratings from 1 to 5": Panel(strictness=0.5, noise=0.6, rating=True),
}
COLUMNS = ["bias", "coverage: listeners", "corrected", "width: listeners", "corrected"]


def cells(listeners, corrected):
    coverages = f"{listeners.coverage:.1f}%", f"{corrected.coverage:.1f}%"
    return f"{corrected.bias:+.2f}", *coverages, f"{listeners.width:.2f}", f"{corrected.width:.2f}"


def real_rows(tests):
    for text in ("clip", "sentence"):
        data = CremaD(TEST_DATA / "data" / "crema-d", by_sentence=text == "sentence")
        for votes in (1, 3):
            for pool in (None, 10):
                listeners = str(pool or "one for each vote")
                yield text, str(votes), listeners, *cells(*data.measure(tests, votes, pool))


def simulated_rows(tests):
    for name, panel in PANELS.items():
        score, difference, agreement = panel.measure(tests)
        yield name, "–" if panel.rating else f"{agreement:.1f}%", "score", *cells(*score)
        yield "", "", "difference", *cells(*difference)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tests", type=int, default=1000)
    parser.add_argument("--only", choices=["real", "simulated"])
    given = parser.parse_args()
    if given.only != "simulated":
        table(["text", "votes a clip", "listeners", *COLUMNS], real_rows(given.tests))
    if given.only != "real":
        table(["panel", "judge agrees", "estimate", *COLUMNS], simulated_rows(given.tests))
