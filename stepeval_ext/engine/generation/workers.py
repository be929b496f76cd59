"""Workers, which host a system's class, and the meaning of their replies."""

import math
import os
import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.secrets import redact_exception
from stepeval_ext.engine.generation.supervisor import CRASHED
from stepeval_ext.engine.generation.time_limit import TimeIsUp, time_limit
from stepeval_ext.io.audio import Samples, to_wav
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.systems import worker
from stepeval_ext.systems.worker.host import Host, LiveHost
from stepeval_ext.systems.worker.process import WorkerProcess
from stepeval_ext.systems.worker.wire import Message

WORKER_FOLDER = Path(worker.__file__).parent
LOAD_SECONDS = 3600  # a first load may download the model
WRONG_RETURN = "wrong return value"
RETURN_HELP = (
    "Return (samples, sample_rate), with samples as an array, a tensor, a list of numbers or a "
    "generator of pieces; or the path of an audio file; or the bytes of one"
)
# These may be the GPU's fault, and may break every later call in the process.
_GPU_FAULT = re.compile(r"CUDA (error|out of memory)|CUBLAS_STATUS|CUDNN_STATUS")
_NO_MEMORY = re.compile(r"out ?of ?memory|MemoryError|allocate|signal 9", re.IGNORECASE)
_MAX_CHANNELS = 8
_MAX_DETAIL_LENGTH = 1000


class Worker(Protocol):
    def request(self, message: Message, timeout: float) -> Message:
        """Return the reply. It has `died` if the worker is gone."""

    def stop(self) -> None: ...


class InProcessWorker:
    """Runs the class in this process."""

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


def start_process(python: str | None, device: str | None = None) -> Worker:
    variables = {} if device is None else {"CUDA_VISIBLE_DEVICES": device}
    try:
        return WorkerProcess(python or sys.executable, WORKER_FOLDER, variables)
    except OSError as error:
        raise InputError(
            f"Cannot run {python}: {error.strerror}. Give python= the interpreter of the system's "
            "environment, such as .venv/bin/python."
        ) from error


def cuda_visible_device(device: str) -> str:
    """Return a worker's CUDA_VISIBLE_DEVICES. As in torch, GPU 0 is the first of this job's."""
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


def error_in(fields: Mapping[str, Any]) -> str:
    """Return the error that a reply reports, or an empty text."""
    if "died" in fields:
        return f"its worker {fields['died']}. See what it printed above."
    if "raised" not in fields:
        return ""
    return _raised(fields) + (f" ({fields['where']})" if fields.get("where") else "")


def _raised(fields: Mapping[str, Any]) -> str:
    return redact_exception(fields["raised"])[:_MAX_DETAIL_LENGTH].encode(errors="replace").decode()


def lacks_memory(fields: Mapping[str, Any]) -> bool:
    """Return whether a call ran out of memory. Linux then kills a process with signal 9."""
    return bool(_NO_MEMORY.search(fields.get("raised") or fields.get("died", "")))


def seconds_waited(failure: Failure) -> float | None:
    """Return the time limit, if the failure is that a call took too long."""
    found = re.search(r"gave no reply in ([\d.e+]+) s", failure.detail)
    return float(found[1]) if found and failure.cause == CRASHED else None


def needs_restart(reply: Message) -> bool:
    fields, _ = reply
    return "died" in fields or bool(_GPU_FAULT.search(fields.get("raised", "")))


def audio_in(reply: Message) -> bytes | Failure:
    """Return the audio file in a reply, or the reason why there is none."""
    fields, blocks = reply
    if "died" in fields:
        return Failure("system", CRASHED, fields["died"])
    if "raised" in fields:
        return Failure("system", "the system raised", _raised(fields))
    if "file" in fields:
        return blocks[0]
    if "wrong" in fields:
        return Failure("system", WRONG_RETURN, redact_exception(fields["wrong"]))
    try:
        samples = _join_pieces(np.frombuffer(blocks[0], fields["samples"]), fields["shapes"])
    except ValueError:
        return Failure("system", WRONG_RETURN, "pieces whose shapes do not fit together")
    if not samples.size:
        return Failure("system", "empty audio", "the system returned no samples")
    frames = np.atleast_1d(samples.squeeze())
    if frames.ndim > 2 or (frames.ndim == 2 and min(frames.shape) > _MAX_CHANNELS):
        return Failure("system", WRONG_RETURN, f"samples of the shape {samples.shape}")
    # torch puts channels first and soundfile last. There are always more frames than channels.
    frames = frames.T if frames.shape[0] < frames.shape[-1] else frames
    try:
        return to_wav(_as_floats(frames), fields["rate"])
    except BadAudioError as error:
        return error.failure


def _join_pieces(values: np.ndarray[Any, Any], shapes: list[list[int]]) -> np.ndarray[Any, Any]:
    if len(shapes) < 2:
        return values.reshape(shapes[0] if shapes else 0)
    sizes = [math.prod(shape) for shape in shapes]
    pieces = map(np.reshape, np.split(values, np.cumsum(sizes)[:-1]), shapes)
    # The last piece may have fewer frames than channels, so the largest shows which axis is time.
    time_axis = int(np.argmax(max(shapes, key=math.prod)))
    return np.concatenate(list(pieces), axis=time_axis)


def _as_floats(samples: np.ndarray[Any, Any]) -> Samples:
    floats = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        return floats
    if samples.dtype.itemsize == 1:
        return np.asarray(floats / 128 - (samples.dtype.kind == "u"), dtype=np.float32)
    # Wider integers often hold 16-bit values, as a Python list does.
    return floats / np.float32(2**15 if np.abs(floats).max() <= 2**15 else 2**31)
