"""Where a system's class runs on this machine: in this process, or in one of its own."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Protocol

from stepeval_ext.core.errors import InputError
from stepeval_ext.systems import worker
from stepeval_ext.systems.worker.host import Host
from stepeval_ext.systems.worker.process import WorkerProcess
from stepeval_ext.systems.worker.wire import Message

WORKER_FOLDER = Path(worker.__file__).parent


class Worker(Protocol):
    def ask(self, message: Message, timeout: float) -> Message:
        """A reply with `died` is the last. It also has `lost` if the machine is to blame."""

    def stop(self) -> None: ...


class InProcess:
    """It cannot be stopped in the middle of a call, so no time-out applies."""

    def __init__(self) -> None:
        self._host = Host()
        self._folder = Path.cwd()

    def ask(self, message: Message, timeout: float) -> Message:
        # A system may change the working folder. Its next call finds that, and the run does not.
        ours = Path.cwd()
        os.chdir(self._folder)
        try:
            with redirect_stdout(sys.stderr):  # standard output is for results
                return self._host.answer(message)
        finally:
            self._folder = Path.cwd()
            os.chdir(ours)

    def stop(self) -> None:
        self._host.close()


def start_process(python: str | None, device: str | None = None) -> Worker:
    variables = {} if device is None else {"CUDA_VISIBLE_DEVICES": device}
    try:
        return WorkerProcess(python or sys.executable, WORKER_FOLDER, variables)
    except OSError as error:
        raise InputError(
            f"Cannot run {python}: {error.strerror}. Give python= the interpreter of the system's "
            "environment, such as .venv/bin/python."
        ) from error


def visible_as(device: str) -> str:
    """A GPU's number counts among those that this job was given, as it does for torch."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    if device == "cpu" or given is None:
        return "" if device == "cpu" else device
    allowed = [name.strip() for name in given.split(",") if name.strip()]
    if int(device) >= len(allowed):
        raise InputError(
            f"devices names GPU {device}, but CUDA_VISIBLE_DEVICES={given} leaves this job "
            f"{len(allowed)}. Number them from 0, or give cpu."
        )
    return allowed[int(device)]
