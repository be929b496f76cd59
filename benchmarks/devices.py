"""Measuring and judging on eight simulated devices, beside one.

python -m benchmarks.devices

The model waits half a second for each clip, and each device has a minute of work. The time runs
from the first clip to the last. The whole command's time includes starting the workers.
"""

import json
import os

from benchmarks.measure import measure, scratch, table, write_emotion_clips
from stepeval_ext.io.records import read_record
from tests.support import simulated
from tests.support.benchmark import read_jsonl
from tests.support.clips import write_clip
from tests.support.cluster import RAY_VARIABLES, ray_cluster
from tests.support.commands import EMOTION

SECONDS, CLIPS_EACH = 0.5, 120
EIGHT = ",devices=0:1:2:3:4:5:6:7"


def transcription(folder, clips, seconds=0.5):
    """Write the clips. Return the task and its settings."""
    for row in simulated.write_rows(folder / "rows.jsonl", clips):
        write_clip(folder / f"clips/{row['id']}.wav", row["text"], seconds=seconds)
    return "seed_tts_en", {"manifest": "rows.jsonl", "asr_model": f"{simulated.__file__}:Ears"}


def judging(folder, clips):
    rows = write_emotion_clips(folder / "clips", clips, 1)
    return EMOTION, {"judge": f"{simulated.__file__}:Judge"}, "--limit", rows


def run(folder, work, devices, more=""):
    """Return the clips a second, the seconds of the whole command, and the clips lost."""
    task, settings, *flags = work(folder, CLIPS_EACH * devices)
    whole = measure(
        "lm_eval", "--tasks", task, "--model_args", f"system=files,path=clips{more}", *flags,
        "--metadata", json.dumps(settings), "--output_path", "out", folder=folder,
        **({"PYTHONPATH": "", **RAY_VARIABLES} if "ray=" in more else {}),
    )  # fmt: skip
    times = [call["time"] for call in read_jsonl(folder / "calls") if "heard" in call]
    outcomes = read_record(next(folder.rglob("record_*.json"))).tasks[0].outcomes
    lost = f"{sum(bool(each.failure) for each in outcomes)} of {len(outcomes)}"
    return len(outcomes) / (max(times) + SECONDS - min(times)), whole.seconds, lost


def on_ray(folder):
    with ray_cluster(cpus=8) as address:
        return run(folder, transcription, 8, f",ray={address}")


RUNS = {
    "a measure, on one device": lambda folder: run(folder, transcription, 1),
    "on eight": lambda folder: run(folder, transcription, 8, EIGHT),
    "on eight of Ray's": on_ray,
    "a local judge, on eight": lambda folder: run(folder, judging, 8, EIGHT),
}


def lines():
    baseline = None
    for name, start in RUNS.items():
        with scratch() as folder:
            os.environ |= {"MARKER_LOG": str(folder / "calls"), "MODEL_SECONDS": str(SECONDS)}
            rate, seconds, lost = start(folder)
        baseline = baseline or rate
        yield name, f"{rate:.2f}", f"{rate / baseline:.2f}×", f"{seconds:.0f} s", lost


if __name__ == "__main__":
    table(["run", "clips a second", "beside one", "whole command", "clips lost"], lines())
