"""What a run spends of a $1 budget, when some calls think for long and so arrive last.

python -m benchmarks.budget [--seeds 3]
"""

import argparse
import random

from benchmarks.measure import measure, scratch, table, write_emotion_clips
from tests.standins.gemini import Gemini
from tests.standins.judge import repeat_the_clip
from tests.support.commands import EMOTION, on_files
from tests.support.simulation import THINKING

CALLS, TOKENS_A_SECOND, INPUT, OUTPUT = 800, 2000, 0.75, 3.75
# The estimate must be under the budget for a run to start, and every run must reach the budget.
PRICES = f"models: {{gemini-3.8-flash: {{input: {INPUT}, output: {OUTPUT}, output_tokens: 100}}}}"


def spent(folder, rows, thinking, seed):
    """Return the dollars that the server would bill."""
    chance = random.Random(seed)

    def script(call):
        call.thinking_tokens = thinking(chance)
        return repeat_the_clip(call)

    with (
        Gemini(script, lambda call: call.thinking_tokens / TOKENS_A_SECOND) as server,
        scratch() as cache,
    ):
        measure(
            *("lm_eval", *on_files(EMOTION), "--limit", rows),
            *("--metadata", "budget_usd=1", "prices=prices.yaml"),
            folder=folder,
            url=server.url,
            statuses=(0, 1),
            STEPEVAL_CACHE_DIR=str(cache),
        )
    usages = [server.body(call, "")["usageMetadata"] for call in server.calls]
    prompts = sum(usage["promptTokenCount"] for usage in usages)
    outputs = sum(usage["totalTokenCount"] for usage in usages) - prompts
    return (INPUT * prompts + OUTPUT * outputs) / 1e6


def rows(folder, seeds):
    (folder / "prices.yaml").write_text(PRICES)
    limit = write_emotion_clips(folder / "clips", CALLS, seconds=1)
    for name, thinking in THINKING.items():
        dollars = [spent(folder, limit, thinking, seed) for seed in range(seeds)]
        yield name, ", ".join(f"${each:.3f}" for each in dollars)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    with scratch() as folder:
        table(["thinking", "spent, by seed"], rows(folder, given.seeds))
