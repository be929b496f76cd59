"""The voices that a service has cloned, remembered so that each is cloned once."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.hosted import voice_wav

Clone = Callable[[str, bytes], Awaitable[str]]
_POLL_SECONDS = 0.1


class ClonedVoices:
    def __init__(self, cache_dir: Path, endpoint: str) -> None:
        self._folder = cache_dir / "voices" / digest(endpoint)[:16]
        self._names: dict[str, str] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._gone: set[str] = set()
        self._cloned_now: set[str] = set()

    def known(self, recording: str) -> str | None:
        ids = self._ids(recording)
        return ids[-1] if ids and ids[-1] not in self._gone else None

    def give_up(self, voice: str) -> bool:
        """Note that the service has lost a voice. False if cloning it again would not help."""
        if voice not in self._cloned_now:
            self._gone.add(voice)
        return voice in self._gone

    async def get(self, recording: str, clone: Clone) -> str:
        async with self._turns[self._name(recording)]:
            if voice := self.known(recording):
                return voice
            self._folder.mkdir(parents=True, exist_ok=True)
            # Shards start together, and each would clone the same voices.
            lock = FileLock(self._note(recording).with_suffix(".lock"))
            while not lock.is_locked:
                try:
                    lock.acquire(timeout=0)
                except Timeout:
                    await asyncio.sleep(_POLL_SECONDS)
            try:
                return self.known(recording) or await self._clone(recording, clone)
            finally:
                lock.release()

    async def _clone(self, recording: str, clone: Clone) -> str:
        ids = self._ids(recording)
        voice = await clone(f"{self._name(recording)}-{len(ids)}", voice_wav(recording))
        write_atomically(self._note(recording), json.dumps({"ids": [*ids, voice]}).encode())
        self._cloned_now.add(voice)
        return voice

    def _ids(self, recording: str) -> list[str]:
        """Each clone of it, oldest first."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return list(json.loads(self._note(recording).read_bytes())["ids"])
        return []

    def _note(self, recording: str) -> Path:
        return self._folder / f"{self._name(recording)}.json"

    def _name(self, recording: str) -> str:
        if recording not in self._names:
            self._names[recording] = f"stepeval-{digest_bytes(Path(recording).read_bytes())[:20]}"
        return self._names[recording]
