"""Notes what a system reads and runs, so that a later run can tell whether it has changed.

Python's audit hooks report files, programs and folders. Code written in C is not seen.

Making a few clips again does not replace this. It cannot check a model that samples, and it misses
a change that affects only some rows, such as a new entry in a lexicon.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

from .sources import in_standard_library, is_installed

_WORKER_FOLDER = str(Path(__file__).parent)
_LISTINGS = ("os.listdir", "os.scandir")
_COMMAND_ARGUMENT = {"subprocess.Popen": 1, "os.posix_spawn": 1, "os.system": 0}
_EVENTS = frozenset(["open", "os.rename", *_LISTINGS, *_COMMAND_ARGUMENT])
# Not O_RDWR alone, with which weights are often mapped into memory.
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_watching: list[Observer] = []


class Observer:
    """Collects `events`, each a kind and a name. `engine.generation.inputs` lists the kinds.

    Args:
        roots: The folders of the system's own code.
        package: Its package, which counts as its own code even if it is installed.
    """

    def __init__(self, roots: list[str], package: str) -> None:
        self.events: dict[tuple[str, str], None] = {}
        self._roots, self._package = tuple(roots), package

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self._package == "stepeval_ext":  # its version stands for all that it uses
            yield
            return
        _install_hook()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def add(self, kind: str, name: str) -> None:
        self.events[kind, name] = None

    def on_event(self, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
        if not self._called_by_system(frame):
            return
        own = self._is_own(_caller(frame))
        if event in _COMMAND_ARGUMENT:
            command = arguments[_COMMAND_ARGUMENT[event]]
            words = command if isinstance(command, (list, tuple)) else [command]
            folder = arguments[2] if event == "subprocess.Popen" else None
            self.add("command", "\0".join([_absolute(folder), *map(os.fsdecode, words)]))
        elif event in _LISTINGS:
            if "importlib" not in frame.f_code.co_filename:
                self.add("listed", _absolute(arguments[0]))
        elif event == "os.rename":
            self.add("written", _absolute(arguments[1]))
        elif arguments[2] & _WRITING:
            self.add("written", _absolute(arguments[0]))
        elif Path(path := _absolute(arguments[0])).exists():
            self.add("read" if own else "library read", path)
        elif own and "importlib" not in frame.f_code.co_filename:
            self.add("missing", path)

    def _is_own(self, frame: FrameType) -> bool:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return package == self._package or not _is_installed(frame.f_code.co_filename)

    def _called_by_system(self, start: FrameType) -> bool:
        # Other threads of this process may be calling a judge meanwhile.
        frame: FrameType | None = start
        while frame:
            file = frame.f_code.co_filename
            if file.startswith(_WORKER_FOLDER):
                return True
            if str(frame.f_globals.get("__name__")).startswith("stepeval_ext."):
                return False
            if file.startswith(self._roots) and not _is_installed(file):
                return True
            frame = frame.f_back
        return False


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path or "."))  # noqa: PTH100 (it also removes "..")


def _caller(frame: FrameType) -> FrameType:
    """Return the nearest frame outside the standard library."""
    while frame.f_back and _is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


@lru_cache(maxsize=None)
def _is_standard(file: str) -> bool:
    return file.startswith("<frozen") or in_standard_library(Path(file))


@lru_cache(maxsize=None)
def _is_installed(file: str) -> bool:
    return _is_standard(file) or is_installed(Path(file))


@lru_cache(maxsize=None)
def _install_hook() -> None:
    """Install it once. An audit hook cannot be removed, so it does nothing between calls."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        # A slice, since the system's thread may empty the list while another thread is here.
        for observer in _watching[-1:] if event in _EVENTS else ():
            # A file may be given by its number, and an error here would break the system's call.
            with suppress(TypeError, ValueError, OSError):
                observer.on_event(event, arguments, sys._getframe(1))

    sys.addaudithook(on_event)
