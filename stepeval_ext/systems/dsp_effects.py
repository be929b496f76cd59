"""The signal processing behind the `dsp` editor, on mono sound at 16 kHz."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

RATE = 16000
Signal = NDArray[np.float64]

_FRAME = 512
_HOP = _FRAME // 2
_WINDOW = np.hanning(_FRAME + 1)[:-1]
_SEEK = 128  # half the period of the lowest voice
_ENVELOPE_TERMS = 24  # of the cepstrum: enough for formants, too few for harmonics


def rms(signal: Signal) -> float:
    return float(np.sqrt(np.mean(signal**2)))


def scale_to_rms(signal: Signal, level: float) -> Signal:
    return signal * (level / (rms(signal) or 1))


def shift_pitch_and_pace(signal: Signal, semitones: float, pace: float) -> Signal:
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


def vibrato(signal: Signal, semitones: float, per_second: float) -> Signal:
    """Move the pitch up and down by reading the signal faster and slower."""
    positions = np.arange(len(signal))
    speed = 2 ** (semitones / 12 * np.sin(2 * np.pi * per_second * positions / RATE))
    return np.asarray(np.interp(np.cumsum(speed / speed.mean()) - 1, positions, signal))


def tilt(signal: Signal, db_per_octave: float) -> Signal:
    octaves = np.log2(np.clip(np.fft.rfftfreq(len(signal), 1 / RATE), 250, 4000) / 1000)
    return np.fft.irfft(np.fft.rfft(signal) * 10 ** (db_per_octave * octaves / 20), len(signal))


def whisper(signal: Signal, rng: np.random.Generator) -> Signal:
    """Replace the voice with noise that has the same spectral envelope in each frame."""
    frames = sliding_window_view(np.pad(signal, (_HOP, _FRAME)), _FRAME)[::_HOP] * _WINDOW
    cepstra = np.fft.irfft(np.log(np.abs(np.fft.rfft(frames)) + 1e-7))
    cepstra[:, _ENVELOPE_TERMS : 1 - _ENVELOPE_TERMS] = 0
    envelopes = np.exp(np.fft.rfft(cepstra).real)
    noise = np.fft.irfft(envelopes * np.fft.rfft(rng.standard_normal(frames.shape)))
    shaped = _overlap_add(noise * np.sqrt(_WINDOW))[_HOP : _HOP + len(signal)]
    return scale_to_rms(tilt(shaped, 3), rms(signal))


def quietest_near(signal: Signal, position: int) -> int:
    """Return the quietest point within 150 ms of `position`, where a cut is least audible."""
    low = max(0, min(position, len(signal) - 1) - RATE * 3 // 20)
    energy = np.convolve(signal[low : position + RATE * 3 // 20] ** 2, np.ones(_HOP), "same")
    return min(len(signal), low + int(energy.argmin()))


def vocal_sound(tag: str, rng: np.random.Generator) -> Signal:
    """Synthesize a short sound for the tag: rushing air, bursts of voice, or a held vowel."""
    time = np.arange(RATE // 2 + RATE // 10) / RATE
    fade = np.hanning(len(time)) ** 0.25
    air = scale_to_rms(tilt(rng.standard_normal(len(time)), -3), 1)
    name = tag.lower()
    if "breath" in name or "shh" in name:
        return np.asarray(air * fade)
    glide = 0.35 if "surprise" in name or "question" in name else -0.15
    phase = 2 * np.pi * np.cumsum(190 * (1 + glide * time / time[-1])) / RATE
    voice = scale_to_rms(np.sum([np.sin(n * phase) / n for n in range(1, 20)], axis=0), 1)
    if "laugh" in name or "cough" in name or "cry" in name:
        fade = fade * np.sin(np.pi * 5 * time) ** 2
    airiness = 0.8 if "sigh" in name else 0.15
    return np.asarray(((1 - airiness) * voice + airiness * air) * fade)


def _overlap_add(frames: Signal) -> Signal:
    halves = np.pad(frames[:, :_HOP], ((0, 1), (0, 0))) + np.pad(frames[:, _HOP:], ((1, 0), (0, 0)))
    return np.asarray(halves.ravel())
