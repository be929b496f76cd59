"""How often the 95% intervals contain the true value, near the ends of a range and with few rows.

    python -m benchmarks.edge_intervals [--runs 1000]

Each figure is the lowest over the true values below.
"""

import argparse

from benchmarks.measure import table
from tests.support.simulated_runs import edge_coverage

SIZES = (10, 40, 200, 2000)
TRUE_VALUES = {
    "accuracy": [2, 5, 10, 20, 35, 50, 65, 80, 90, 95, 98],
    "rating": [(2, 2), (90, 2), (98, 10), (60, 50), (98, 98)],
    "wer": [(98, 98), (70, 98), (50, 80)],
    "difference": [(98, 98), (90, 98), (75, 95), (65, 70), (2, 98)],
}


def rows(runs):
    for kind, truths in TRUE_VALUES.items():
        for design in ("independent", "clustered", "identical"):
            shares = (
                min(
                    edge_coverage(n, design, kind, each, runs, seed)
                    for seed, each in enumerate(truths)
                )
                for n in SIZES
            )
            yield kind, design, *(f"{share:.1%}" for share in shares)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    table(["score", "rows", *(f"{n:,}" for n in SIZES)], rows(parser.parse_args().runs))
