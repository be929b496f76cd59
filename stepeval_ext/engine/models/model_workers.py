"""A worker on each of a run's devices, for all its measures and local judges."""

import math
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any

import psutil

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.measures import MeasureSpec
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.models import host
from stepeval_ext.engine.models.batches import WORKER_DIED, BatchRunner, J
from stepeval_ext.engine.models.host import JudgeWork, MeasureWork, call_message
from stepeval_ext.engine.workers.devices import worker_factories
from stepeval_ext.engine.workers.pool import Slot, WorkerPool
from stepeval_ext.engine.workers.ray import RayCluster
from stepeval_ext.engine.workers.work_queue import WorkQueue
from stepeval_ext.engine.workers.worker import LOAD_SECONDS, DownError, Worker, error_in
from stepeval_ext.io.console import format_list
from stepeval_ext.services.local_models import find_model
from stepeval_ext.systems.worker.wire import Message

_ATTEMPTS = 4  # two in a batch, and two alone


class _RefusedError(DownError):
    """A worker cannot do the work at all. If no other can, `error` ends the run."""

    def __init__(self, error: StepevalError) -> None:
        super().__init__(Failure("service", str(error)))
        self.error = error


class ModelWorkers:
    """They start when they are first needed, and keep their models until `stop`."""

    def __init__(
        self, devices: Sequence[str], cluster: RayCluster | None, settings: Settings
    ) -> None:
        # A CPU may give other values than a GPU, and two copies of a model may not fit on one GPU.
        gpus = [name for name in devices if name != "cpu"]
        self._devices = (gpus if cluster else list(dict.fromkeys(gpus))) or devices
        self._cluster, self._settings = cluster, settings
        self._pool: WorkerPool | None = None

    def check(self) -> None:
        """Raise if the workers could not run. Starts none."""
        assert self._factories

    @property
    def count(self) -> int:
        return len(self._factories)

    def measure(
        self, spec: MeasureSpec, queue: WorkQueue[J], most: int, deliver: Callable[[J, Any], None]
    ) -> None:
        """Deliver each job's value or failure, from batches of at `most` that many jobs."""
        files = None
        if self._cluster and (model := spec.model) and model.path:
            files = find_model(model.setting, str(model.path), self._settings.cache_dir).name
        # Every worker gets the same number of batches, so that none is idle at the end.
        batches = self.count * math.ceil(queue.unfinished / (self.count * most))
        self.run(MeasureWork(spec, files), queue, math.ceil(queue.unfinished / batches), deliver)

    def run(
        self,
        work: MeasureWork | JudgeWork,
        queue: WorkQueue[J],
        size: int,
        deliver: Callable[[J, Any], None],
    ) -> None:
        """Work until the queue is finished. Raises `DownError` if no worker is left."""
        batches = BatchRunner(queue, size, _ATTEMPTS)

        def serve(slot: Slot, deliver: Callable[[J, Any], None]) -> None:
            batches.run(partial(self._call, slot, work), deliver, slot.prepare)

        self._pool = self._pool or WorkerPool("Scoring", self._factories, self._load_message())
        try:
            self._pool.run(queue, deliver, serve)
        except BaseException as error:
            self.stop()  # the next work gets every device again
            if isinstance(error, _RefusedError):
                raise error.error from None
            raise

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.stop()

    @cached_property
    def _factories(self) -> list[Callable[[], Worker]]:
        if self._cluster:
            ours, found = version("stepeval"), self._cluster.versions("stepeval", self._devices)
            if lacking := [address for address in found if found[address] != ours]:
                raise InputError(
                    f"To measure and judge on Ray, its nodes need stepeval {ours}, and "
                    f"{format_list(lacking)} has {found[lacking[0]] or 'none'}. Install it there "
                    "with the extras that you use here. Or use this machine for that, with "
                    "--device cuda or --device cpu."
                )
        return worker_factories(self._devices, self._cluster)

    def _load_message(self) -> Message:
        fields = {"do": "load_models", "module": host.__name__}
        if self._cluster:
            return {**fields, "threads": None}, []
        # By itself, torch would start a thread for every core in each worker.
        threads = max((psutil.cpu_count(logical=False) or 1) // self.count, 1)
        return {**fields, "threads": threads, "sys_path": list(map(str, sys.path))}, []

    def _call(self, slot: Slot, work: MeasureWork | JudgeWork, batch: list[Any]) -> list[Any]:
        message = call_message(work, batch, send_audio=bool(self._cluster))
        # Any call may have to load the model.
        timeout = LOAD_SECONDS + self._settings.clip_timeout * len(batch)
        fields, blocks = slot.request(message, timeout)
        if not blocks:
            return [Failure("service", WORKER_DIED, error_in(fields))] * len(batch)
        if isinstance(results := pickle.loads(blocks[0]), StepevalError):
            raise _RefusedError(results)
        return list(results)
