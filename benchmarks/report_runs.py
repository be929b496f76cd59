"""Two simulated runs of the whole benchmark, with a ten-second clip of speech for each verdict."""

import json
import random

import numpy as np

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Failure, Outcome, Verdict
from stepeval_ext.io.audio import mono, to_wav
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from stepeval_ext.suites.step_audio_edit.trial import CLIPS
from tests.support.benchmark import ITERATIONS, benchmark_rows
from tests.support.records import saved, task_from

RATE, SECONDS = 24000, 10


def clip_writer(folder):
    """Each clip is another stretch of the trial's speech, so that no two have one hash."""
    speech = np.concatenate(
        [mono(file.read_bytes(), RATE) for file in sorted(CLIPS.glob("*.flac"))]
    )
    header = to_wav(speech[: RATE * SECONDS], RATE)[:44]
    looped = to_wav(np.tile(speech, 2), RATE)[44:]
    starts = iter(random.Random(0).sample(range(len(speech)), 30000))
    folder.mkdir()

    def write():
        start = next(starts)
        data, path = header + looped[2 * start :][: 2 * RATE * SECONDS], folder / f"{start}.wav"
        path.write_bytes(data)
        return Clip(path, digest_bytes(data), SECONDS, len(data))

    return write


def judged(item, iteration, clip, labels, texts, skill, chance):
    if chance.random() < 0.004:
        return Outcome(item.id, iteration, clip, Failure("service", "no usable answer"))
    right = chance.random() < skill + 0.08 * iteration
    if labels:
        value = item.label if right else chance.choice([*labels, "neutral"])
        reply, values = json.dumps({"label": value}), {"accuracy": 100 * (value == item.label)}
    else:
        value = "3" if right else chance.choice("12")
        reply = f"{' '.join(chance.sample(texts, 5))}\n{value}"  # as long as a reasoned reply
        values = {"paralinguistic_score": int(value)}
    verdicts = {"verdict": Verdict(value, reply, "flash")}
    return Outcome(item.id, iteration, clip, None, verdicts, values)


def full_runs(folder):
    """The paths of their records. The two share their clips, which take 13 GB."""
    write, chance = clip_writer(folder / "clips"), random.Random(0)
    voices, tasks = {}, {"first": [], "second": []}
    for subset, iterations in ITERATIONS.items():
        rows, rated = benchmark_rows(subset), subset == "paralinguistic"
        voices |= {name: write().path for name in sorted({r["speaker"] for r in rows} - {*voices})}
        items = [
            Item(
                r["id"], r["gen_text"], r["lang"], r["speaker"], r["task_sub"], voices[r["speaker"]]
            )
            for r in rows
        ]
        labels = [] if rated else sorted({item.label for item in items})
        texts = sorted({item.text for item in items})
        samples = [(item, iteration, write()) for item in items for iteration in iterations]
        for system, skill in (("first", 0.45), ("second", 0.52)):
            outcomes = [judged(*sample, labels, texts, skill, chance) for sample in samples]
            metrics = [PARALINGUISTIC_SCORE if rated else ACCURACY]
            tasks[system].append(task_from(items, outcomes, f"step_audio_edit_{subset}", metrics))
    return [saved(system, *each, folder=folder / system) for system, each in tasks.items()]
