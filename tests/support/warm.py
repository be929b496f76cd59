"""Running a console script in a fork of a process that has done most of its imports.

It is the real script, in a process of its own. Importing afresh for each command would take most
of the suite's time. A test of what happens during imports must start a new interpreter.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from huggingface_hub import constants

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.support.preload"])


class WarmProcess:
    """As much of subprocess.Popen as the tests use."""

    def __init__(self, command, cwd=".", errors="replace"):
        self._errors = errors
        self._output = tempfile.TemporaryDirectory()
        self._files = [Path(self._output.name, name) for name in ("stdout", "stderr")]
        place = command, dict(os.environ), Path(cwd).absolute(), self._files
        self._process = _CONTEXT.Process(target=_become, args=place)
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise TimeoutError(self._files[1].read_text(errors="replace"))
        return self.output_so_far()

    def output_so_far(self):
        return [f.read_text(errors=self._errors) if f.exists() else "" for f in self._files]

    def __enter__(self):
        return self

    def wait(self):
        self._process.join()

    def __exit__(self, error, *_):
        if error:
            self.kill()
        self.wait()
        self._output.cleanup()


def _become(command, environment, cwd, files):
    for descriptor, file in enumerate(files, start=1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    # The library chose its folder when it was imported.
    constants.HF_HUB_CACHE = environment.get("HF_HUB_CACHE") or f"{environment['HF_HOME']}/hub"
    os.chdir(cwd)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
