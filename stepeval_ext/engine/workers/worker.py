"""What every worker offers, and the errors in its replies."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.systems import worker
from stepeval_ext.systems.worker.wire import Message

WORKER_FOLDER = Path(worker.__file__).parent
LOAD_SECONDS = 3600  # a first load may download the model
# These may be the GPU's fault, and may break every later call in the process.
_GPU_FAULT = re.compile(r"CUDA (error|out of memory)|CUBLAS_STATUS|CUDNN_STATUS")
_NO_MEMORY = re.compile(r"out ?of ?memory|MemoryError|allocate|signal 9", re.IGNORECASE)
_MAX_DETAIL_LENGTH = 1000


class Worker(Protocol):
    def request(self, message: Message, timeout: float) -> Message:
        """Return the reply. It has `died` if the worker is gone."""

    def stop(self) -> None: ...


class DownError(Exception):
    """A worker or a service fails whatever the job. `failure` is the last that it gave."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


def error_in(fields: Mapping[str, Any]) -> str:
    """Return the error that a reply reports, or an empty text."""
    if "died" in fields:
        return f"its worker {fields['died']}. See what it printed above."
    if "raised" not in fields:
        return ""
    return raised_in(fields) + (f" ({fields['where']})" if fields.get("where") else "")


def raised_in(fields: Mapping[str, Any]) -> str:
    return redact_exception(fields["raised"])[:_MAX_DETAIL_LENGTH].encode(errors="replace").decode()


def lacks_memory(error: str) -> bool:
    """Return whether the error is a lack of memory. Linux then kills a process with signal 9."""
    return bool(_NO_MEMORY.search(error))


def needs_restart(reply: Message) -> bool:
    fields, _ = reply
    return "died" in fields or bool(_GPU_FAULT.search(fields.get("raised", "")))
