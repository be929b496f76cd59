"""Making clips through lm_eval, beside a plain loop that calls the system and saves each clip.

python -m benchmarks.generation

The time runs from the first edit to the last, which leaves start-up aside.
"""

import os
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import soundfile

from benchmarks import waiting_system
from benchmarks.measure import measure, scratch, table
from stepeval_ext.io.records import read_record
from tests.support.cluster import RAY_VARIABLES, ray_cluster
from tests.support.commands import BIN, EMOTION

EIGHT = ":".join(["cpu"] * 8)


def calls(log):
    """Each edit's process, start and end."""
    lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    return [(int(pid), float(start), float(end)) for pid, n, start, end in lines if n != "0"]


def clips_a_second(log):
    _, starts, ends = zip(*calls(log), strict=True)
    return len(starts) / (max(ends) - min(starts))


def plain_loop(folder):
    os.environ["WAITING_LOG"] = str(folder / "calls")
    system = waiting_system.Waiting()
    for n in range(60):
        soundfile.write(folder / f"{n}.wav", *system.edit(SimpleNamespace(iteration=1)))
    return clips_a_second(folder / "calls"), "0 of 60"


def through_lm_eval(folder, rows, more, kill=False, system="Waiting"):
    log = folder / "calls"

    def kill_one():
        while len(calls(log)) < rows:
            time.sleep(0.2)
        os.kill(calls(log)[-1][0], signal.SIGKILL)

    if kill:
        threading.Thread(target=kill_one, daemon=True).start()
    measure(
        "lm_eval", "--tasks", EMOTION, "--limit", rows, "--predict_only", "--output_path", "out",
        "--model_args", f"system={waiting_system.__file__}:{system}{more}",
        folder=folder, WAITING_LOG=str(log), PYTHONPATH="", **RAY_VARIABLES,
    )  # fmt: skip
    outcomes = read_record(next(Path(folder).rglob("record_*.json"))).tasks[0].outcomes
    return clips_a_second(log), f"{sum(not o.clip for o in outcomes)} of {len(outcomes)}"


def on_ray(folder, kill=False):
    os.environ["WAITING_LOG"] = str(folder / "calls")
    with ray_cluster(cpus=8) as address:
        return through_lm_eval(folder, 160, f",ray={address}", kill)


RUNS = {
    "a plain loop": plain_loop,
    "in process": lambda folder: through_lm_eval(folder, 24, ""),
    "`python=`": lambda folder: through_lm_eval(folder, 24, f",python={BIN / 'python'}"),
    "in batches of 16": lambda folder: through_lm_eval(folder, 96, "", system="Batching"),
    "8 local workers": lambda folder: through_lm_eval(folder, 160, f",devices={EIGHT}"),
    "the same, one killed": lambda folder: through_lm_eval(folder, 160, f",devices={EIGHT}", True),
    "8 workers on Ray": on_ray,
    "the same, one killed ": lambda folder: on_ray(folder, kill=True),
}


def lines():
    baseline = None
    for name, run in RUNS.items():
        with scratch() as folder:
            rate, lost = run(folder)
        baseline = baseline or rate
        yield name.strip(), f"{rate:.2f}", f"{rate / baseline:.3f}×", lost


if __name__ == "__main__":
    table(["run", "clips a second", "beside the loop", "clips lost"], lines())
