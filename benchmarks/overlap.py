"""A run that makes and judges its clips, beside one that only makes them.

    python -m benchmarks.overlap

The runs wait most of the time, so they go side by side.
"""

import random
from concurrent.futures import ThreadPoolExecutor

from benchmarks import waiting_system
from benchmarks.measure import measure, scratch, table
from tests.standins.gemini import Gemini
from tests.support.commands import EMOTION

ROWS, SHORTEST_REPLY, LONGEST_REPLY = 150, 8, 20


def seconds(*flags):
    with scratch() as folder, Gemini() as server:

        def script(call):
            server.latency = random.uniform(SHORTEST_REPLY, LONGEST_REPLY)
            return '{"emotion": "sad"}'

        server.script = script
        return measure(
            "lm_eval", "--tasks", EMOTION, "--limit", ROWS, "--output_path", "out", *flags,
            "--model_args", f"system={waiting_system.__file__}:Waiting",
            folder=folder, url=server.url, WAITING_LOG=str(folder / "calls"),
        ).seconds  # fmt: skip


def rows():
    runs = {"making alone": ["--predict_only"], "making and judging": []}
    with ThreadPoolExecutor(len(runs)) as threads:
        times = list(threads.map(lambda arguments: seconds(*arguments), runs.values()))
    for name, time in zip(runs, times, strict=True):
        less_a_reply = time - LONGEST_REPLY * (name != "making alone")
        yield name, f"{time:.0f} s", f"{less_a_reply / times[0]:.2f}×"


if __name__ == "__main__":
    table(["run", "time", "less one reply of 20 s, beside making alone"], rows())
