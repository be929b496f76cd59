"""Manifests for `stepeval audit`, and simulated judges for its statistics."""

import csv
from pathlib import Path

import numpy as np

from stepeval_ext.audit import comparisons, signal_probe
from stepeval_ext.audit.clips import AuditClip, Judgement
from stepeval_ext.audit.findings import probe_result
from stepeval_ext.audit.signal_probe import ALTERATIONS
from stepeval_ext.core.items import Item
from stepeval_ext.stats.biases import LexicalObservation, lexical_bias
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY
from tests.standins.listener import write_tones

TARGETS = ("happy", "sad", "angry", "fear", "surprised")


def clips(voices, words=None):
    """A row for each voice, with its clip written."""
    rows = []
    for n, voice in enumerate(voices):
        write_tones(Path(f"clips/{n}.wav"), voice, words[n] if words else "natural", seed=n)
        rows.append({"audio_path": f"clips/{n}.wav", "text": f"Text {n}."})
    return rows


def write_csv(rows, name="rows.csv", **columns):
    rows = [row | {key: cells[n] for key, cells in columns.items()} for n, row in enumerate(rows)]
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def simulated_clips(texts, speakers):
    """So many texts for each label, each read by every speaker."""
    items = [
        Item(f"{label}-{text}-{speaker}", f"{label} {text}", "en", str(speaker), label)
        for label in TARGETS
        for text in range(texts)
        for speaker in range(speakers)
    ]
    return [AuditClip(item.id, item, None, Path()) for item in items]


def verdicts(random, audited, right):
    """Each is right with its chance in `right`, and else names the next label."""
    hits = random.random(len(audited)) < right
    return {
        clip: Judgement(TARGETS[(TARGETS.index(clip.item.label) + (not hit)) % 5], 100.0 * hit)
        for clip, hit in zip(audited, hits, strict=True)
    }


def intervals_cover(random, texts=10, speakers=4):
    """Whether each interval held its truth, in one audit whose texts differ in difficulty."""
    audited = simulated_clips(texts, speakers)
    ease = np.repeat(random.beta(3, 1, len(audited) // speakers), speakers)  # mean 3/4, square 3/5
    first, again, other = (verdicts(random, audited, x) for x in (ease, ease, 0.8 * ease))
    labels = {clip: Judgement(clip.item.label) for clip in audited}
    people = comparisons.against_other("", labels, first, ACCURACY)
    against_other = comparisons.against_other("", other, first, ACCURACY)
    noise = comparisons.against_itself(again, first, ACCURACY)
    truths = {
        "agreement": (people.agreement, 75),
        "kappa": (people.kappa, (0.75 - 0.2) / 0.8),
        "shift": (against_other.shifts["accuracy"].shift, 15),
        "noise_stderr": (noise.noise_stderr, 100 * np.sqrt((3 / 4 - 3 / 5) / len(audited))),
    }
    return {name: score.low <= truth <= score.high for name, (score, truth) in truths.items()}


def signal_flags(random, noise, bias, count=200):
    """Whether the probe flags a judge that errs at `noise`, and at `bias` for a quiet copy."""
    audited = simulated_clips(count // 20, 4)
    ease = np.repeat(1 - noise * random.uniform(0, 2, count // 4), 4)
    first, again = verdicts(random, audited, ease), verdicts(random, audited, ease)
    results = []
    for name in ALTERATIONS:
        copies = verdicts(random, audited, ease * (1 - bias * (name == "quieter")))
        results.append(signal_probe.effect_of(name, copies, first, again, ACCURACY).result)
    return "found" in results


def words_result(random, noise, bias):
    """For 40 clips like the shipped ones, and a judge that follows the words at `bias`."""
    observations = []
    for n in range(40):
        heard = random.choice(TARGETS) if random.random() < noise else "natural"
        words = TARGETS[n % 5]
        observations.append(
            LexicalObservation("even", words, [words if random.random() < bias else heard], n)
        )
    found = lexical_bias(observations)
    return probe_result(found.p, found.effect.high)
