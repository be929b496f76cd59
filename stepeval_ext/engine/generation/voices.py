"""The voices that a service has cloned, remembered so that each is cloned only once."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import AsyncFileLock

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.hosted import voice_wav

CloneVoice = Callable[[str, bytes], Awaitable[str]]
"""Takes a name and a WAV file, and returns the service's id for the voice."""


class ClonedVoices:
    def __init__(self, cache_dir: Path, endpoint: str) -> None:
        self._folder = cache_dir / "voices" / digest(endpoint)[:16]
        self._name = cache(_voice_name)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._lost: set[str] = set()
        self._cloned_now: set[str] = set()

    def known(self, recording: str) -> str | None:
        ids = self._ids(recording)
        return ids[-1] if ids and ids[-1] not in self._lost else None

    def mark_lost(self, voice: str) -> bool:
        """Record that the service has lost a voice. Return False if a new clone would not help."""
        if voice not in self._cloned_now:
            self._lost.add(voice)
        return voice in self._lost

    async def get(self, recording: str, clone: CloneVoice) -> str:
        async with self._locks[self._name(recording)]:
            if voice := self.known(recording):
                return voice
            self._folder.mkdir(parents=True, exist_ok=True)
            # Shards start together, and each would clone the same voices.
            async with AsyncFileLock(self._file(recording).with_suffix(".lock")):
                return self.known(recording) or await self._clone(recording, clone)

    async def _clone(self, recording: str, clone: CloneVoice) -> str:
        ids = self._ids(recording)
        voice = await clone(f"{self._name(recording)}-{len(ids)}", voice_wav(recording))
        write_atomically(self._file(recording), json.dumps({"ids": [*ids, voice]}).encode())
        self._cloned_now.add(voice)
        return voice

    def _ids(self, recording: str) -> list[str]:
        """Return the id of each clone of the recording, oldest first."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return list(json.loads(self._file(recording).read_bytes())["ids"])
        return []

    def _file(self, recording: str) -> Path:
        return self._folder / f"{self._name(recording)}.json"


def _voice_name(recording: str) -> str:
    return f"stepeval-{digest_bytes(Path(recording).read_bytes())[:20]}"
