"""A leaderboard of 20 whole runs, compared with a process that only loads their records."""

import random
from pathlib import Path

from benchmarks.measure import measure, scratch, table
from benchmarks.report_runs import judged
from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.support.benchmark import ITERATIONS, benchmark_rows
from tests.support.records import saved, whole_task

RUNS = 20
READ_ALL = """
from pathlib import Path
from stepeval_ext.report.runs import read_run
runs = [read_run(path) for path in Path("runs").rglob("record_*.json")]
"""


def simulated_task(subset, system, skill, chance):
    rated = subset == "paralinguistic"
    items = [
        Item(row["id"], row["gen_text"], row["lang"], row["speaker"], row["task_sub"])
        for row in benchmark_rows(subset)
    ]
    labels = [] if rated else sorted({item.label for item in items})
    texts = sorted({item.text for item in items})
    outcomes = []
    for item in items:
        for n in ITERATIONS[subset]:
            path = Path(f"/clips/{system}/iter_{n}/{item.id}.wav")
            clip = Clip(path, digest(str(path)), 10, 480_044)
            outcomes.append(judged(item, n, clip, labels, texts, skill, chance))
    metric = PARALINGUISTIC_SCORE if rated else ACCURACY
    return whole_task(items, outcomes, f"step_audio_edit_{subset}", [metric])


def write_runs(folder):
    chance = random.Random(0)
    for n in range(RUNS):
        system, skill = f"system-{n}", 0.35 + 0.015 * n
        tasks = [simulated_task(subset, system, skill, chance) for subset in ITERATIONS]
        saved(system, *tasks, folder=folder / "runs" / system)


def main():
    with scratch() as folder:
        write_runs(folder)
        reading = measure("python", "-c", READ_ALL, folder=folder)
        board = measure("stepeval", "leaderboard", "runs", "-o", "site", folder=folder)
        print((folder / "site/leaderboard.md").read_text(encoding="utf-8").split("\n")[2])
        print(f"{sum(f.stat().st_size for f in folder.glob('runs/*/*')) / 1e6:.0f} MB of records")
    table(
        ["", "seconds", "peak MB"],
        [
            ["reading the records", f"{reading.seconds:.0f}", f"{reading.peak_megabytes:.0f}"],
            ["leaderboard", f"{board.seconds:.0f}", f"{board.peak_megabytes:.0f}"],
            [
                "ratio",
                f"{board.seconds / reading.seconds:.2f}",
                f"{board.peak_megabytes / reading.peak_megabytes:.2f}",
            ],
        ],
    )


if __name__ == "__main__":
    main()
