"""Clips whose content is known, made from the shipped ones, for checking that a judge hears."""

from functools import cache
from pathlib import Path

import numpy as np

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import mono, to_wav
from stepeval_ext.io.files import PACKAGE, write_atomically
from stepeval_ext.systems import dsp

SENTENCES = {
    "keys": "I found the keys under the sofa.",
    "tonight": "We leave at nine, so pack tonight.",
    "week": "That is the third time this week.",
}
"""What `sentences` say, by a word that any transcript must have."""
_MANNERS = ("happy", "sad", "angry", "whisper")
_STEPS = 3
_LONG_SECONDS = 12


def differing(cache_dir: Path) -> list[Clip]:
    """Return plain speech, speech in four manners, and speech with sounds such as laughter."""
    return [_write(wav, cache_dir) for wav in _differing()]


def sentences(cache_dir: Path) -> list[Clip]:
    return [_write(_wav(_plain(n)), cache_dir) for n in range(len(SENTENCES))]


def of_another_length(clip: Clip, cache_dir: Path) -> Clip:
    """Return a clip that is several seconds longer or shorter."""
    short = clip.seconds > _LONG_SECONDS / 2
    signal = _plain(0) if short else np.resize(_plain(0), _LONG_SECONDS * dsp.RATE)
    return _write(_wav(signal), cache_dir)


@cache
def _differing() -> list[bytes]:
    rng, signals = np.random.default_rng(0), [_plain(0)]
    for manner in _MANNERS:
        # The words suit the manner, so that a judge that hears either one tells the clips apart.
        signal = _read(PACKAGE / "word_clips" / f"{manner}-0.opus")
        for _ in range(_STEPS):
            signal = dsp.apply_step(signal, dsp.STEPS[manner], rng)
        signals.append(signal)
    signals.append(dsp.insert_sounds(_plain(1), "We leave [Laughter] at nine [Sigh]", rng))
    signals.append(dsp.insert_sounds(_plain(2), "[Breathing] That is the [Uhm] third time", rng))
    return list(map(_wav, signals))


def _plain(number: int) -> dsp.Signal:
    return _read(PACKAGE / "trial_clips" / f"ljspeech-{number}.flac")


def _read(path: Path) -> dsp.Signal:
    return mono(path.read_bytes(), dsp.RATE).astype(float)


def _wav(signal: dsp.Signal) -> bytes:
    return to_wav(signal.astype(np.float32), dsp.RATE)


def _write(wav: bytes, cache_dir: Path) -> Clip:
    sha256 = digest_bytes(wav)
    write_atomically(path := cache_dir / "controls" / f"{sha256[:32]}.wav", wav)
    return Clip(path, sha256, len(wav) / 2 / dsp.RATE, len(wav))
