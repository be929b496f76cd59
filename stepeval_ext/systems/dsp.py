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
    semitones: float = 0
    pace: float = 1
    gain_db: float = 0
    brightness_db: float = 0
    """A change of the spectrum's slope, for each octave."""
    swing: tuple[float, float] = (0, 0)
    """Semitones by which the pitch wavers, and how many times a second."""
    breath: float = 0
    """The share of the voice that is replaced by noise."""


STEPS = {
    "happy": Step(semitones=1.2, pace=1.02, gain_db=1, brightness_db=0.7, swing=(1, 1.5)),
    "sad": Step(semitones=-2.2, pace=0.87, gain_db=-2, brightness_db=-1.2),
    "angry": Step(semitones=0.5, pace=1.04, gain_db=2, brightness_db=2.2),
    "surprised": Step(semitones=2.5, gain_db=1, swing=(2, 1.2)),
    "fear": Step(semitones=1, pace=1.12, gain_db=-1, swing=(0.3, 7), breath=0.2),
    "child": Step(semitones=2.5, pace=1.06),
    "exaggerated": Step(semitones=0.5, gain_db=2, swing=(2, 1.5)),
    "recite": Step(pace=0.85),
    "generous": Step(semitones=-0.7, gain_db=2, brightness_db=1.8),
    "act_coy": Step(semitones=1.5, pace=0.92, brightness_db=-1),
    "older": Step(semitones=-2, pace=0.9, swing=(0.3, 6), breath=0.2),
    "whisper": Step(gain_db=-3, brightness_db=0.5, breath=0.6),
}


class DspEditor:
    def edit(self, request: EditRequest) -> tuple[Samples, int]:
        samples = mono(Path(request.audio).read_bytes(), RATE).astype(float)
        random = np.random.default_rng(request.seed)
        if request.kind == "paralinguistic":
            samples = _with_sounds(samples, request.text, random)
        else:
            samples = _stepped(samples, STEPS[request.target], random)
        return samples.astype(np.float32), RATE


def _stepped(samples: effects.Signal, step: Step, random: np.random.Generator) -> effects.Signal:
    level = effects.rms(samples) * 10 ** (step.gain_db / 20)
    samples = effects.shift_pitch_and_pace(samples, step.semitones, step.pace)
    samples = effects.waver(samples, *step.swing)
    samples = effects.tilt(samples, step.brightness_db)
    if step.breath:
        samples = (1 - step.breath) * samples + step.breath * effects.unvoiced(samples, random)
    return effects.at_level(samples, level)


def _with_sounds(samples: effects.Signal, text: str, random: np.random.Generator) -> effects.Signal:
    """Put a sound about where each tag stands in the text, last tag first."""
    tags = list(re.finditer(r"\[.*?\]", text))
    spoken = max(1, len(text) - sum(len(tag[0]) for tag in tags))
    length, level = len(samples), effects.rms(samples)
    for count, tag in reversed(list(enumerate(tags))):
        before = tag.start() - sum(len(earlier[0]) for earlier in tags[:count])
        at = effects.quietest_near(samples, length * before // spoken)
        sound = effects.at_level(effects.vocal_sound(tag[0], random), level / 2)
        samples = np.concatenate([samples[:at], sound, samples[at:]])
    return samples
