"""Word error on 18 real clips, beside upstream's loop and faster-whisper, as whole processes.

All run on the CPU in float32. The clips come with no text, so the loop's transcripts are the
reference: the word error of the others is how far they are from it.

pip install faster-whisper
python -m benchmarks.transcription [MODEL]
"""

import json
import shutil
import sys
from pathlib import Path
from statistics import mean

from benchmarks.measure import measure, scratch, table
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.io.records import read_record
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import find_model, model_folder
from tests.support.benchmark import REPOSITORY
from tests.support.speech import SPEECH

CLIPS = sorted((SPEECH / "speakers").glob("*.flac"))
PEERS = Path(__file__).with_name("transcription_peers.py")
VARIABLES = {"PYTHONPATH": str(REPOSITORY), "CUDA_VISIBLE_DEVICES": ""}


def run_peer(peer, model, folder):
    took = measure("python", PEERS, peer, model, "texts.json", *CLIPS, folder=folder, **VARIABLES)
    return took, json.loads((folder / "texts.json").read_text())


def run_stepeval(model, references, folder):
    from huggingface_hub.constants import HF_HUB_CACHE

    rows = [f"{clip.stem}|{text}" for clip, text in zip(CLIPS, references, strict=True)]
    (folder / "meta.lst").write_text("\n".join(rows), encoding="utf-8")
    took = measure(
        *("lm_eval", "--tasks", "seed_tts_en", "--model", "stepeval", "-o", "out"),
        *("--model_args", f"system=files,path={SPEECH / 'speakers'}"),
        *("--metadata", json.dumps({"manifest": "meta.lst", "asr_model": model})),
        folder=folder,
        HF_HUB_CACHE=HF_HUB_CACHE,
        STEPEVAL_DATA_DIR="",
        **VARIABLES,
    )
    (task,) = read_record(next((folder / "out").rglob("record_*.json"))).tasks
    heard = {outcome.item_id: outcome.measurements["transcript"] for outcome in task.outcomes}
    return took, [heard[clip.stem] for clip in CLIPS]


def converted(weights, folder):
    """faster-whisper's users download a model in its format, so this is not timed."""
    from ctranslate2.converters import TransformersConverter

    output = TransformersConverter(str(weights)).convert(str(folder / "converted"))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copy(weights / name, output)
    return output


def lines(model, folder):
    weights = model_folder(find_model("the model", model, folder))
    for_faster_whisper = converted(weights, folder)
    loop, references = run_peer("loop", weights, folder)
    runs = {
        "upstream's loop": (loop, references),
        "faster-whisper": run_peer("faster_whisper", for_faster_whisper, folder),
        "stepeval": run_stepeval(model, references, folder),
    }
    word_error = make_measure(MeasureSpec("word_error"))
    for name, (took, texts) in runs.items():
        pairs = list(zip(references, texts, strict=True))
        yield (
            name,
            f"{took.seconds:.1f} s",
            f"{loop.seconds / took.seconds:.2f}×",
            f"{took.cpu_seconds:.1f} s",
            f"{mean(word_error.compute([(*pair, 'en') for pair in pairs])):.2f}",
            f"{sum(a == b for a, b in pairs)} of {len(pairs)}",
        )


if __name__ == "__main__":
    headings = ["run", "time", "speed", "CPU time", "word error", "same transcript"]
    with scratch() as folder:
        table(headings, lines((sys.argv[1:] or ["openai/whisper-small"])[0], folder))
