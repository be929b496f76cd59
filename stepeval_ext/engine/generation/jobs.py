"""One clip to be made, and the storing of what a system returns for it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip, EditRequest, GenerateRequest, Request
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import ClipIndex, add_clip
from stepeval_ext.engine.scheduling.retry import Job
from stepeval_ext.io.audio import as_plain_wav, inspect_clip
from stepeval_ext.io.audio_repair import BadAudioError

AnyRequest = GenerateRequest | EditRequest
_MAX_FINAL_FAILURES = 10


@dataclass(slots=True)
class GenerationJob(Job):
    key: str
    request: AnyRequest
    crashed_slots: list[int] = field(default_factory=list)
    """The slot of each worker that crashed on this job."""


def clip_key(identity: str, request: Request, sha256_of: Callable[[Path], str]) -> str:
    """Return the key of a stored clip. Never change it: users would make their clips again."""
    fields = {
        name: sha256_of(Path(value)) if name in Request.AUDIO_FIELDS else value
        for name, value in asdict(request).items()
        if value is not None  # so that a new field of requests keeps the old keys
    }
    return digest({"system": identity, "request": fields})


class ClipWriter:
    """Stores the results of one iteration as they arrive. A system's own failure is stored too."""

    def __init__(
        self,
        title: str,
        index: ClipIndex,
        has_succeeded: bool,
        on_result: Callable[[GenerationJob, Clip | Failure], None],
    ) -> None:
        self.has_succeeded = has_succeeded
        """Whether the system has made a clip of this kind, in this run or an earlier one.

        Until it has, a failure probably comes from the set-up and not from the row.
        """
        self._title, self._index, self._on_result = title, index, on_result
        self._unstored: dict[str, Clip | Failure] = {}

    def write(self, job: GenerationJob, audio: bytes | Failure) -> None:
        """Take the bytes of an audio file, or the reason why there are none. Not thread-safe."""
        result = audio if isinstance(audio, Failure) else self._save(audio)
        if isinstance(result, Clip) or result.fault == "system":
            self._unstored[job.key] = result
        if isinstance(result, Clip):
            self.has_succeeded = True
            self._flush()
        self._on_result(job, result)

    def finish(self) -> None:
        # Many failures at the end may have a temporary cause, such as a full disk.
        if self.has_succeeded and len(self._unstored) < _MAX_FINAL_FAILURES:
            self._flush()

    def _flush(self) -> None:
        while self._unstored:
            self._index.add(*self._unstored.popitem())

    def _save(self, audio: bytes) -> Clip | Failure:
        try:
            wav = as_plain_wav(audio, f"What {self._title} made")
        except BadAudioError as error:
            return error.failure
        return inspect_clip(add_clip(self._index.cache_dir, wav))
