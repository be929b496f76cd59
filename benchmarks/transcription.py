"""Transcribing in batches, beside a loop over the same clips with the same model.

python -m benchmarks.transcription [MODEL]
"""

import sys
import time
from contextlib import closing

from benchmarks.measure import scratch, table
from stepeval_ext.core.items import Item
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.clip_state import ClipState, Sample
from stepeval_ext.engine.measuring import MeasureRunner
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.common.criteria import WerCriterion, input_clip
from tests.support.speech import SPEECH, WHISPER

CLIPS = [input_clip(path) for path in sorted((SPEECH / "speakers").glob("*.flac"))[:16]]


def clip_by_clip(words, folder):
    recogniser = make_measure(words.recogniser)
    return [recogniser.compute([(clip, "en")])[0] for clip in CLIPS]


def through_the_engine(words, folder):
    card, item = Scorecard((words.criterion(),), (), ""), Item("id", "text", "en", "", "")
    states = [ClipState(Sample(item, None, clip), card, None) for clip in CLIPS]
    with closing(Store(folder)) as store:
        MeasureRunner(store).run(states)
    return [state.measurements["transcript"] for state in states]


def lines(words, folder):
    make_measure(words.recogniser).compute([(CLIPS[0], "en")])  # imports, and the disk's cache
    runs = {
        "clip by clip": clip_by_clip,
        "batched": through_the_engine,
        "again": through_the_engine,
    }
    first = None
    for name, run in runs.items():
        started = time.perf_counter()
        texts = run(words, folder)
        seconds = time.perf_counter() - started
        first = first or (seconds, texts)
        same = sum(a == b for a, b in zip(texts, first[1], strict=True))
        yield name, f"{seconds:.2f} s", f"{first[0] / seconds:,.1f}×", f"{same} of {len(texts)}"


if __name__ == "__main__":
    with scratch() as folder:
        model = find_model("the model", (sys.argv[1:] or [WHISPER])[0], folder)
        table(["run", "time", "speed", "same transcript"], lines(WerCriterion(model), folder))
