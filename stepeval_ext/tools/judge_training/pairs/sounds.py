"""A user's captioned recordings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import clip_bytes, decode
from stepeval_ext.io.console import progress
from stepeval_ext.io.manifests import written_path
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.suites.common.manifests import recording_reader
from stepeval_ext.suites.critique.expectations import words

_SILENT_BELOW = 1e-3  # a peak of -60 dB
_SHORTEST_SECONDS = 0.05


@dataclass(frozen=True)
class Sound:
    clip: Clip
    caption: str
    name: str
    """Its path, as the user wrote it."""
    content: str
    """A digest of its samples: the same under any name, and in any lossless format."""
    source: str | None
    """What the user says that it was cut from."""


def read_sounds(path: Path, title: str) -> list[Sound]:
    """In an order that depends on neither the order of the rows nor the place of the files."""
    rows = read_rows(path, ("audio_path", "caption"))
    captions = [_caption(row) for row in rows]
    recording, sounds = recording_reader(), []
    with progress(title, len(rows)) as advance:
        for row, caption in zip(rows, captions, strict=True):
            clip = recording(row, "audio_path")
            content = _content(row, clip)
            sounds.append(Sound(clip, caption, written_path(row), content, row.text("source")))
            advance("")
    return sorted(set(sounds), key=lambda s: (s.content, s.caption, s.name, s.source or ""))


def _caption(row: Row) -> str:
    caption = " ".join(row.require("caption").split())
    if not words(caption):
        raise row.error(f"the caption '{caption}' has no words. Say what can be heard.")
    return caption


def _content(row: Row, clip: Clip) -> str:
    samples = decode(clip_bytes(clip))[0].mean(axis=1)
    # Its caption would name a sound that nobody can hear.
    if np.abs(samples).max() < _SILENT_BELOW or clip.seconds < _SHORTEST_SECONDS:
        raise row.error(f"{written_path(row)} is silent, or too short to hear. Remove the row.")
    return digest_bytes(np.round(samples * 32768).astype("<i4").tobytes())
