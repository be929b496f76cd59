"""An editor made of signal processing. Each edit moves a clip one step toward its target."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepeval_ext.core.items import EditRequest
from stepeval_ext.io.audio import Samples, mono
from stepeval_ext.systems import dsp_effects as effects
from stepeval_ext.systems.dsp_effects import RATE


@dataclass(frozen=True)
class Step:
    """What one edit changes."""

    semitones: float = 0
    pace: float = 1
    gain_db: float = 0
    brightness_db: float = 0
    """A change of the spectrum's slope, for each octave."""
    vibrato: tuple[float, float] = (0, 0)
    """Semitones by which the pitch varies, and how many times a second."""
    breath: float = 0
    """The share of the voice that is replaced by noise."""


STEPS = {
    "happy": Step(semitones=1.2, pace=1.02, gain_db=1, brightness_db=0.7, vibrato=(1, 1.5)),
    "sad": Step(semitones=-2.2, pace=0.87, gain_db=-2, brightness_db=-1.2),
    "angry": Step(semitones=0.5, pace=1.04, gain_db=2, brightness_db=2.2),
    "surprised": Step(semitones=2.5, gain_db=1, vibrato=(2, 1.2)),
    "fear": Step(semitones=1, pace=1.12, gain_db=-1, vibrato=(0.3, 7), breath=0.2),
    "child": Step(semitones=2.5, pace=1.06),
    "exaggerated": Step(semitones=0.5, gain_db=2, vibrato=(2, 1.5)),
    "recite": Step(pace=0.85),
    "generous": Step(semitones=-0.7, gain_db=2, brightness_db=1.8),
    "act_coy": Step(semitones=1.5, pace=0.92, brightness_db=-1),
    "older": Step(semitones=-2, pace=0.9, vibrato=(0.3, 6), breath=0.2),
    "whisper": Step(gain_db=-3, brightness_db=0.5, breath=0.6),
}


class DspEditor:
    def edit(self, request: EditRequest) -> tuple[Samples, int]:
        samples = mono(Path(request.audio).read_bytes(), RATE).astype(float)
        rng = np.random.default_rng(request.seed)
        if request.kind == "paralinguistic":
            samples = _insert_sounds(samples, request.text, rng)
        else:
            samples = _apply_step(samples, STEPS[request.target], rng)
        return samples.astype(np.float32), RATE


def _apply_step(samples: effects.Signal, step: Step, rng: np.random.Generator) -> effects.Signal:
    level = effects.rms(samples) * 10 ** (step.gain_db / 20)
    samples = effects.shift_pitch_and_pace(samples, step.semitones, step.pace)
    samples = effects.vibrato(samples, *step.vibrato)
    samples = effects.tilt(samples, step.brightness_db)
    if step.breath:
        samples = (1 - step.breath) * samples + step.breath * effects.whisper(samples, rng)
    return effects.scale_to_rms(samples, level)


def _insert_sounds(samples: effects.Signal, text: str, rng: np.random.Generator) -> effects.Signal:
    """Insert a sound near the position of each tag in the text, last tag first."""
    tags = list(re.finditer(r"\[.*?\]", text))
    spoken = max(1, len(text) - sum(len(tag[0]) for tag in tags))
    length, level = len(samples), effects.rms(samples)
    for count, tag in reversed(list(enumerate(tags))):
        before = tag.start() - sum(len(earlier[0]) for earlier in tags[:count])
        position = effects.quietest_near(samples, length * before // spoken)
        sound = effects.scale_to_rms(effects.vocal_sound(tag[0], rng), level / 2)
        samples = np.concatenate([samples[:position], sound, samples[position:]])
    return samples
