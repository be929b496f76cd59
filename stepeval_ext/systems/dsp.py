"""An editor made of signal processing. Each edit moves a clip one step toward its target.

It also sets the speed, the volume or the pitch by the number in an instruction.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stepeval_ext.core.edits import asked_amount
from stepeval_ext.core.items import EditRequest, GenerateRequest
from stepeval_ext.io.audio import Samples, mono

RATE = 16000
Signal = NDArray[np.float64]

_FRAME = 512
_HOP = _FRAME // 2
_WINDOW = np.hanning(_FRAME + 1)[:-1]
_SEEK = 128  # half the period of the lowest voice
_ENVELOPE_TERMS = 24  # of the cepstrum: enough for formants, too few for harmonics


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
            samples = insert_sounds(samples, request.text, rng)
        elif request.kind in ("speed", "volume", "pitch"):
            samples = _follow(samples, request.instruction or "", request.kind)
        else:
            samples = apply_step(samples, STEPS[request.target], rng)
        return samples.astype(np.float32), RATE


def _follow(samples: Signal, instruction: str, kind: str) -> Signal:
    if (amount := asked_amount(instruction, kind)) is None:
        raise ValueError(f"'{instruction}' gives no number for the {kind}")
    if kind == "speed":
        return _stretch(samples, 1 / amount)
    if kind == "pitch":
        return _shift_pitch_and_pace(samples, amount, 1)
    return samples * amount


def apply_step(samples: Signal, step: Step, rng: np.random.Generator) -> Signal:
    level = _rms(samples) * 10 ** (step.gain_db / 20)
    samples = _shift_pitch_and_pace(samples, step.semitones, step.pace)
    samples = _vibrato(samples, *step.vibrato)
    samples = _tilt(samples, step.brightness_db)
    if step.breath:
        samples = (1 - step.breath) * samples + step.breath * _whisper(samples, rng)
    return _scale_to_rms(samples, level)


def insert_sounds(samples: Signal, text: str, rng: np.random.Generator) -> Signal:
    """Insert a sound near the position of each tag in the text, last tag first."""
    tags = list(re.finditer(r"\[.*?\]", text))
    spoken = max(1, len(text) - sum(len(tag[0]) for tag in tags))
    length, level = len(samples), _rms(samples)
    for count, tag in reversed(list(enumerate(tags))):
        before = tag.start() - sum(len(earlier[0]) for earlier in tags[:count])
        position = _quietest_near(samples, length * before // spoken)
        sound = _scale_to_rms(_vocal_sound(tag[0], rng), level / 2)
        samples = np.concatenate([samples[:position], sound, samples[position:]])
    return samples


def _rms(signal: Signal) -> float:
    return float(np.sqrt(np.mean(signal**2)))


def _scale_to_rms(signal: Signal, level: float) -> Signal:
    return signal * (level / (_rms(signal) or 1))


def _shift_pitch_and_pace(signal: Signal, semitones: float, pace: float) -> Signal:
    """Resample to shift the pitch, then stretch to set the pace independently."""
    ratio = 2 ** (semitones / 12)
    return _stretch(soxr.resample(signal, RATE * ratio, RATE), ratio / pace)


def _stretch(signal: Signal, factor: float) -> Signal:
    """Change the length but not the pitch, by waveform-similarity overlap-add (WSOLA)."""
    length = round(len(signal) * factor)
    padded = np.pad(signal, (_SEEK + _HOP, 4 * _FRAME + 2 * _SEEK))
    frames, continuation = [], _SEEK
    for start in range(0, length + _FRAME, _HOP):
        low = min(round(start / factor), len(signal) + _FRAME)
        fit = np.correlate(padded[low : low + _FRAME + 2 * _SEEK], padded[continuation:][:_FRAME])
        best = low + int(fit.argmax())
        frames.append(padded[best : best + _FRAME])
        continuation = best + _HOP
    return _overlap_add(np.array(frames) * _WINDOW)[_HOP : _HOP + length]


def _vibrato(signal: Signal, semitones: float, per_second: float) -> Signal:
    """Move the pitch up and down by reading the signal faster and slower."""
    positions = np.arange(len(signal))
    speed = 2 ** (semitones / 12 * np.sin(2 * np.pi * per_second * positions / RATE))
    return np.asarray(np.interp(np.cumsum(speed / speed.mean()) - 1, positions, signal))


def _tilt(signal: Signal, db_per_octave: float) -> Signal:
    octaves = np.log2(np.clip(np.fft.rfftfreq(len(signal), 1 / RATE), 250, 4000) / 1000)
    return np.fft.irfft(np.fft.rfft(signal) * 10 ** (db_per_octave * octaves / 20), len(signal))


def _whisper(signal: Signal, rng: np.random.Generator) -> Signal:
    """Replace the voice with noise that has the same spectral envelope in each frame."""
    frames = sliding_window_view(np.pad(signal, (_HOP, _FRAME)), _FRAME)[::_HOP] * _WINDOW
    cepstra = np.fft.irfft(np.log(np.abs(np.fft.rfft(frames)) + 1e-7))
    cepstra[:, _ENVELOPE_TERMS : 1 - _ENVELOPE_TERMS] = 0
    envelopes = np.exp(np.fft.rfft(cepstra).real)
    noise = np.fft.irfft(envelopes * np.fft.rfft(rng.standard_normal(frames.shape)))
    shaped = _overlap_add(noise * np.sqrt(_WINDOW))[_HOP : _HOP + len(signal)]
    return _scale_to_rms(_tilt(shaped, 3), _rms(signal))


def _quietest_near(signal: Signal, position: int) -> int:
    """Return the quietest point within 150 ms of `position`, where a cut is least audible."""
    low = max(0, min(position, len(signal) - 1) - RATE * 3 // 20)
    energy = np.convolve(signal[low : position + RATE * 3 // 20] ** 2, np.ones(_HOP), "same")
    return min(len(signal), low + int(energy.argmin()))


def _vocal_sound(tag: str, rng: np.random.Generator) -> Signal:
    """Synthesize a short sound for the tag: rushing air, bursts of voice, or a held vowel."""
    time = np.arange(RATE // 2 + RATE // 10) / RATE
    fade = np.hanning(len(time)) ** 0.25
    air = _scale_to_rms(_tilt(rng.standard_normal(len(time)), -3), 1)
    name = tag.lower()
    if "breath" in name or "shh" in name:
        return np.asarray(air * fade)
    glide = 0.35 if "surprise" in name or "question" in name else -0.15
    phase = 2 * np.pi * np.cumsum(190 * (1 + glide * time / time[-1])) / RATE
    voice = _scale_to_rms(np.sum([np.sin(n * phase) / n for n in range(1, 20)], axis=0), 1)
    if "laugh" in name or "cough" in name or "cry" in name:
        fade = fade * np.sin(np.pi * 5 * time) ** 2
    airiness = 0.8 if "sigh" in name else 0.15
    return np.asarray(((1 - airiness) * voice + airiness * air) * fade)


def _overlap_add(frames: Signal) -> Signal:
    halves = np.pad(frames[:, :_HOP], ((0, 1), (0, 0))) + np.pad(frames[:, _HOP:], ((1, 0), (0, 0)))
    return np.asarray(halves.ravel())


class TrialSystem(DspEditor):
    """The trial's system: a shipped clip takes the place of cloning."""

    voices = "preset"

    def generate(self, request: GenerateRequest) -> Path:
        """Return the voice's recording, which in a trial row already says the text."""
        return Path(str(request.voice_audio))
