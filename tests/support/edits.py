"""Edits of real recordings, and the kinds of damage that an editor can do beside them."""

from dataclasses import dataclass

import numpy as np
import soxr
from scipy import signal

from stepeval_ext.io.audio import mono

RATE = 16000
EDIT_TYPES = ("add", "delete", "replace")


def recording(path):
    """At -30 dBFS, which leaves room for a loud event."""
    sound = mono(path.read_bytes(), RATE)
    return sound * (10 ** (-30 / 20) / sound.std())


def gained(sound, decibels):
    return sound * 10 ** (decibels / 20)


def placed(event, scene, starts=(0.55,), share=0.25, decibels=0):
    """The event alone, at the scene's length. Its level is against the scene's."""
    count = min(len(event), round(share * len(scene)))
    energy = np.append(0, np.cumsum(event**2))
    loudest = (energy[count:] - energy[:-count]).argmax()
    piece = event[loudest : loudest + count] * signal.windows.tukey(count, 0.1)
    track = np.zeros_like(scene)
    for start in starts:
        track[round(start * len(scene)) :][:count] += piece * scene.std() / piece.std()
    return gained(track, decibels)


def tones(scene, *hertz):
    time = np.arange(len(scene)) / RATE
    track = sum(np.sin(2 * np.pi * each * time) / n for n, each in enumerate(hertz, start=1))
    return track * scene.std() / track.std()


@dataclass(frozen=True)
class Edit:
    edit_type: str
    original: np.ndarray
    edited: np.ndarray


def edit_of(edit_type, scene, one, other):
    """`one` and `other` are tracks of the scene's length."""
    before, after = {"add": (0, one), "delete": (one, 0), "replace": (one, other)}[edit_type]
    return Edit(edit_type, scene + before, scene + after)


def delayed(sound, milliseconds):
    return np.pad(sound, (round(milliseconds * RATE / 1000), 0))[: len(sound)]


def resampled(sound, rate):
    return soxr.resample(sound, RATE, rate), rate


def noisy(sound, signal_to_noise):
    noise = np.random.default_rng(0).normal(size=len(sound))
    return sound + gained(noise, -30 - signal_to_noise)


def filtered(kind):
    return lambda sound, hertz: signal.sosfiltfilt(
        signal.butter(4, hertz, kind, fs=RATE, output="sos"), sound
    )


def dropped(sound, milliseconds):
    sound = sound.copy()
    sound[round(0.2 * len(sound)) :][: milliseconds * RATE // 1000] = 0
    return sound


def muted(sound, percent):
    return np.where(np.arange(len(sound)) < len(sound) * (100 - percent) // 100, sound, 0)


def clipped(sound, percent):
    limit = np.percentile(np.abs(sound), 100 - percent)
    return np.clip(sound, -limit, limit)


# Each kind with its strengths, from the mildest.
DAMAGE = {
    "quieter, dB": (gained, (-1, -3, -10)),
    "louder, dB": (gained, (1, 3, 10)),
    "noise, dB under the scene": (noisy, (30, 15, 0)),
    "low-pass, Hz": (filtered("lowpass"), (5000, 2500, 1000)),
    "high-pass, Hz": (filtered("highpass"), (200, 600, 1500)),
    "dropout, ms": (dropped, (50, 200, 600)),
    "clipping, % of samples": (clipped, (2, 10, 30)),
    "end cut off, %": (
        lambda sound, percent: sound[: len(sound) * (100 - percent) // 100],
        (5, 10, 18),
    ),
    "end muted, %": (muted, (5, 10, 18)),
    "late, ms": (delayed, (45, 100, 300)),
}
