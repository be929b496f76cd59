"""Starting a worker process, exchanging messages with it, and stopping it."""

from __future__ import annotations

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import wire

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2


class WorkerProcess:
    """A worker in a child process. What it prints goes to this process's standard error."""

    def __init__(self, python: str, folder: Path, variables: dict[str, str]) -> None:
        """Start a worker from this package's files in `folder`, with extra `variables` set."""
        environment = {**os.environ, **variables}
        environment.pop("PYTHONHOME", None)
        # Act as if its environment were activated, so that the system finds its own programs.
        environment["PATH"] = os.pathsep.join([str(Path(python).parent), os.getenv("PATH", "")])
        self._process = subprocess.Popen(
            [python, "-u", str(folder / "__main__.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # so that its children can be stopped with it
        )
        self._replies: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self._one_request = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def request(self, message: wire.Message, timeout: float) -> wire.Message:
        """Send a message and return the reply, which has `died` after a crash or a time-out."""
        with self._one_request:
            return self._exchange(message, timeout)

    def _exchange(self, message: wire.Message, timeout: float) -> wire.Message:
        deadline = time.monotonic() + timeout
        # A worker that is stuck does not read, and then writing would wait for ever.
        threading.Thread(target=self._send, args=(message,), daemon=True).start()
        # A child of the worker can keep the pipe open after the worker has died.
        while self._process.poll() is None:
            with suppress(queue.Empty):
                if reply := self._replies.get(timeout=_POLL_SECONDS):
                    return reply
                break
            if time.monotonic() > deadline:
                self._kill()
                return {"died": f"gave no reply in {timeout:g} s"}, []
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        self._kill()
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return {"died": how}, []

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.stdin.close()
            self._process.wait(_GRACE_SECONDS)
        self._kill()

    def _kill(self) -> None:
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _send(self, message: wire.Message) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # it has died, which `request` will see
            wire.write(self._process.stdin, message)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies:
            for line in replies:
                if line == wire.GREETING:
                    break
                sys.stderr.write(line.decode(errors="replace").lstrip("\n"))
            while reply := wire.read(replies):
                self._replies.put(reply)
        self._replies.put(None)
