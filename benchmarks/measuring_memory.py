"""Peak memory of transcribing 1,000 clips and 10,000, beside a run that only writes their record.

python -m benchmarks.measuring_memory

Each clip lasts five seconds, so 10,000 hold 1.6 GB of audio. The recogniser is simulated.
"""

import json
import os

from benchmarks.devices import transcription
from benchmarks.measure import measure, scratch, table

SIZES = (1_000, 10_000)
RUNS = {
    "the record alone": ("", "--predict_only"),
    "measured in process": ("",),
    "measured by two workers": (",devices=0:1",),
}


def peaks(clips):
    """Yield the megabytes of each run's largest process."""
    with scratch() as folder:
        task, settings = transcription(folder, clips, seconds=5)
        for number, (more, *flags) in enumerate(RUNS.values()):
            yield measure(
                "lm_eval", "--tasks", task, "--model_args", f"system=files,path=clips{more}",
                "--metadata", json.dumps(settings), "--output_path", "out", *flags,
                folder=folder, STEPEVAL_CACHE_DIR=f"cache{number}", MARKER_LOG=os.devnull,
            ).peak_megabytes  # fmt: skip


def lines():
    for name, few, many in zip(RUNS, *map(peaks, SIZES), strict=True):
        growth = 1000 * (many - few) / (SIZES[1] - SIZES[0])
        yield name, f"{few:.0f} MB", f"{many:.0f} MB", f"{growth:.1f} kB"


if __name__ == "__main__":
    table(["run", *(f"{size:,} clips" for size in SIZES), "for each further clip"], lines())
