"""`signal_faith` on edits of real recordings: clean ones of many shapes, and damaged ones.

python -m benchmarks.preservation [--scenes 18] [--events FOLDER]
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.measure import table
from stepeval_ext.io.audio import decode, to_wav
from stepeval_ext.measures.preservation import preservation
from tests.support import edits
from tests.support.edits import DAMAGE, EDIT_TYPES, RATE, Edit, edit_of, placed, recording, tones
from tests.support.speech import SPEECH


def measured(edit, sound=None, rate=RATE):
    """Through 16-bit files, as in a run."""
    edited = decode(to_wav(edit.edited if sound is None else sound, rate))
    return preservation(decode(to_wav(edit.original, RATE)), edited, edit.edit_type)


def faith(*arguments):
    return measured(*arguments).faith


def mixed(kind, scene, one, other, **where):
    return edit_of(kind, scene, placed(one, scene, **where), placed(other, scene, **where))


def spliced(kind, scene, one, other):
    def inside(event, share):
        track = placed(event, scene, (0,), share)
        return np.insert(scene, len(scene) // 2, np.trim_zeros(track))

    first, second = inside(one, 0.25), inside(other, 0.15)
    return Edit(kind, *{"add": (scene, first), "delete": (first, scene)}.get(kind, (first, second)))


def through_mp3(sound):
    file = io.BytesIO()
    soundfile.write(file, sound, RATE, format="MP3", compression_level=0)
    return decode(file.getvalue())[0]


def after(change):
    return lambda *case: faith(edit := mixed(*case), *change(edit.edited))


def shaped(**where):
    return lambda *case: faith(mixed(*case, **where))


CLEAN = {
    "an event over a quarter of the clip": shaped(),
    "20 dB louder": lambda kind, scene, *events: faith(
        mixed(kind, scene / 5, *events, decibels=20)
    ),
    "15 dB quieter": shaped(decibels=-15),
    "over half of the clip": shaped(starts=(0.3,), share=0.5),
    "over 80% of the clip": shaped(starts=(0.1,), share=0.8),
    "three times": shaped(starts=(0.1, 0.45, 0.8), share=0.1),
    "spliced in or out": lambda *case: faith(spliced(*case)),
    "hum or whine throughout": lambda kind, scene, *_: faith(
        edit_of(kind, scene, tones(scene, 50, 100, 150, 250), tones(scene, 3000))
    ),
    "5 ms late": after(lambda sound: [edits.delayed(sound, 5)]),
    "at 44.1 kHz": after(lambda sound: edits.resampled(sound, 44100)),
    "as stereo": after(lambda sound: [np.stack([sound, sound], axis=1)]),
    "with 1 s of silence after it": after(lambda sound: [np.pad(sound, (0, RATE))]),
    "through MP3": after(lambda sound: [through_mp3(sound)]),
}


def clean_rows(cases):
    for name, score in CLEAN.items():
        found = [[score(kind, *case) for case in cases] for kind in EDIT_TYPES]
        yield name, *(f"{np.mean(each):.3f} ({min(each):.2f})" for each in found)


def damage_rows(cases):
    made = [mixed(kind, *case) for kind in EDIT_TYPES for case in cases]
    clean = [min(faith(edit), faith(edit, edits.delayed(edit.edited, 5))) for edit in made]
    for name, (damage, strengths) in DAMAGE.items():
        found = np.array([[faith(e, damage(e.edited, s)) for s in strengths] for e in made])
        alone = [[faith(e, damage(e.original, s)) for s in strengths] for e in made]
        yield (
            f"{name}: {', '.join(map(str, strengths))}",
            ", ".join(f"{mean:.2f}" for mean in found.mean(axis=0)),
            f"{np.sum(found.max(axis=1) < clean)}/{len(made)}",
            f"{np.sum((np.diff(found) < 0).all(axis=1))}/{len(made)}",
            ", ".join(f"{mean:.2f}" for mean in np.mean(alone, axis=0)),
        )


def unchanged_rows(cases):
    changes = {
        "a copy, 5 ms late, at 44.1 kHz": lambda e: edits.resampled(
            edits.delayed(e.original, 5), 44100
        ),
        "a copy through MP3": lambda e: [through_mp3(e.original)],
        "an edit with an event 15 dB under the scene": lambda e: [e.edited],
    }
    made = [mixed(kind, *case, decibels=-15) for kind in EDIT_TYPES for case in cases]
    for name, change in changes.items():
        yield name, f"{sum(measured(e, *change(e)).unchanged for e in made)}/{len(made)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--scenes", type=int, default=18)
    parser.add_argument("--events", type=Path, default=SPEECH / "expressive")
    given = parser.parse_args()
    files = sorted(f for f in given.events.rglob("*") if f.suffix in (".wav", ".flac", ".ogg"))
    scenes = sorted((SPEECH / "speakers").glob("*.flac"))
    chosen = [
        [recording(path) for path in (scene, files[n % len(files)], files[(n + 3) % len(files)])]
        for n, scene in enumerate(scenes[:: len(scenes) // given.scenes])
    ]
    table(["clean edit: mean (lowest)", *EDIT_TYPES], clean_rows(chosen))
    table(["damage", "with the edit", "below clean", "falls", "with no edit"], damage_rows(chosen))
    table(["clip", "called unchanged"], unchanged_rows(chosen))
    made = [mixed("replace", *case) for case in chosen]
    start, seconds = time.process_time(), sum(len(edit.edited) for edit in made) / RATE
    for edit in made:
        faith(edit)
    print(f"{seconds / (time.process_time() - start):.0f} s of audio for each second of CPU")
