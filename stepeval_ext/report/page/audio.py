"""Checks the audio files that a record names, and embeds or links them in a page."""

import base64
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import Literal
from urllib.parse import quote

import numpy as np
import soundfile

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.items import Clip
from stepeval_ext.io.audio import decode, mono
from stepeval_ext.io.audio_repair import MAX_BYTES, BadAudioError
from stepeval_ext.io.console import progress
from stepeval_ext.io.files import write_atomically
from stepeval_ext.report.page.aligned import ReportRow

# MP3, because older releases of Safari do not play Ogg. These give speech about 40 kbit/s.
_SAMPLE_RATE = 24000
_COMPRESSION = 0.6
_BATCH_SIZE = 16
_MAX_TOO_LARGE = 8
_COPIES = "report_audio"
"""The folder, beside a public page, that its links lead to."""

Unplayable = Literal["absent", "changed", "undecodable", "left_out"]
"""Why a clip cannot be played."""


@dataclass(frozen=True, slots=True)
class InputAudio:
    """A recording that comes with a row."""

    name: str
    file: Clip
    is_voice: bool


class AudioFileCache:
    """Remembers each file's hash, or why it cannot be played. Files can change after a run."""

    def __init__(self) -> None:
        self.problems: dict[Clip, Unplayable | None] = {}
        self.digests: dict[Clip, str] = {}
        """The hash of each file that has been read."""

    def problem(self, file: Clip) -> Unplayable | None:
        """Return any problem known so far. Only `digest` and `read` check the file's content."""
        if file not in self.problems:
            self.problems[file] = _check_without_reading(file)
        return self.problems[file]

    def read(self, file: Clip) -> bytes | None:
        """Return the file's bytes, or None if it is missing or is not the one that was judged."""
        if self.problem(file):
            return None
        try:
            data = file.path.read_bytes()
        except OSError:
            self.problems[file] = "absent"
            return None
        found = digest_bytes(data)
        if file.sha256 not in ("", found):
            self.problems[file] = "changed"
            return None
        self.digests[file] = found
        return data

    def digest(self, file: Clip) -> str | None:
        """Return the file's hash, or None if it is missing or is not the one that was judged."""
        if file not in self.digests:
            self.read(file)
        return None if self.problem(file) else self.digests[file]

    def inputs(self, row: ReportRow) -> list[InputAudio]:
        """Return a row's prompt voice and inputs, preferring the copies that can be played."""
        copies = [
            [InputAudio(name, clip, clip.path in row.voices) for clip in clips]
            for name, clips in row.inputs.items()
        ]
        if row.voices and not any(each.is_voice for same in copies for each in same):
            # A record has no hash, length or size for a prompt voice.
            voices = (Clip(path, sha256="", seconds=0, size=0) for path in row.voices)
            copies.insert(0, [InputAudio("prompt voice", clip, is_voice=True) for clip in voices])
        return [min(same, key=lambda each: self.problem(each.file) is not None) for same in copies]

    def row_files(self, row: ReportRow) -> list[Clip]:
        clips = (outcome.clip for outcome in row.outcomes.values() if outcome.clip)
        return [*clips, *(each.file for each in self.inputs(row))]


def _check_without_reading(file: Clip) -> Unplayable | None:
    try:
        status = file.path.stat()
    except (OSError, ValueError):
        return "absent"
    if not S_ISREG(status.st_mode):
        return "absent"
    if file.size and file.size != status.st_size:
        return "changed"
    return "undecodable" if status.st_size > MAX_BYTES else None


@dataclass(frozen=True)
class Playlist:
    cache: AudioFileCache
    linked: bool
    sources: Sequence[str]
    """Relative URLs if `linked`, else MP3 files in base64."""
    indexes: Mapping[str, int]
    """The index in `sources`, by the hash of the original file."""

    def find(self, file: Clip) -> int | Unplayable:
        """Return the file's index in `sources`, or why it cannot be played."""
        # By hash, so that a clip plays if the same bytes were found under another name.
        index = self.indexes.get(file.sha256 or self.cache.digests.get(file, ""))
        return (self.cache.problem(file) or "left_out") if index is None else index


