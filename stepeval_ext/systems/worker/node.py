"""The Ray actor, which runs a worker process on a node that may share no disk with the run."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from . import process, wire


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


class Node:
    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="stepeval-"))
        self._worker: process.WorkerProcess | None = None

    def unpack(self, files: dict[str, bytes], originals: dict[str, str], cwd: str) -> str | None:
        """Write `files` on this node, and change to `cwd` if it exists here.

        Returns their folder, or None if this node has the same content at each path in `originals`.
        """
        for name, data in files.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(data)
        os.chdir(cwd if Path(cwd).is_dir() else self._folder)
        has_originals = all(
            Path(path).is_file() and Path(path).read_bytes() == files[name]
            for name, path in originals.items()
        )
        return None if has_originals else str(self._folder)

    def request(self, python: str | None, message: wire.Message, timeout: float) -> wire.Message:
        if self._worker is None:
            try:
                # Ray has set CUDA_VISIBLE_DEVICES here, and the worker inherits it.
                self._worker = process.WorkerProcess(
                    python or sys.executable, self._folder / "worker", {}
                )
            except OSError as error:
                return {"raised": f"{python} does not run on this node: {error.strerror}"}, []
        return self._worker.request(message, timeout)

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        shutil.rmtree(self._folder, ignore_errors=True)
