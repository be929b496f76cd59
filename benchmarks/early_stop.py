"""The early stop beside the full gate, on the same simulated runs of the benchmark's emotion rows.

python -m benchmarks.early_stop [--runs 1000]
"""

import argparse

from benchmarks.measure import table
from tests.support.benchmark import BENCHMARK
from tests.support.simulated_runs import early_gate, gate_failures
from tests.support.tasks import build_task

CASES = [(0, 1), (5, 1), (10, 1), (20, 1), (0, 3)]
"""The first task's true drop, and the number of tasks."""


def rows(runs):
    items = build_task("emotion", data_dir=BENCHMARK).item_set.items
    for seed, (drop, tasks) in enumerate(CASES):
        full = gate_failures(items, runs, drop, tasks, seed=seed)
        failed, used = early_gate(items, runs, drop, tasks, seed)
        yield str(tasks), f"{drop:g} points", f"{full:.1%}", f"{failed:.1%}", f"{used:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    columns = ["tasks", "true drop", "full gate fails", "early stop fails", "rows used"]
    table(columns, rows(parser.parse_args().runs))
