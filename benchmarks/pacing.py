"""Use of a per-minute quota with slow replies and long clips, and of a server that queues.

    python -m benchmarks.pacing [--inspect PYTHON] [--at-once N] [CASE...]

PYTHON is an interpreter that has inspect-ai and openai.
"""

import argparse
import random
import resource
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.measure import measure, scratch, table, write_emotion_clips
from tests.standins import gemini, openai
from tests.standins.judge import repeat_the_clip
from tests.standins.quotas import HINTS, Queue, SlidingWindow
from tests.support.commands import EMOTION, on_files
from tests.support.simulation import Traffic

REPLY_SECONDS, WINDOW = (8, 20), 60
NO_DETAILS = gemini.Error(429, "RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later.")


@dataclass(frozen=True)
class Case:
    per_minute: int = 1000
    khz: int = 24
    clip_seconds: int = 10
    random_refusals: float = 0
    client: str = "stepeval"
    connections: int | None = None
    memory_limit: int | None = None
    queue: bool = False
    """Whether the server queues calls and answers them one by one, and has no quota."""
    calls: int | None = None
    """By default, all that the quota allows in the time measured."""


CASES = {
    "1000-24kHz": Case(),
    "1000-48kHz": Case(khz=48),
    "2000-24kHz": Case(2000),
    "2000-48kHz": Case(2000, 48),
    "1000-24kHz-10%": Case(random_refusals=0.1),
    "1000-24kHz-20%": Case(random_refusals=0.2),
    "2000-48kHz-1GB": Case(2000, 48, memory_limit=10**9, calls=1000),
    "queue": Case(60, clip_seconds=1, queue=True, calls=452),
    "1000-24kHz-inspect": Case(client="inspect"),
    "1000-24kHz-inspect-1000": Case(client="inspect", connections=1000),
}


def make_server(case, traffic, computed):
    chance = random.Random(0)
    quota = (
        Queue(1, 60 / case.per_minute)
        if case.queue
        else SlidingWindow(case.per_minute / 60, WINDOW)
    )

    def script(call):
        unlucky = chance.random() < case.random_refusals
        if not unlucky and (delay := quota.admit(call.at)) is None:
            traffic.admitted.append(call.at)
            computed[call.says] += 1
            return repeat_the_clip(call)
        traffic.refused.append(call.at)
        if unlucky:
            return NO_DETAILS
        seconds = HINTS["rounded up"](delay)
        if case.client == "inspect":
            return openai.Error(429, "rate_limit_exceeded", "Wait.", {"retry-after": str(seconds)})
        return gemini.rate_limit(seconds)

    def latency(call):
        return quota.reply_at(call.at) - call.at if case.queue else chance.uniform(*REPLY_SECONDS)

    return (openai.OpenAI if case.client == "inspect" else gemini.Gemini)(script, latency)


def run(given, name):
    case, traffic, computed, seconds = CASES[name], Traffic(), Counter(), 60 * given.minutes
    calls = case.calls or round(case.per_minute * given.minutes)
    # Inspect would need many minutes more, so it is stopped once the time is over.
    stopped = case.client == "inspect"

    def stop_in_time(process):
        while not traffic.admitted:
            time.sleep(0.5)
        time.sleep(traffic.admitted[0] + seconds - time.monotonic())
        process.kill()

    def on_start(process):
        if case.memory_limit:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (case.memory_limit,) * 2)
        if stopped:
            threading.Thread(target=stop_in_time, args=[process], daemon=True).start()

    with scratch() as folder, make_server(case, traffic, computed) as server:
        rows = write_emotion_clips(folder / "clips", calls, case.clip_seconds, 1000 * case.khz)
        command = ["lm_eval", *on_files(EMOTION), "--limit", rows]
        if case.client == "inspect":
            script = Path(__file__).with_name("inspect_judge.py")
            command = [given.inspect, script, folder / "clips", f"{server.url}/v1"]
            command += [case.connections] if case.connections else []
        got = measure(
            *command,
            folder=folder,
            url=server.url,
            on_start=on_start,
            statuses=(0, -signal.SIGKILL) if stopped else (0,),
            STANDIN_API_KEY=openai.KEY,
        )
        ended, log = time.monotonic(), (folder / "log").read_text()
    for advice in (line for line in log.splitlines() if "go faster" in line):
        print(f"{name}: {advice}", file=sys.stderr)
    first = traffic.admitted[0]
    if case.calls:
        used = len(computed) / (ended - first)
    else:
        used = sum(at < first + seconds for at in traffic.admitted) / seconds
    return (
        name,
        f"{60 * used / case.per_minute:.1%}",
        f"{traffic.refused_share:.1%}",
        "stopped" if got.status else f"{4 * rows - len(computed)} of {4 * rows:,}",
        f"{sum(count > 1 for count in computed.values())}",
        f"{got.peak_megabytes / 1000:.2f} GB",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=", ".join(CASES).replace("%", "%%")
    )
    parser.add_argument("--inspect", type=lambda path: Path(path).absolute())
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=3)
    given = parser.parse_args()
    names = [name for name in given.cases or CASES if getattr(given, CASES[name].client, True)]
    with ProcessPoolExecutor(given.at_once) as pool:
        table(
            [
                "case",
                "capacity used",
                "calls refused",
                "clips lost",
                "computed twice",
                "peak memory",
            ],
            pool.map(partial(run, given), names),
        )
