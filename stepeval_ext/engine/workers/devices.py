"""Turns `devices` and `ray` into workers."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.workers.ray import RayCluster
from stepeval_ext.engine.workers.worker import WORKER_FOLDER, Worker
from stepeval_ext.systems.worker.process import WorkerProcess


def worker_factories(
    devices: Sequence[str],
    cluster: RayCluster | None,
    python: str | None = None,
    source: Mapping[str, Path] | None = None,
) -> list[Callable[[], Worker]]:
    """Return a function for each worker, which starts it.

    Args:
        devices: A GPU's number or `cpu` for each worker. Default: one worker, or all of a cluster.
        cluster: Where the workers run, if not on this machine.
        python: Their interpreter. Default: the one that stepeval or Ray has.
        source: The files to send to a cluster's nodes, by name.
    """
    if cluster:
        return cluster.worker_factories(devices, python, source or {})
    visible: list[str | None] = list(map(_cuda_visible_device, devices))
    return [partial(start_process, python, device) for device in visible or [None]]


def start_process(python: str | None, device: str | None = None) -> Worker:
    variables = {} if device is None else {"CUDA_VISIBLE_DEVICES": device}
    try:
        return WorkerProcess(python or sys.executable, WORKER_FOLDER, variables)
    except OSError as error:
        raise InputError(
            f"Cannot run {python}: {error.strerror}. Give python= the interpreter of the system's "
            "environment, such as .venv/bin/python."
        ) from error


def _cuda_visible_device(device: str) -> str:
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
