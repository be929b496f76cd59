"""The audio of a page: embedded up to a size, or linked."""

import base64
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from stepeval_ext.io.audio import mono
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.io.console import progress
from stepeval_ext.report.page.sounds import Lack, Shelf, Sound

# MP3, because older releases of Safari do not play Ogg. These give speech about 40 kbit/s.
_RATE = 24000
_COMPRESSION = 0.6
_BATCH = 16
_MOST_MISFITS = 8


@dataclass(frozen=True)
class Playlist:
    shelf: Shelf
    linked: bool
    sources: Sequence[str]
    """Relative addresses if `linked`, else MP3 files in base64."""
    places: Mapping[str, int]
    """In `sources`, by the hash of the original."""

    def find(self, sound: Sound) -> int | Lack:
        # By hash, so that a clip plays if the same bytes were found under another name.
        place = self.places.get(sound.sha256 or self.shelf.known_digest(sound))
        return (self.shelf.lack(sound) or "left_out") if place is None else place


def embedded(wanted: Iterable[Sound], shelf: Shelf, most_bytes: int) -> Playlist:
    """As many of the first sounds as fit."""
    sources: list[str] = []
    places: dict[str, int] = {}
    queue, room, misfits = _distinct(wanted if most_bytes else (), shelf), most_bytes, 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # One long clip must not end the list, nor may thousands be encoded to fill the last gap.
        while misfits < _MOST_MISFITS and (batch := dict(islice(queue, _BATCH))):
            encoded = pool.map(lambda sound: _compressed(sound, shelf), batch.values())
            for digest, text in zip(batch, encoded, strict=True):
                if len(text) > room:
                    misfits += 1
                elif text:
                    places[digest], room, misfits = len(sources), room - len(text), 0
                    sources.append(text)
    return Playlist(shelf, False, sources, places)


def linked(wanted: Iterable[Sound], shelf: Shelf, folder: Path) -> Playlist:
    """Every sound that is still the one that was judged, as a page in `folder` reaches it."""
    sounds = [sound for sound in dict.fromkeys(wanted) if not shelf.lack(sound)]
    with ThreadPoolExecutor() as pool, progress("Checking clips", len(sounds)) as advance:
        for _ in pool.map(shelf.digest, sounds):
            advance("")
    found = dict(_distinct(sounds, shelf))
    addresses = [_address(sound.path, folder) for sound in found.values()]
    return Playlist(shelf, True, addresses, {digest: n for n, digest in enumerate(found)})


def _distinct(sounds: Iterable[Sound], shelf: Shelf) -> Iterator[tuple[str, Sound]]:
    seen = set()
    for sound in sounds:
        if (digest := shelf.digest(sound)) and digest not in seen:
            seen.add(digest)
            yield digest, sound


def _compressed(sound: Sound, shelf: Shelf) -> str:
    """Empty if it cannot be played. The level is kept, since loudness is part of an emotion."""
    data = shelf.read(sound)
    if data is None:
        return ""
    try:
        samples = mono(data, _RATE)
    except BadAudioError:
        shelf.reject(sound, "undecodable")
        return ""
    file = io.BytesIO()
    soundfile.write(
        file,
        samples / np.abs(samples).max(initial=1.0),
        _RATE,
        format="MP3",
        compression_level=_COMPRESSION,
        bitrate_mode="VARIABLE",
    )
    return base64.b64encode(file.getvalue()).decode()


def _address(path: Path, folder: Path) -> str:
    try:
        relative = os.path.relpath(path, folder)
    except ValueError:  # on Windows, another drive
        return path.absolute().as_uri()
    return quote(os.fsencode(relative.replace(os.sep, "/")))
