"""The leaderboard's CPU time beside that of reading its records, and how its memory grows."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import measure, scratch, table
from benchmarks.report_runs import judged
from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.support.benchmark import ITERATIONS, benchmark_rows
from tests.support.records import saved, whole_task

RUNS = 20
FEW, MANY = 25, 100
READ_ALL = """
from pathlib import Path
from stepeval_ext.report.runs import read_run
runs = map(read_run, Path("runs").rglob("record_*.json"))
"""
READERS = {
    "read and held": "list(runs)",
    "read one at a time": "all(runs)",
    "the same, collector paused": "import gc; gc.disable(); all(runs)",
}
RANK = """
from stepeval_ext.cli.main import app
app(["leaderboard", "runs", "-o", "site"], standalone_mode=False)
"""
# The peak that a parent is told is never under its own, so each process reports its own.
SAVE_PEAK = """
import sys
status = open("/proc/self/status").read()
open(sys.argv[1], "w").write(status.partition("VmHWM:")[2].split()[0])
"""


def simulated_task(subset, iterations, system, skill, chance):
    rated = subset == "paralinguistic"
    items = [
        Item(row["id"], row["gen_text"], row["lang"], row["speaker"], row["task_sub"])
        for row in benchmark_rows(subset)
    ]
    labels = [] if rated else sorted({item.label for item in items})
    texts = sorted({item.text for item in items})
    outcomes = []
    for item in items:
        for n in iterations:
            path = Path(f"/clips/{system}/iter_{n}/{item.id}.wav")
            clip = Clip(path, digest(str(path)), 10, 480_044)
            outcomes.append(judged(item, n, clip, labels, texts, skill, chance))
    metric = PARALINGUISTIC_SCORE if rated else ACCURACY
    return whole_task(items, outcomes, f"step_audio_edit_{subset}", [metric])


def write_runs(folder, numbers, subsets):
    for n in numbers:
        system, skill, chance = f"system-{n}", 0.35 + 0.015 * (n % RUNS), random.Random(n)
        tasks = [simulated_task(*each, system, skill, chance) for each in subsets.items()]
        saved(system, *tasks, folder=folder / "runs" / system)


def run_python(code, folder):
    peak = folder / f"peak-{digest(code)}"
    measured = measure("python", "-c", code + SAVE_PEAK, peak, folder=folder)
    return replace(measured, peak_megabytes=int(peak.read_text()) * 1024 / 1e6)


def show(heading, measured):
    """Print measurements by name, with the ratio of the last one to each."""
    *_, last = measured.values()
    rows = [
        [
            name,
            *(f"{each.cpu_seconds:.1f}", f"{last.cpu_seconds / each.cpu_seconds:.2f}"),
            *(f"{each.peak_megabytes:.0f}", f"{last.peak_megabytes / each.peak_megabytes:.2f}"),
        ]
        for name, each in measured.items()
    ]
    table([heading, "CPU seconds", "ratio", "peak MB", "ratio"], rows)
    print()


def time_against_reading(folder):
    """The processes run at once, so that other work on the machine slows them all alike."""
    size = sum(file.stat().st_size for file in folder.glob("runs/*/*")) / 1e6
    with ThreadPoolExecutor() as pool:
        started = {
            name: pool.submit(run_python, READ_ALL + use, folder) for name, use in READERS.items()
        } | {"leaderboard": pool.submit(run_python, RANK, folder)}
    show(f"{RUNS} full runs, {size:.0f} MB", {name: job.result() for name, job in started.items()})


def memory_growth(folder):
    measured = {}
    for numbers in range(FEW), range(FEW, MANY):
        write_runs(folder, numbers, {"emotion": [3]})
        measured[f"{numbers.stop} runs"] = run_python(RANK, folder)
    show("leaderboard of 2,000 verdicts a run", measured)


def main():
    with scratch() as folder:
        write_runs(folder, range(RUNS), ITERATIONS)
        time_against_reading(folder)
    with scratch() as folder:
        memory_growth(folder)


if __name__ == "__main__":
    main()
