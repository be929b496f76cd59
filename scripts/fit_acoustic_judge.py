"""Fit the acoustic judge on six speakers of EmoDB, and measure it on the other four.

    python scripts/fit_acoustic_judge.py EMODB_FOLDER            # measure the shipped judge
    python scripts/fit_acoustic_judge.py EMODB_FOLDER --refit    # fit it first

The folder holds the clips and a labels.csv with the columns file, speaker and label. EmoDB is by
Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss (2005). After a refit, change MODEL in
stepeval_ext/judges/acoustic.py, or stored answers of the old fit will be reused.
"""

import argparse
import asyncio
import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np

from stepeval_ext.core.judging import Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import inspect_clip, mono
from stepeval_ext.judges import acoustic
from stepeval_ext.judges.acoustic import FITTED, AcousticJudge

HELD_OUT = ("12", "14", "15", "16")  # the last two men and the last two women


def read_labels(folder: Path, held_out: bool) -> list[dict[str, str]]:
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if (row["speaker"] in HELD_OUT) == held_out]


def fit(folder: Path) -> None:
    rows = read_labels(folder, held_out=False)
    sounds = (mono((folder / row["file"]).read_bytes(), acoustic.RATE) for row in rows)
    features = np.array([acoustic.features(acoustic.analyse(sound)) for sound in sounds])
    labels = np.array([row["label"] for row in rows])
    centres = {label: np.nanmean(features[labels == label], axis=0) for label in np.unique(labels)}
    spread = np.nan_to_num(features - [centres[label] for label in labels])
    fitted = {
        "fitted_on": f"EmoDB (Burkhardt et al., 2005), without speakers {', '.join(HELD_OUT)}",
        "features": acoustic.FEATURES,
        "centres": {label: centre.round(4).tolist() for label, centre in centres.items()},
        "covariance": np.cov(spread.T).round(6).tolist(),
    }
    FITTED.write_text(json.dumps(fitted, indent=1) + "\n")


def measure(folder: Path) -> dict[str, float]:
    rows = read_labels(folder, held_out=True)
    clips = Counter(row["label"] for row in rows)
    judge, right = AcousticJudge(Settings(), None), Counter()
    for row in rows:
        question = Question((inspect_clip(folder / row["file"]),), choices=tuple(sorted(clips)))
        right[row["label"]] += asyncio.run(judge.answer(question)).reply == row["label"]
    return {
        "clips": len(rows),
        "accuracy": round(100 * right.total() / len(rows), 1),
        "always_the_commonest_label": round(100 * max(clips.values()) / len(rows), 1),
        "mean_over_labels": round(100 * float(np.mean([right[x] / clips[x] for x in clips])), 1),
        "chance": 100 / len(clips),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit and measure the acoustic judge.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--refit", action="store_true")
    arguments = parser.parse_args()
    if arguments.refit:
        fit(arguments.folder)
    print(json.dumps(measure(arguments.folder), indent=1))
