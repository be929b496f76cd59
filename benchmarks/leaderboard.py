"""How soon a large leaderboard's page is usable, and the command's CPU time and memory.

python -m benchmarks.leaderboard [page] [time] [memory]
"""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import measure, scratch, table
from benchmarks.report_runs import judged
from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.languages import LANGUAGE_NAMES
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.harness.task_files import TaskIndex
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.support.benchmark import ITERATIONS, benchmark_rows
from tests.support.browser import PHONE, launched, watched_page
from tests.support.records import WER, grid, saved, whole_task

RUNS = 20
FEW, MANY = 25, 100
SYSTEMS, LIMIT_SECONDS, OPENINGS = 50, 2, 5
# A page grows with its rankings, and not with the rows behind them. So each task has few rows, but
# these numbers of languages, labels and headline metrics, by the start of its name.
SHAPES = {
    "step_audio_edit_emotion": (2, 5, 1),
    "step_audio_edit_style": (2, 7, 1),
    "step_audio_edit_paralinguistic": (2, 10, 1),
    "minimax": (24, 1, 2),
    "cv3_zero_shot": (9, 1, 2),
    "cv3_cross_lingual": (4, 1, 2),
    "cv3_emotion": (2, 3, 2),
    "emergent_tts": (1, 6, 1),
    "seed_tts": (1, 1, 2),
    "instruct_tts_eval": (1, 3, 1),
    "": (2, 1, 2),
}
# From the start of loading, or of a choice, to the end of the first frame that shows its table.
UNTIL_SHOWN = """async ([menu, value]) => {
  const started = menu ? performance.now() : 0;
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const shown = () => document.querySelector("section:not([hidden]) .view:not([hidden])");
  const before = menu && shown();
  if (menu) Object.assign(document.getElementById(menu), { value }).onchange();
  while (shown() === before || !shown().querySelector("thead button").onclick) await frame();
  await frame();
  return (performance.now() - started) / 1000;
}"""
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
    write_runs(folder, range(RUNS), ITERATIONS)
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


def small_task(name, skill, chance):
    langs, labels, count = next(shape for start, shape in SHAPES.items() if name.startswith(start))
    items = grid(6, 1, [f"label {n}" for n in range(labels)], [*LANGUAGE_NAMES][:langs])
    metrics = [replace(WER, name=f"error_{n}") for n in range(count + 1)]
    # Systems that end at different iterations add a ranking for each.
    iterations = range(chance.choice([1, 4])) if name.startswith("step_audio_edit") else [None]
    outcomes = [
        Outcome(item.id, n, values={m.name: chance.uniform(0, 9) / skill for m in metrics})
        for item in items
        for n in iterations
    ]
    headline = tuple(metric.name for metric in metrics[:count])
    return whole_task(items, outcomes, name, metrics, headline=headline)


def open_page(browser, path, size):
    """Seconds until it is usable, the CPU seconds of that, and seconds for each choice."""
    session = browser.new_browser_cdp_session()

    def cpu_by_process():
        return {
            p["id"]: p["cpuTime"] for p in session.send("SystemInfo.getProcessInfo")["processInfo"]
        }

    with watched_page(browser) as page:
        page.set_viewport_size(size)
        before, started = cpu_by_process(), time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(UNTIL_SHOWN, [None, None])
        opened = time.perf_counter() - started
        cpu = sum(used - before.get(process, 0) for process, used in cpu_by_process().items())
        choices = ["choose-task", "step_audio_edit_emotion"], ["choose-label", "label 1"]
        return opened, cpu, max(page.evaluate(UNTIL_SHOWN, each) for each in choices)


def time_to_open(folder):
    names = TaskIndex().files
    for n in range(SYSTEMS):
        tasks = [small_task(name, 1 + n / 25, random.Random(f"{name} {n}")) for name in names]
        saved(f"system-{n}", *tasks, folder=folder / "runs" / str(n))
    built, path = run_python(RANK, folder), folder / "site/index.html"
    page = path.read_bytes()
    print(f"{SYSTEMS} systems, {len(names)} tasks and {page.count(b'data-choices')} tables")
    print(f"{len(page) / 1e6:.1f} MB, built in {built.cpu_seconds:.0f} s of CPU\n")

    def row(size):
        timings = [open_page(browser, path, size) for _ in range(OPENINGS)]
        opened, cpu, choice = map(statistics.median, zip(*timings, strict=True))
        figures = (
            f"{opened:.2f} s",
            f"{opened / LIMIT_SECONDS:.2f}",
            f"{cpu:.2f} s",
            f"{choice:.2f} s",
        )
        return f"{size['width']} px", *figures

    with launched() as browser:
        headings = "width", "usable after", f"of {LIMIT_SECONDS} s", "browser's CPU", "a choice"
        table(headings, map(row, [{"width": 1280, "height": 900}, PHONE]))
    print()


if __name__ == "__main__":
    parts = {"page": time_to_open, "time": time_against_reading, "memory": memory_growth}
    for name in sys.argv[1:] or parts:
        with scratch() as folder:
            parts[name](folder)
