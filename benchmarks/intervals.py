"""How often the 95% intervals contain the true value, in simulated runs on the emotion rows.

python -m benchmarks.intervals [--runs 4000]
"""

import argparse

from benchmarks.measure import table
from tests.support.benchmark import BENCHMARK
from tests.support.simulated_runs import interval_coverage
from tests.support.tasks import build_task


def rows(runs):
    items = build_task("emotion", data_dir=BENCHMARK).item_set.items
    for name, chosen in {"all 2,000": items, "`--limit 200`": items[:200]}.items():
        for clustered in (True, False):
            shares = interval_coverage(chosen, runs, clustered)
            intervals = "clustered on the text" if clustered else "ignoring the clusters"
            yield name, intervals, *(f"{share:.1%}" for share in shares)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=4000)
    table(["rows", "intervals", "score", "difference"], rows(parser.parse_args().runs))
