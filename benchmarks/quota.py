"""How much of an unknown quota a client uses: stepeval's defaults beside fixed pools.

python -m benchmarks.quota [--hint exact|"rounded up"|"rounded down"|absent] [--ours-only]
    [A_SECOND...]
"""

import argparse
import random
from pathlib import Path

from benchmarks.measure import measure, scratch, table, write_emotion_clips
from tests.standins.gemini import OVERLOADED, Gemini, rate_limit
from tests.standins.judge import repeat_the_clip
from tests.standins.quotas import HINTS, SlidingWindow
from tests.support.commands import EMOTION, on_files
from tests.support.simulation import Traffic

SECONDS_OF_WORK, WINDOW, REPLY_SECONDS, SERVER_ERRORS, CLIP_SECONDS = 70, 2, 1, 0.02, 5


def run(quota, threads, hint):
    """`threads` is None for stepeval. A pool gets the work that it can do in the same time."""
    calls = SECONDS_OF_WORK * min(quota, (threads or quota) // REPLY_SECONDS)
    limit, traffic, judged, chance = (
        SlidingWindow(quota, WINDOW),
        Traffic(),
        set(),
        random.Random(0),
    )

    def script(call):
        if (delay := limit.admit(call.at)) is not None:
            traffic.refused.append(call.at)
            return rate_limit(HINTS[hint](delay))
        traffic.admitted.append(call.at)
        if chance.random() < SERVER_ERRORS:
            return OVERLOADED
        judged.add(call.says)
        return repeat_the_clip(call)

    with scratch() as folder, Gemini(script, REPLY_SECONDS) as server:
        limit_rows = write_emotion_clips(folder / "clips", calls, CLIP_SECONDS)
        command = (
            ("python", Path(__file__).with_name("fixed_pool.py"), "clips", threads)
            if threads
            else ("lm_eval", *on_files(EMOTION), "--limit", limit_rows)
        )
        measure(*command, folder=folder, url=server.url)
    return traffic, 4 * limit_rows, 4 * limit_rows - len(judged)


def rows(quotas, hint, pools):
    for quota in quotas:
        for threads in (None, *pools):
            traffic, clips, lost = run(quota, threads, hint)
            client = f"pool of {threads}" if threads else "stepeval"
            yield f"{quota} a second", client, *shares(traffic, quota), f"{lost} of {clips:,}"


def shares(traffic, quota):
    return f"{traffic.per_second() / quota:.1%}", f"{traffic.refused_share:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--hint", choices=HINTS, default="exact")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("quotas", nargs="*", type=int, default=[20, 60, 100], metavar="A_SECOND")
    given = parser.parse_args()
    table(
        ["quota", "client", "quota used", "calls refused", "clips lost"],
        rows(given.quotas, given.hint, () if given.ours_only else (10, 256)),
    )
