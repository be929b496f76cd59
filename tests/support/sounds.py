"""Captioned backgrounds and events, and stepeval's commands run inside the test's process."""

import json
from pathlib import Path

import numpy as np
import soundfile
from typer.testing import CliRunner

from stepeval_ext.cli.main import add_suite_commands, app
from tests.support.benchmark import write_jsonl

RATE = 16000
BACKGROUNDS = "Rain Wind Traffic Surf Crowd Engine Stream Fire Fan Insects".split()
EVENTS = "bell whistle horn beep chirp siren buzz ring hoot ping squeak chime".split()


def write_sounds(folder=Path(), clips=10, events=12, seconds=0.5, peak=0.3):
    """Coloured noises and tones, listed in clips.jsonl and events.jsonl."""
    (folder / "sounds").mkdir(parents=True, exist_ok=True)
    listed = {"clips": [], "events": []}

    def add(kind, word, caption, samples):
        path = f"sounds/{word.lower()}.wav"
        soundfile.write(folder / path, peak * samples / np.abs(samples).max(), RATE)
        listed[kind].append({"audio_path": path, "caption": caption})

    for number, word in enumerate(BACKGROUNDS[:clips]):
        noise = np.random.default_rng(number).normal(size=int(seconds * RATE))
        add("clips", word, word, np.convolve(noise, np.ones(1 + 2 * number), "same"))
    for number, word in enumerate(EVENTS[:events]):
        time = np.arange(int(0.2 * RATE)) / RATE
        add("events", word, f"A {word}.", np.cos(2 * np.pi * 300 * (number + 1) * time))
    for kind, rows in listed.items():
        write_jsonl(folder / f"{kind}.jsonl", rows)
    return listed["clips"], listed["events"]


def stepeval(*arguments):
    """The command's JSON document. Its errors are raised."""
    add_suite_commands(arguments[0])
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    if done.exit_code == 130:
        raise KeyboardInterrupt
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def files_in(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
