"""The audio files that a record names, which may be gone or rewritten since the run."""

from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Literal

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.io.audio import LARGEST_BYTES
from stepeval_ext.report.page.lineup import Row

Lack = Literal["absent", "changed", "undecodable", "left_out"]
"""Why a clip cannot be played."""
VOICE = "prompt voice"


@dataclass(frozen=True, slots=True)
class Sound:
    path: Path
    sha256: str = ""
    """Empty where the record has none to check, as for a prompt voice."""
    size: int = 0


@dataclass(frozen=True, slots=True)
class Given:
    """A recording that comes with a row."""

    name: str
    sound: Sound
    is_voice: bool
    seconds: float = 0


def clip_of(outcome: Outcome) -> Sound | None:
    clip = outcome.clip
    return Sound(clip.path, clip.sha256, clip.size) if clip else None


class Shelf:
    """Remembers what it has found out about each file."""

    def __init__(self) -> None:
        self._lacks: dict[Sound, Lack | None] = {}
        self._digests: dict[Sound, str] = {}

    def lack(self, sound: Sound) -> Lack | None:
        """As far as is known without reading the file. Only `digest` and `read` prove it."""
        if sound not in self._lacks:
            self._lacks[sound] = _lack_by_size(sound)
        return self._lacks[sound]

    def reject(self, sound: Sound, lack: Lack) -> None:
        self._lacks[sound] = lack

    def read(self, sound: Sound) -> bytes | None:
        """The very bytes that were judged, or None."""
        if self.lack(sound):
            return None
        try:
            data = sound.path.read_bytes()
        except OSError:
            self.reject(sound, "absent")
            return None
        found = digest_bytes(data)
        if sound.sha256 not in ("", found):
            self.reject(sound, "changed")
            return None
        self._digests[sound] = found
        return data

    def digest(self, sound: Sound) -> str | None:
        """None unless the file is there and is the one that was judged."""
        if sound not in self._digests:
            self.read(sound)
        return None if self.lack(sound) else self._digests[sound]

    def known_digest(self, sound: Sound) -> str:
        """Empty if the file has not been read."""
        return self._digests.get(sound, "")

    def given(self, row: Row) -> list[Given]:
        """Its prompt voice and inputs, each from a run that has it on this machine if any does."""
        copies = [
            [
                Given(name, Sound(c.path, c.sha256, c.size), c.path in row.voices, c.seconds)
                for c in clips
            ]
            for name, clips in row.inputs.items()
        ]
        if row.voices and not any(each.is_voice for same in copies for each in same):
            copies.insert(0, [Given(VOICE, Sound(path), is_voice=True) for path in row.voices])
        return [min(same, key=lambda each: self.lack(each.sound) is not None) for same in copies]

    def sounds_of(self, row: Row) -> list[Sound]:
        made = filter(None, map(clip_of, row.outcomes.values()))
        return [*made, *(each.sound for each in self.given(row))]


def _lack_by_size(sound: Sound) -> Lack | None:
    try:
        status = sound.path.stat()
    except (OSError, ValueError):
        return "absent"
    if not S_ISREG(status.st_mode):
        return "absent"
    if sound.size and sound.size != status.st_size:
        return "changed"
    return "undecodable" if status.st_size > LARGEST_BYTES else None
