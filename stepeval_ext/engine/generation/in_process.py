"""The worker of a class that runs in this process."""

import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

from stepeval_ext.engine.generation.time_limit import TimeIsUp, time_limit
from stepeval_ext.systems.worker.host import Host, LiveHost
from stepeval_ext.systems.worker.wire import Message


class InProcessWorker:
    def __init__(self, live: object = None) -> None:
        self._host = Host() if live is None else LiveHost(live)
        self._folder = Path.cwd()

    def request(self, message: Message, timeout: float) -> Message:
        # A system may change the working folder. Keep that for its next call, but not for the run.
        ours = Path.cwd()
        os.chdir(self._folder)
        limit = time_limit(timeout) if message[0]["do"] == "call" else nullcontext()
        try:
            with redirect_stdout(sys.stderr), limit:  # standard output is for results
                return self._host.answer(message)
        except TimeIsUp:
            return {"died": f"gave no reply in {timeout:g} s"}, []
        finally:
            self._folder = Path.cwd()
            os.chdir(ours)

    def stop(self) -> None:
        self._host.close()
