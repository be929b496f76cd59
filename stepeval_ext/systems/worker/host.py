"""Answers the messages that stepeval sends to a system's class."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from numbers import Integral
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .loading import SystemImporter, sha256_of
from .sources import imported_packages, is_installed, source_files
from .timing import CallTimer, device_name
from .wire import Message

_DECLARED_ATTRIBUTES = ("voices", "profile", "generate_protocols", "edit_protocols")
_METHODS = ("generate", "edit")
_BATCH_SIZE = 8


class Host:
    """Runs the method that a message's `do` names. An exception is returned as `raised`."""

    def __init__(self) -> None:
        self._system: Any = None
        self._events_reported = self._modules_seen = 0
        self._temp_folder: Path | None = None
        self._called: set[str] = set()
        self._device = ""

    def close(self) -> None:
        self._system = None
        if self._temp_folder:
            shutil.rmtree(self._temp_folder, ignore_errors=True)

    def answer(self, message: Message) -> Message:
        fields, blocks = message
        sys.path += [folder for folder in fields.get("sys_path", ()) if folder not in sys.path]
        try:
            reply: Message = getattr(self, fields["do"])(fields, blocks)
        except (Exception, SystemExit) as error:  # noqa: BLE001 (a system may raise anything)
            where = _error_location(error)
            reply = {"raised": f"{type(error).__name__}: {error}", "where": where}, []
        if fields["do"] == "call":
            reply[0]["events"] = self._new_events()
            if fields.get("report_revision"):
                reply[0]["loaded_revision"] = self._system.loaded_revision
        return reply

    def locate(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Return the paths and hashes of the system's source files, without importing them."""
        files = source_files(fields["module"], fields["roots"])
        return {
            "files": {name: str(file) for name, file in files.items()},
            "sha256": {p: sha256_of(f) for p, f in files.items()},
            "installed": any(is_installed(file) for file in files.values()),
            "sys_path": sys.path,
        }, []

    def describe(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Return what the class can do, and check its arguments, without constructing it."""
        system = _importer(fields).find(fields["name"])
        described = declared(system)
        try:
            signature = inspect.signature(system)
        except ValueError:  # a class written in C may have none
            return described, []
        described["kinds"] = {name: _kind(each) for name, each in signature.parameters.items()}
        try:
            signature.bind(**fields["arguments"])
        except TypeError as error:
            fixed_names = all(
                each.kind != each.VAR_KEYWORD for each in signature.parameters.values()
            )
            names = list(signature.parameters)
            return {"argument_error": str(error), "parameters": names, "closed": fixed_names}, []
        return described, []

    def load(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Construct the class, if its source still has the `sha256` that the clips' keys use.

        Returns how many requests each of its methods takes at once.
        """
        if fields["sha256"] and self.locate(fields, [])[0]["sha256"] != fields["sha256"]:
            return {"raised": "its source was edited after the run began. Run it again."}, []
        self._importer = _importer(fields)
        observer, system = self._importer.observer, self._importer.find(fields["name"])
        # stepeval's own source has a version, and parsing it would slow the trial's start.
        module, roots = fields["module"], fields["roots"]
        files = {} if module.startswith("stepeval_ext.") else source_files(module, roots)
        for file in files.values():
            observer.add("source", str(file))
        for folder in imported_packages(module, files, roots):
            observer.add("import", str(folder))
        arguments = dict(fields["arguments"])
        with suppress(ValueError):  # a class written in C may have no signature
            for name, parameter in inspect.signature(system).parameters.items():
                if type(arguments.get(name)) in (int, float) and _kind(parameter) == "text":
                    arguments[name] = str(arguments[name])
        with observer.watching():
            self._system = system(**arguments)
        return self._batch_sizes()

    def _batch_sizes(self) -> Message:
        batched = [method for method in _METHODS if _has(self._system, f"{method}_batch")]
        size = getattr(self._system, "batch_size", _BATCH_SIZE)
        if batched and not (isinstance(size, Integral) and int(size) >= 1):
            return {"raised": f"its batch_size is {size!r}. Give a whole number from 1."}, []
        return {"batch_sizes": {method: int(size) for method in batched}}, []

    def call(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Call `generate` or `edit`, or its batch form, and return `results` with their blocks.

        `blocks` are audio files. For each, `copies` has a file name, and the position and fields of
        the request that must point to that file. A method's first call is its warm-up, and has
        no `timing`.
        """
        requests = [SimpleNamespace(**request) for request in fields["requests"]]
        try:
            temp_folder = self._make_temp_folder()
            for (name, position, names), data in zip(fields["copies"], blocks):
                copy = temp_folder / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data)
                vars(requests[position]).update(dict.fromkeys(names, str(copy)))
        except OSError as error:
            return {"died": f"could not write in TMPDIR ({error.strerror})"}, []
        try:
            with self._watching():
                timer = CallTimer()
                results = self._results(fields["method"], requests, timer)
                seconds = timer.seconds()
            listed = [(result, len(its_blocks)) for result, its_blocks in results]
            reply = {"results": listed, "timing": self._timing(fields["method"], seconds)}
            return reply, [block for _, its in results for block in its]
        finally:
            for folder in temp_folder.glob("*"):
                shutil.rmtree(folder, ignore_errors=True)

    def load_models(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        """Host measures and judges in place of a system. Only this needs stepeval."""
        if fields["threads"]:
            os.environ.setdefault("OMP_NUM_THREADS", str(fields["threads"]))
        self._system = importlib.import_module(fields["module"]).ModelHost(self._make_temp_folder())
        return {}, []

    def call_models(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        reply: Message = self._system.answer(fields, blocks)
        return reply

    def _make_temp_folder(self) -> Path:
        self._temp_folder = self._temp_folder or Path(tempfile.mkdtemp(prefix="stepeval-"))
        return self._temp_folder

    def _watching(self) -> AbstractContextManager[None]:
        return self._importer.observer.watching()

    def _timing(self, method: str, seconds: float) -> dict[str, Any] | None:
        if method not in self._called:
            self._called.add(method)
            return None
        self._device = self._device or device_name()
        return {"seconds": seconds, "device": self._device}

    def _results(
        self, method: str, requests: list[SimpleNamespace], timer: CallTimer
    ) -> list[Message]:
        if not _has(self._system, f"{method}_batch"):
            return [timer.result(getattr(self._system, method)(request)) for request in requests]
        count = len(requests)  # the system may change the list
        returned = getattr(self._system, f"{method}_batch")(requests)
        is_list = isinstance(returned, (list, tuple, Iterator))
        results = list(map(timer.result, islice(returned, count + 1))) if is_list else []
        if len(results) == count:
            return results
        got = f"a value of type {type(returned).__name__}" + f" of {len(results)}" * is_list
        return [({"wrong": f"{got} for a batch of {count}, not a result for each"}, [])] * count

    def _new_events(self) -> list[tuple[str, str]]:
        if len(sys.modules) != self._modules_seen:
            self._modules_seen = len(sys.modules)
            self._importer.note_imports()
        new = list(self._importer.observer.events)[self._events_reported :]
        self._events_reported += len(new)
        return new


class LiveHost(Host):
    """Hosts an object or a class of this process. Nothing is imported, and no input is noted."""

    def __init__(self, live: Any) -> None:
        super().__init__()
        self._live = live

    def describe(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        return declared(self._live), []

    def load(self, fields: dict[str, Any], blocks: list[bytes]) -> Message:
        self._system = self._live() if isinstance(self._live, type) else self._live
        return self._batch_sizes()

    def _watching(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _new_events(self) -> list[tuple[str, str]]:
        return []


def declared(system: Any) -> dict[str, Any]:
    """Return which methods a class or an object has, and the attributes that describe it."""
    described = {name: getattr(system, name, None) for name in _DECLARED_ATTRIBUTES}
    if isinstance(described["profile"], Path):
        described["profile"] = str(described["profile"])
    described = {n: v for n, v in described.items() if isinstance(v, (str, tuple, list))}
    for method in _METHODS:
        described[method] = _has(system, method) or _has(system, f"{method}_batch")
    return described


def _kind(parameter: inspect.Parameter) -> str | None:
    """Return whether the parameter's annotation, or else its default, is text or a number."""
    for hint in (parameter.annotation, type(parameter.default)):
        words = set(re.findall(r"\w+", str(hint)))
        if words & {"int", "float"}:
            return "number"
        if "str" in words or any(word.endswith("Path") for word in words):
            return "text"
    return None


def _has(system: Any, method: str) -> bool:
    return callable(getattr(system, method, None))


def _importer(fields: dict[str, Any]) -> SystemImporter:
    return SystemImporter(fields["module"], fields["roots"], fields["identity"])


def _error_location(error: BaseException) -> str:
    """Return the last line of the user's own code in the error's traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent != Path(__file__).parent and frame.filename[:1] != "<"
    ]
    user_frames = [frame for frame in frames if not is_installed(Path(frame.filename))] or frames
    return f"{user_frames[-1].filename}, line {user_frames[-1].lineno}" if user_frames else ""
