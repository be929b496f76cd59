"""What the benchmarks share: a scratch folder, clips for the real rows, and a timed process."""

import os
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.standins.gemini import KEY
from tests.support.benchmark import BENCHMARK, REPOSITORY, always_right, benchmark_rows
from tests.support.clips import wav_saying
from tests.support.commands import BASE_INSTALL, BIN
from tests.support.tasks import build_task


@dataclass
class Measured:
    seconds: float
    peak_megabytes: float
    status: int
    cpu_seconds: float


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def write_long_clip(path, row, iteration, seconds, rate=24000):
    """A 16-bit WAV that ends in silence. The file is sparse, so 13 GB of them take no disk."""
    data = bytearray(
        wav_saying(f"{always_right(row, iteration)} {row['id']} {iteration}", rate=rate)
    )
    size = 2 * seconds * rate
    struct.pack_into("<I", data, 4, 36 + size)
    struct.pack_into("<I", data, 40, size)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.truncate(44 + size)


def write_emotion_clips(folder, count, seconds, rate=24000):
    """Write four iterations of the emotion task's first rows. Return the number of rows."""
    rows = {row["id"]: row for row in benchmark_rows("emotion")}
    first = build_task("emotion", data_dir=BENCHMARK).item_set.items[: count // 4]
    for item in first:
        for n in range(4):
            write_long_clip(folder / f"iter_{n}/{item.id}.wav", rows[item.id], n, seconds, rate)
    return len(first)


def measure(
    program,
    *arguments,
    folder,
    url="http://127.0.0.1:9",
    on_start=lambda process: None,
    statuses=(0,),
    **variables,
):
    """Run a program of this environment in `folder`, with `url` as its only service.

    `statuses` are those that may end the program.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("STEPEVAL_", "GOOGLE_", "GEMINI_", "OPENAI_"))
    }
    environment = inherited | {
        "STEPEVAL_DATA_DIR": str(BENCHMARK),
        "STEPEVAL_CACHE_DIR": str(folder / "cache"),
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": KEY,
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": os.pathsep.join([str(BASE_INSTALL), str(REPOSITORY)]),
        "HF_HOME": str(folder / "hf"),
        **variables,
    }
    command = [str(BIN / program), *map(str, arguments)]
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        on_start(process)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise SystemExit((folder / "log").read_text())
    megabytes = usage.ru_maxrss * 1024 / 1e6  # Linux counts in KiB
    return Measured(seconds, megabytes, process.returncode, usage.ru_utime + usage.ru_stime)


def table(headings, rows):
    """Printed as it is measured."""
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
