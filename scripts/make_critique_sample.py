"""Write the sample manifest of audio_edit_critique: the trial's speech, with synthetic sounds."""

import json

import numpy as np
import soundfile

from stepeval_ext.io.files import PACKAGE

FOLDER = PACKAGE / "suites" / "critique" / "sample"
RATE = 16000
TIME = np.arange(RATE // 2) / RATE
SOUNDS = {
    "a beep": np.sin(2 * np.pi * 1000 * TIME) * np.minimum(1, 50 * np.minimum(TIME, TIME[::-1])),
    "a chime": sum(np.sin(2 * np.pi * f * TIME) for f in (1320, 2210, 3560)) * np.exp(-10 * TIME),
}
# The sound in the original, the instruction, and the target caption.
EDITS = [
    ("add", None, "Add a dog barking", "A woman speaks and a dog barks"),
    ("delete", "a beep", "Remove the electronic beep", "A woman speaks"),
    ("replace", "a chime", "Replace the chime with a door knock", "A woman talks over a knock"),
    ("add", None, "Add a car horn honking", "A woman talks and a car horn honks"),
    ("delete", "a chime", "Remove the ringing chime", "A woman talks"),
    ("replace", "a beep", "Replace the beep with a cat meowing", "A woman talks over a meow"),
]

FOLDER.mkdir(exist_ok=True)
rows = []
for n, (edit_type, sound, instruction, target) in enumerate(EDITS):
    path = f"../../../trial_clips/ljspeech-{n}.flac"
    caption = " ".join(target.split()[:3])
    if sound:
        samples, _ = soundfile.read(FOLDER / path)
        samples[RATE // 2 : RATE] += 0.2 * SOUNDS[sound]
        path, caption = f"original-{n}.ogg", f"{caption} over {sound}"
        soundfile.write(FOLDER / path, samples / 2, RATE)
    rows.append(
        {
            "id": f"{edit_type}-{n}",
            "original_audio": path,
            "instruction": instruction,
            "edit_type": edit_type,
            "original_caption": caption,
            "target_caption": target,
        }
    )
(FOLDER / "edits.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
