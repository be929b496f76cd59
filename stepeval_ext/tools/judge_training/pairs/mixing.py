"""The two clips of a pair. Outside the event they are the same, sample for sample."""

import numpy as np

from stepeval_ext.io.audio import Samples, clip_bytes, decode, mono, to_wav
from stepeval_ext.tools.judge_training.pairs.plan import Pair
from stepeval_ext.tools.judge_training.pairs.sounds import Sound

_HIGHEST_PEAK = 0.98
_MOST_OF_THE_CLIP = 0.5
"""Where little of the background is heard alone, nothing shows that it was kept."""
_FADE_SECONDS = 0.005
_SOUNDING = 0.01  # of the event's peak


def mixed(pair: Pair) -> tuple[bytes, bytes]:
    """The original and the edited clip, as mono 16-bit WAV at the background's rate."""
    channels, rate = decode(clip_bytes(pair.background.clip))
    background = channels.mean(axis=1)
    room = int(_MOST_OF_THE_CLIP * len(background))
    events = [_fitted(event, room, rate) if event else None for event in (pair.removed, pair.added)]
    # A replacement starts where the sound that it replaces started.
    start = int(pair.position * (len(background) - max(len(e) for e in events if e is not None)))
    level = _level(background) * 10 ** (pair.level_db / 20)
    tracks = [np.zeros_like(background) for _ in events]
    for track, event in zip(tracks, events, strict=True):
        if event is not None:
            track[start : start + len(event)] = event * (level / _level(event))
    # One gain for both clips, or making room for the event would be a second edit.
    peak = max(float(np.abs(background + track).max()) for track in tracks)
    gain = min(1.0, _HIGHEST_PEAK / peak)
    original, edited = (to_wav((background + track) * gain, rate) for track in tracks)
    return original, edited


def _fitted(event: Sound, room: int, rate: int) -> Samples:
    """Without the silence around it. Of one that is still too long, the loudest stretch."""
    samples = mono(clip_bytes(event.clip), rate)
    sounding = np.flatnonzero(np.abs(samples) >= _SOUNDING * np.abs(samples).max())
    samples = samples[sounding[0] : sounding[-1] + 1]
    if len(samples) <= room:
        return samples
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    start = int(np.argmax(energy[room:] - energy[:-room])) + 1
    from_edge = np.minimum(np.arange(room), np.arange(room)[::-1]) + 1
    fade = np.minimum(from_edge / (_FADE_SECONDS * rate), 1).astype(np.float32)
    faded: Samples = samples[start : start + room] * fade
    return faded


def _level(samples: Samples) -> float:
    return float(np.sqrt(np.square(samples, dtype=np.float64).mean()))
