"""One clip to be made, and what is known of the system that makes it."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import EditRequest, GenerateRequest, Request, Timing
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.scheduling.retry import Job
from stepeval_ext.engine.workers.work_queue import WorkQueue

AnyRequest = GenerateRequest | EditRequest


@dataclass(slots=True, eq=False)
class GenerationJob(Job):
    key: str
    request: AnyRequest
    failed_attempts: int = 0
    brief_failure: bool = False
    """Whether the worker that it last failed on made another clip soon afterwards."""
    one_attempt: bool = False
    batch: str = ""
    """The last call to a class that it was in: a random name, a slash and the size."""
    timing: Timing | None = None
    """Of its last call. None for a warm-up."""

    @property
    def may_fail_with_others(self) -> bool:
        """Whether another job, sent at the same time, may have caused its last failure."""
        return self.failure is not None and self.failure.cause != "request refused"

    @property
    def must_go_alone(self) -> bool:
        # The first retry is not alone, so that the rows of a short outage are made quickly.
        return self.failed_attempts > 1 and self.may_fail_with_others

    @property
    def length(self) -> int:
        return len(self.request.text or "")  # an edit of general audio has no text

    @property
    def method(self) -> str:
        return "edit" if isinstance(self.request, EditRequest) else "generate"


GenerationQueue = WorkQueue[GenerationJob]
OnResult = Callable[[GenerationJob, bytes | Failure], None]
"""Takes the audio file that a job gave, or the reason why there is none."""


def clip_key(identity: str, request: Request, sha256_of: Callable[[Path], str]) -> str:
    """Return the key of a stored clip. Never change it: users would make their clips again."""
    fields = {
        name: sha256_of(Path(value)) if name in Request.AUDIO_FIELDS else value
        for name, value in asdict(request).items()
        if value is not None  # so that a new field of requests keeps the old keys
    }
    return digest({"system": identity, "request": fields})


class SystemHistory:
    """What is known of how one system behaves. Its workers share it.

    Args:
        voice_of: Gives a request's preset voice. One voice can be missing while another works.
    """

    def __init__(self, voice_of: Callable[[AnyRequest], Hashable] = lambda request: None) -> None:
        self.false_failures = 0
        """How often it has failed on a request that it did at another time."""
        self.good_probes = 0
        """How many probes have worked since the last such failure."""
        self.varies = False
        """Whether it has given different audio for the same request."""
        self._voice_of = voice_of
        self._worked: defaultdict[Hashable, dict[int, tuple[GenerationJob, str]]]
        self._worked = defaultdict(dict)

    @property
    def has_worked(self) -> bool:
        return any(self._worked.values())

    def add(self, job: GenerationJob, sha256: str) -> None:
        """Note a request that worked, in this run or an earlier one, and the hash of its clip."""
        self._worked[self._kind(job)].setdefault(job.length, (job, sha256))

    def clear(self) -> None:
        self.false_failures, self.good_probes, self.varies = 0, 0, False
        self._worked.clear()

    def add_false_failure(self) -> None:
        self.false_failures, self.good_probes = self.false_failures + 1, 0

    def probe_for(self, job: GenerationJob) -> tuple[GenerationJob, str] | None:
        """Return a request like `job` that has worked, and the hash of its clip."""
        # Of about the same length, since a short one may still fit a disk or GPU that is too full.
        worked, length = self._worked[self._kind(job)].copy(), job.length
        if not worked:
            return None
        done, sha256 = worked[min(worked, key=lambda n: (n < length, abs(n - length)))]
        return GenerationJob(done.key, done.request), sha256

    def _kind(self, job: GenerationJob) -> Hashable:
        return job.method, self._voice_of(job.request)
