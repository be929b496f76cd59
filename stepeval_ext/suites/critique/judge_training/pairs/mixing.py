"""Mixing and writing the pairs. Outside the event, a pair's two clips have the same samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.audio import ClipChangedError, Samples, clip_bytes, decode, mono, to_wav
from stepeval_ext.io.console import progress
from stepeval_ext.io.files import encode_jsonl, require_writable, write_atomically
from stepeval_ext.suites.critique.judge_training.pairs.plan import EditPair
from stepeval_ext.suites.critique.judge_training.pairs.recordings import CaptionedClip

_MAX_PEAK = 0.98
_MAX_EVENT_FRACTION = 0.5
"""Enough of the background must be heard alone to show that the edit kept it."""
_FADE_SECONDS = 0.005
_TRIM_THRESHOLD = 0.01  # a fraction of the event's peak


def mix_pair(pair: EditPair) -> tuple[bytes, bytes]:
    """Return the original and the edited clip, as mono 16-bit WAV at the background's rate."""
    channels, rate = decode(clip_bytes(pair.background.clip))
    background = channels.mean(axis=1)
    max_samples = int(_MAX_EVENT_FRACTION * len(background))
    events = [
        _trim(event, max_samples, rate) if event else None for event in (pair.removed, pair.added)
    ]
    # A replacement starts where the sound that it replaces started.
    start = int(pair.position * (len(background) - max(len(e) for e in events if e is not None)))
    level = _rms(background) * 10 ** (pair.level_db / 20)
    tracks = [np.zeros_like(background) for _ in events]
    for track, event in zip(tracks, events, strict=True):
        if event is not None:
            track[start : start + len(event)] = event * (level / _rms(event))
    # Use one gain for both clips, because a change of volume would be a second edit.
    peak = max(float(np.abs(background + track).max()) for track in tracks)
    gain = min(1.0, _MAX_PEAK / peak)
    original, edited = (to_wav((background + track) * gain, rate) for track in tracks)
    return original, edited


def _trim(event: CaptionedClip, max_samples: int, rate: int) -> Samples:
    """Trim the silence around an event. If it is still too long, keep its loudest part."""
    samples = mono(clip_bytes(event.clip), rate)
    audible = np.flatnonzero(np.abs(samples) >= _TRIM_THRESHOLD * np.abs(samples).max())
    samples = samples[audible[0] : audible[-1] + 1]
    if len(samples) <= max_samples:
        return samples
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    start = int(np.argmax(energy[max_samples:] - energy[:-max_samples])) + 1
    from_edge = np.minimum(np.arange(max_samples), np.arange(max_samples)[::-1]) + 1
    fade = np.minimum(from_edge / (_FADE_SECONDS * rate), 1).astype(np.float32)
    faded: Samples = samples[start : start + max_samples] * fade
    return faded


def _rms(samples: Samples) -> float:
    return float(np.sqrt(np.square(samples, dtype=np.float64).mean()))


def manifest_path(folder: Path, split: str) -> Path:
    return folder / f"{split}.jsonl"


def write_pairs(splits: Mapping[str, Sequence[EditPair]], folder: Path) -> None:
    """Write the clips, then the manifests. Overwrites nothing, and resumes a killed run."""
    require_writable(folder, "Choose another folder with -o.")
    manifests = {
        manifest_path(folder, split): encode_jsonl(pair.row() for pair in pairs)
        for split, pairs in splits.items()
    }
    for path, data in manifests.items():
        _already_written(path, data)
    all_pairs = [pair for pairs in splits.values() for pair in pairs]
    with progress("Mixing", len(all_pairs)) as advance:
        for pair in all_pairs:
            try:
                clips = mix_pair(pair)
            except ClipChangedError as error:
                raise InputError(f"A recording changed: {error}. Run again.") from error
            _write_new({folder / name: data for name, data in zip(pair.files, clips, strict=True)})
            advance("")
    _write_new(manifests)


def _write_new(files: Mapping[Path, bytes]) -> None:
    for path in [path for path, data in files.items() if not _already_written(path, data)]:
        write_atomically(path, files[path])


def _already_written(path: Path, data: bytes) -> bool:
    """Return whether the file exists with this content. Raises InputError if it differs."""
    try:
        if not path.exists() and not path.is_symlink():
            return False
        same = path.read_bytes() == data
    except OSError:
        same = False
    if not same:
        raise InputError(
            f"{path} exists, and is not what these recordings, this count and this seed give. It "
            "was left as it is. Choose another folder with -o."
        )
    return True
