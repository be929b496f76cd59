"""Times a system's calls, and names the device that they ran on."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .returns import as_message
from .wire import Message


class CallTimer:
    """Starts when it is constructed."""

    def __init__(self) -> None:
        self._start = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self._start

    def result(self, returned: Any) -> Message:
        """Return `as_message`, with `first_audio`. That waits for a GPU, and runs a generator."""
        times: list[float] = []
        fields, blocks = as_message(returned, lambda: times.append(self.seconds()))
        return {**fields, "first_audio": times[0] if times else self.seconds()}, blocks


def device_name() -> str:
    """Name the GPU that torch uses. Otherwise name the processor, and any GPU that is at hand."""
    torch = sys.modules.get("torch")
    with suppress(AttributeError, RuntimeError):
        if torch and torch.cuda.is_initialized():
            return str(torch.cuda.get_device_name())
    return "+".join([_processor(), *_visible_gpus()])


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text()):
            return found[1].strip()
    return platform.processor() or platform.machine()


def _visible_gpus() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible == "":
        return []
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.check_output(
            command + [f"--id={visible}"] * bool(visible), text=True, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return sorted(set(names.strip().splitlines()))