def embed_audio(wanted: Iterable[Clip], cache: AudioFileCache, max_bytes: int) -> Playlist:
    """Embed files in the order given, as many as fit in `max_bytes`."""
    sources: list[str] = []
    indexes: dict[str, int] = {}
    queue, bytes_left, too_large = _distinct(wanted if max_bytes else (), cache), max_bytes, 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # Skip a clip that is too large, but stop after a few, to avoid encoding thousands.
        while too_large < _MAX_TOO_LARGE and (batch := dict(islice(queue, _BATCH_SIZE))):
            encoded = pool.map(lambda file: _encode_mp3(file, cache), batch.values())
            for digest, text in zip(batch, encoded, strict=True):
                if len(text) > bytes_left:
                    too_large += 1
                elif text:
                    indexes[digest], bytes_left, too_large = len(sources), bytes_left - len(text), 0
                    sources.append(text)
    return Playlist(cache, False, sources, indexes)


def link_audio(wanted: Iterable[Clip], cache: AudioFileCache, folder: Path) -> Playlist:
    """Link every file that is unchanged since the run, relative to a page in `folder`."""
    found = _check_all(wanted, cache)
    urls = [_relative_url(file.path, folder) for file in found.values()]
    return Playlist(cache, True, urls, {digest: n for n, digest in enumerate(found)})


def copy_audio(wanted: Iterable[Clip], cache: AudioFileCache, folder: Path) -> Playlist:
    """Link to copies in `folder`, which have neither the files' names nor their tags."""
    files = _check_all(wanted, cache)

    def copy(digest: str) -> str | None:
        url = f"{_COPIES}/{digest}.flac"
        if not (folder / url).exists():
            buffer = io.BytesIO()
            try:
                samples, rate = decode(cache.read(files[digest]) or b"")
                peak = np.abs(samples).max(initial=1.0)
                soundfile.write(buffer, samples / peak, rate, format="FLAC")
            except (BadAudioError, soundfile.LibsndfileError):
                cache.problems[files[digest]] = "undecodable"
                return None
            write_atomically(folder / url, buffer.getvalue())
        return url

    urls = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress("Copying clips", len(files)) as step:
        for digest, url in zip(files, pool.map(copy, files), strict=True):
            step("")
            if url:
                urls[digest] = url
    return Playlist(cache, True, [*urls.values()], {digest: n for n, digest in enumerate(urls)})


def audio_copies(folder: Path) -> set[Path]:
    """Return the files that `copy_audio` has made for the pages in `folder`."""
    return set((folder / _COPIES).glob(f"{'[0-9a-f]' * 64}.flac"))


def _check_all(wanted: Iterable[Clip], cache: AudioFileCache) -> dict[str, Clip]:
    """Return the files that are as the run left them, by hash."""
    files = [file for file in dict.fromkeys(wanted) if not cache.problem(file)]
    with ThreadPoolExecutor() as pool, progress("Checking clips", len(files)) as advance:
        for _ in pool.map(cache.digest, files):
            advance("")
    return dict(_distinct(files, cache))


def _distinct(files: Iterable[Clip], cache: AudioFileCache) -> Iterator[tuple[str, Clip]]:
    seen = set()
    for file in files:
        if (digest := cache.digest(file)) and digest not in seen:
            seen.add(digest)
            yield digest, file


def _encode_mp3(file: Clip, cache: AudioFileCache) -> str:
    """Return MP3 in base64, or an empty string. The level is kept, since it conveys emotion."""
    data = cache.read(file)
    if data is None:
        return ""
    try:
        samples = mono(data, _SAMPLE_RATE)
    except BadAudioError:
        cache.problems[file] = "undecodable"
        return ""
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        samples / np.abs(samples).max(initial=1.0),
        _SAMPLE_RATE,
        format="MP3",
        compression_level=_COMPRESSION,
        bitrate_mode="VARIABLE",
    )
    return base64.b64encode(buffer.getvalue()).decode()


def _relative_url(path: Path, folder: Path) -> str:
    try:
        relative = os.path.relpath(path, folder)
    except ValueError:  # on Windows, the file is on another drive
        return path.absolute().as_uri()
    return quote(os.fsencode(relative.replace(os.sep, "/")))
