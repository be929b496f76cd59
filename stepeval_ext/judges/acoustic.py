"""A free judge that uses pitch, pace, brightness and voicing. It is too weak to rank systems."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stepeval_ext.core.judging import Action, Answer, CallError, Judge, JudgeIdentity, Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import Samples, clip_bytes, mono
from stepeval_ext.io.console import format_list
from stepeval_ext.judges.options import refuse_unknown
from stepeval_ext.stats.means import Floats

MODEL = "prototypes-1"
"""Stored answers are keyed on this, so any change to how the judge decides needs a new one."""
FITTED = Path(__file__).with_name("acoustic.json")

RATE = 16000
FEATURES = ("pitch", "pitch_range", "pitch_speed", "voiced", "brightness", "dynamics", "pace")

_FRAME, _HOP, _FFT = 640, 160, 1024
_SHORTEST_LAG, _LONGEST_LAG = RATE // 500, RATE // 65
_AUDIBLE_DB = 35
_SILENT_POWER = 1e-6
_VOICING_THRESHOLD = 0.6
_BAND_EDGES = np.geomspace(100, 7000, 13)
_STEADY_FRAMES, _STEADY_DB = 6, 3.5

# Labels that the fitted recordings lack: a fitted label, and shifts in standard deviations.
_DERIVED_LABELS: dict[str, tuple[str, dict[str, float]]] = {
    "natural": ("neutral", {}),
    "normal": ("neutral", {"pitch": 1.5}),
    "surprised": ("happy", {"pitch": 1.5, "pitch_range": 1.5}),
    "child": ("neutral", {"pitch": 4, "brightness": 1, "pace": 1}),
    "exaggerated": ("neutral", {"pitch": 2, "pitch_range": 2, "pitch_speed": 1, "dynamics": 1}),
    "recite": ("neutral", {"pitch": 1.5, "pace": -2}),
    "generous": ("neutral", {"pitch": 1, "brightness": 3}),
    "act_coy": ("neutral", {"pitch": 3, "pace": -1, "brightness": -1}),
    "older": ("neutral", {"pace": -1.5, "voiced": -1}),
    "whisper": ("neutral", {"voiced": -6}),
}
_RATINGS = ("1", "2", "3")
_MIN_STEADY_SECONDS = (0.25, 0.35)  # for ratings 2 and 3


class Prototypes:
    """The typical features of each label, and how clips spread around them."""

    def __init__(self) -> None:
        fitted = json.loads(FITTED.read_bytes())
        self.covariance = np.array(fitted["covariance"])
        self.centres = {label: np.array(centre) for label, centre in fitted["centres"].items()}
        for label, (base, shifts) in _DERIVED_LABELS.items():
            shift = np.array([shifts.get(name, 0) for name in FEATURES])
            self.centres[label] = self.centres[base] + shift * np.sqrt(self.covariance.diagonal())

    def nearest(self, values: Floats, labels: tuple[str, ...]) -> str:
        """Return the label whose centre has the smallest Mahalanobis distance."""
        known = ~np.isnan(values)
        precision = np.linalg.inv(self.covariance[np.ix_(known, known)])
        offsets = {label: (values - self.centres[label])[known] for label in labels}
        return min(labels, key=lambda label: float(offsets[label] @ precision @ offsets[label]))


class AcousticJudge(Judge):
    remote = False
    identity = JudgeIdentity("acoustic", MODEL)

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        refuse_unknown(settings, ())
        self._prototypes = Prototypes()

    def view(self, question: Question) -> Question:
        # A prompt can reveal the target, as the paralinguistic one does.
        return replace(question.as_parts_only(), parts=tuple(question.clips))

    async def answer(self, question: Question) -> Answer:
        unknown = [label for label in question.choices if label not in self._prototypes.centres]
        if not question.choices or (unknown and question.choices != _RATINGS):
            raise CallError(
                Action.STOP_BAD_INPUT,
                "the acoustic judge cannot answer this",
                f"it has no model of {format_list(unknown) or 'open questions'}. Use judge=gemini",
            )
        frames = analyse(mono(clip_bytes(question.clips[-1]), RATE))
        if question.choices == _RATINGS:
            steady = longest_steady_seconds(frames)
            return Answer(_RATINGS[sum(steady >= limit for limit in _MIN_STEADY_SECONDS)], MODEL)
        return Answer(self._prototypes.nearest(features(frames), question.choices), MODEL)


@dataclass(frozen=True)
class Frames:
    """Measurements of a clip, one every 10 ms."""

    level: Floats
    """Decibels below the loudest frame."""
    semitones: Floats
    """Pitch above 100 Hz, and NaN where the frame is not voiced."""
    bands: Floats
    """Power in each of twelve bands."""

    @property
    def audible(self) -> NDArray[np.bool_]:
        return self.level > -_AUDIBLE_DB


def analyse(samples: Samples) -> Frames:
    signal = np.pad(samples.astype(float), (0, max(0, 2 * _FRAME - len(samples))))
    signal = (signal - signal.mean()) / (np.abs(signal).max() or 1)
    window = np.hanning(_FRAME)
    power = np.abs(np.fft.rfft(sliding_window_view(signal, _FRAME)[::_HOP] * window, _FFT)) ** 2
    power += 1e-10
    level = 10 * np.log10(power.sum(axis=1))
    level -= level.max()

    # Autocorrelation, corrected for the window, with a slight preference for the shorter period.
    lags = np.arange(_SHORTEST_LAG, _LONGEST_LAG)
    window_correlation = np.fft.irfft(np.abs(np.fft.rfft(window, _FFT)) ** 2)
    correlation = np.fft.irfft(power)
    correction = window_correlation[lags] / window_correlation[0]
    periodicity = correlation[:, lags] / correlation[:, :1] / correction
    best = (periodicity - 0.05 * np.log2(lags)).argmax(axis=1)
    voiced = (periodicity.max(axis=1) > _VOICING_THRESHOLD) & (level > -_AUDIBLE_DB) & (best > 0)
    semitones = np.where(voiced, 12 * np.log2(RATE / lags[best] / 100), np.nan)

    edges = np.searchsorted(np.fft.rfftfreq(_FFT, 1 / RATE), _BAND_EDGES)
    return Frames(level, semitones, np.add.reduceat(power, edges, axis=1)[:, :-1])


def features(frames: Frames) -> Floats:
    """Return each of `FEATURES`. None depends on volume. Pitch is NaN if nothing is voiced."""
    audible = frames.audible
    pitches = frames.semitones[~np.isnan(frames.semitones)]
    steps = np.abs(np.diff(frames.semitones))
    steps = steps[steps < 3]  # larger ones are octave errors
    pitch = pitch_range = pitch_speed = np.nan
    if len(steps) >= 5:
        low, pitch, high = np.percentile(pitches, [20, 50, 80])
        pitch_range, pitch_speed = high - low, steps.mean()
    spectrum = frames.bands[audible].sum(axis=0)
    brightness = 10 * np.log10(spectrum[6:].sum() / spectrum[:6].sum())
    changes = _spectral_change(frames, 2)[audible[2:]]
    return np.array(
        [
            pitch,
            pitch_range,
            pitch_speed,
            len(pitches) / audible.sum(),
            brightness,
            frames.level[audible].std(),
            changes.mean() if len(changes) else 0,
        ]
    )


def longest_steady_seconds(frames: Frames) -> float:
    """Return the longest time for which the spectrum barely changes.

    Speech changes many times a second. A breath, a hum or a sigh is steady for longer.
    """
    if frames.bands.max() < _SILENT_POWER:
        return 0.0
    change = _spectral_change(frames, _STEADY_FRAMES)
    steady = (change < _STEADY_DB) & frames.audible[_STEADY_FRAMES:]
    breaks = np.flatnonzero(~np.concatenate([[False], steady, [False]]))
    return float(np.diff(breaks).max() - 1) * _HOP / RATE


def _spectral_change(frames: Frames, lag: int) -> Floats:
    """Return the change in the spectrum's shape, in decibels, over `lag` frames."""
    shape = 10 * np.log10(frames.bands / frames.bands.sum(axis=1, keepdims=True) + 1e-4)
    change: Floats = np.abs(shape[lag:] - shape[:-lag]).mean(axis=1)
    return change
