"""The worker process: answers messages on standard input until that closes."""

import sys

# Run as a script, this folder comes first on the path and would hide the system's own modules.
if sys.path and __file__.startswith(sys.path[0] or "\0") and sys.path[0].endswith("worker"):
    del sys.path[0]

import importlib.util
import os
import queue
import signal
import threading
from pathlib import Path
from typing import Any

_PACKAGE = "_stepeval_worker"


def _import_sibling(name: str) -> Any:
    if _PACKAGE not in sys.modules:
        path = Path(__file__).with_name("__init__.py")
        spec = importlib.util.spec_from_file_location(_PACKAGE, path)
        assert spec is not None
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE}.{name}")


def main() -> None:
    # Whatever the model prints or reads, in Python or in C, must not mix with the messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    wire, host = _import_sibling("wire"), _import_sibling("host").Host()
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        while message := wire.read(incoming):
            messages.put(message)
        # The run is over or was killed. Release the GPU, even in the middle of a clip.
        host.close()
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    outgoing.write(b"\n" + wire.GREETING)
    outgoing.flush()
    while True:
        reply = host.answer(messages.get())
        sys.stdout.flush()
        wire.write(outgoing, reply)


if __name__ == "__main__":
    main()
