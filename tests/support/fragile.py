"""The marking system, on a machine that breaks down when faults.json says so."""

import errno
import json
import os
import signal
import sys

from marker import RATE, Marker

if supervisor := sys.modules.get("stepeval_ext.engine.generation.supervisor"):
    supervisor.PAUSES = [0] * 5  # so that a real command, too, does not wait for a recovery


def fault_now():
    """Count this call, and return the fault that is planned for it, if any."""
    # Opened for writing, so that it is not taken for an input of the system.
    with open("faults.json", "a+") as file, open("calls", "ab") as calls:  # noqa: PTH123
        file.seek(0)
        number = calls.tell()
        calls.write(b".")
        return next((kind for kind, start, end in json.load(file) if start <= number < end), None)


class Fragile(Marker):
    """It fails on the rows whose id or language is in `hard`, in the way that `how` names."""

    def __init__(self, hard=(), how="raise", at="generate"):
        super().__init__()
        self.hard, self.how, self.at, self.engine_dead = hard, how, at, False

    def generate(self, request):
        return self._broken("generate", request) or super().generate(request)

    def edit(self, request):
        return self._broken("edit", request) or super().edit(request)

    def _broken(self, call, request):
        hard = call == self.at and (request.id in self.hard or request.lang in self.hard)
        fault = fault_now() or (self.how if hard else None)
        self.engine_dead |= fault == "engine"
        if self.engine_dead:
            raise RuntimeError("EngineDeadError")
        if fault == "raise":
            raise ValueError("cannot say that")
        if fault == "disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        if fault == "server":
            raise ConnectionRefusedError
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "babble":
            return __import__("numpy").resize([0.1, -0.1], 700 * 4000), 4000
        return {"silence": ([0] * 800, RATE), "cut": b"RIFF"}.get(fault)
