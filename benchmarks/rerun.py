"""The whole benchmark again from a full store, beside the same with another checkout.

    python -m benchmarks.rerun OTHER_CHECKOUT

The store is filled in this process, by a judge that answers at once and without HTTP.
"""

import os
import resource
import sys
from unittest.mock import AsyncMock, patch

import soundfile

from benchmarks.measure import measure, scratch, table, write_long_clip
from stepeval_ext.core.judging import Answer, Usage
from stepeval_ext.judges.gemini import GeminiJudge
from tests.standins.gemini import KEY
from tests.standins.judge import Call, repeat_the_clip
from tests.support.benchmark import BENCHMARK, ITERATIONS, REPOSITORY, benchmark_rows
from tests.support.clips import message_in
from tests.support.commands import evaluate, on_files, results_in, scores

GROUP = "step_audio_edit"


async def answer(judge, question):
    prompt, clip = sorted(question.parts, key=lambda part: not isinstance(part, str))
    with soundfile.SoundFile(clip.path) as sound:
        call = Call("", {}, {}, prompt, says=message_in(sound))
    return Answer(repeat_the_clip(call), judge.identity.model, Usage(1, 1, 1))


def fill_store(folder):
    for subset, iterations in ITERATIONS.items():
        for row in benchmark_rows(subset):
            for n in iterations:
                write_long_clip(folder / f"clips/{subset}/iter_{n}/{row['id']}.wav", row, n, 10)
    os.environ.update(GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL="http://127.0.0.1:9")
    settings = {"data_dir": str(BENCHMARK), "cache_dir": str(folder / "cache")}
    with patch.multiple(GeminiJudge, answer=answer, ping=AsyncMock()):
        evaluate(GROUP, folder / "clips", settings=settings)


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def rows(folder, other):
    baseline = None
    for name, source in (("the other checkout", other), ("this one", REPOSITORY)):
        before = cpu_seconds()
        arguments = *on_files(GROUP), "-o", name, "--log_samples"
        wall = measure("lm_eval", *arguments, folder=folder, source=source).seconds
        cpu = cpu_seconds() - before
        assert scores(results_in(folder / name), f"{GROUP}_style")["accuracy"] == 100
        baseline = baseline or (wall, cpu)
        yield (
            name,
            f"{wall:.1f} s ({wall / baseline[0]:.2f}×)",
            f"{cpu:.1f} s ({cpu / baseline[1]:.2f}×)",
        )


if __name__ == "__main__":
    with scratch() as folder:
        fill_store(folder)
        table(["run", "time", "CPU time"], rows(folder, sys.argv[1]))
