"""One distinct question on its way to a judge, and the queue that such jobs wait in."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from stepeval_ext.core.judging import Answer, Question
from stepeval_ext.core.outcomes import Failure, Verdict

Read = Callable[[str], str | None]


@dataclass(slots=True, kw_only=True)
class Errand:
    """Anything that is asked of a service, and may have to be asked again."""

    faults: int = 0
    failure: Failure | None = None
    """The latest reason why it is not done."""


E = TypeVar("E", bound=Errand)


@dataclass(slots=True)
class Job(Errand):
    key: str
    question: Question
    read: Read
    once: bool = False
    """Whether its first reply is its last, readable or not."""
    unreadable: int = 0


def first_verdict(answers: Iterable[Answer], read: Read) -> Verdict | None:
    """The oldest readable answer counts, so a score never moves once it has been given."""
    for answer in answers:
        if not answer.cut_short and (value := read(answer.reply)) is not None:
            return Verdict(value, answer.reply, answer.model)
    return None


def unusable(answer: Answer) -> Failure:
    if answer.cut_short:
        return Failure("service", f"blocked or cut-off reply ({answer.cut_short})", answer.reply)
    return Failure("service", "unreadable reply" if answer.reply else "empty reply", answer.reply)


class JobQueue(Generic[E]):
    """Jobs not yet tried, in their order, and jobs to try again, each from its own time."""

    def __init__(self, jobs: Sequence[E]) -> None:
        self._fresh = deque(jobs)
        self._again: list[tuple[float, int, E]] = []
        self._ties = itertools.count()

    def __len__(self) -> int:
        return len(self._fresh) + len(self._again)

    def wait(self, now: float) -> float:
        return 0.0 if self._fresh else self._again[0][0] - now

    def peek(self, now: float, spare_retries: bool) -> E:
        """`spare_retries` keeps an outage from using up the attempts of jobs that it hit."""
        due = bool(self._again) and self._again[0][0] <= now
        return self._fresh[0] if self._fresh and (spare_retries or not due) else self._again[0][2]

    def take(self, peeked: E) -> E:
        if self._fresh and self._fresh[0] is peeked:
            return self._fresh.popleft()
        return heapq.heappop(self._again)[2]

    def put_back(self, job: E, not_before: float) -> None:
        heapq.heappush(self._again, (not_before, next(self._ties), job))
