"""How often the crossed tasks' 95% intervals contain the true value, in simulated runs.

    python -m benchmarks.crossed_intervals [--runs 2000]

Each figure is the lowest over the cases below, and then their mean.
"""

import argparse

import numpy as np

from benchmarks.measure import table
from tests.support.benchmark import BENCHMARK
from tests.support.simulated_crossed import Case, crossed_coverage
from tests.support.tasks import build_task

LIMITS = {"emotion": (100, 150, 500, 2000), "style": (100, 210, 700, 2800)}
CASES = (
    Case(skill=-2),
    Case(skill=0),
    Case(skill=2.5),
    Case(skill=0, text=0),
    Case(skill=1, text=4),  # nearly all of a text's clips are right, or nearly none
    Case(skill=0.5, unheard=0.5),
    Case(skill=3, unheard=0.2),
    Case(skill=1, unheard=0.9),
    Case(skill=3, unheard=0.97),
    Case(skill=3, unheard=0.9, follows_words=False),
)


def rows(runs):
    for subset, limits in LIMITS.items():
        items = build_task(f"{subset}_crossed", data_dir=BENCHMARK).item_set.items
        for limit in limits:
            shares = [crossed_coverage(items, limit, x, runs, seed) for seed, x in enumerate(CASES)]
            cells = (f"{each.min():.1%} ({each.mean():.1%})" for each in np.transpose(shares))
            yield subset, f"{limit:,}", *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=2000)
    table(["task", "rows", "accuracy", "accuracy_against_words"], rows(parser.parse_args().runs))
