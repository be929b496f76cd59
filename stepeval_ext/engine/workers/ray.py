"""Workers on a Ray cluster. Their code and audio travel with the calls, so no disk is shared."""

import os
import re
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.engine.workers.worker import WORKER_FOLDER, Worker
from stepeval_ext.services.extras import require_extra
from stepeval_ext.systems.worker import node, process, wire
from stepeval_ext.systems.worker.wire import Message

_NODE_WAIT_SECONDS = 600
_GRACE_SECONDS = 60  # if a node is this late after its own time-out, it counts as lost
_CONNECT_SECONDS = 20
_CALLS_AT_ONCE = 3  # one that runs, one that waits behind it, and `stop`
_SOURCE = "source"


class RayCluster:
    """Connects when it is first asked for a worker."""

    def __init__(self, address: str) -> None:
        require_extra("ray", "ray=", "ray")
        self._address = address
        self._connected_here = False

    def worker_factories(
        self, devices: Sequence[str], python: str | None, source: Mapping[str, Path]
    ) -> list[Callable[[], Worker]]:
        """Return one for each entry of `devices`, or else for each GPU, or else for each CPU."""
        resources = self._ray.cluster_resources()
        gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        if devices:
            needs = [{"num_cpus": 0, "num_gpus": int(name != "cpu")} for name in devices]
        else:
            needs = [{"num_cpus": 0, "num_gpus": 1}] * gpus or [{"num_cpus": 1}] * max(cpus, 1)
        files = {f"worker/{file.name}": file.read_bytes() for file in WORKER_FOLDER.glob("*.py")}
        files |= {f"{_SOURCE}/{name}": file.read_bytes() for name, file in source.items()}
        originals = {f"{_SOURCE}/{name}": str(file) for name, file in source.items()}
        actor = self._ray.remote(max_concurrency=_CALLS_AT_ONCE)(node.Node)
        return [
            partial(
                _RayWorker,
                self._ray,
                actor.options(scheduling_strategy="SPREAD", **need),
                python,
                files,
                originals,
            )
            for need in needs
        ]

    def versions(self, package: str, devices: Sequence[str]) -> dict[str, str | None]:
        """Return the package's version on each node that may get a worker, by its address."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        on_gpus = set(devices) != {"cpu"} and self._ray.cluster_resources().get("GPU")
        ask, versions = self._ray.remote(num_cpus=0)(node.version_of), {}
        pending = {
            ask.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(each["NodeID"], soft=False)
            ).remote(package): each["NodeManagerAddress"]
            for each in self._ray.nodes()
            if each["Alive"] and each["Resources"].get("GPU" if on_gpus else "CPU")
        }
        for reply, address in pending.items():
            with suppress(self._ray.exceptions.RayError):  # a lost node gets no worker
                versions[address] = self._ray.get(reply, timeout=_GRACE_SECONDS)
        return versions

    def close(self) -> None:
        if self._connected_here:
            self._connected_here = False
            vars(self).pop("_ray").shutdown()

    @cached_property
    def _ray(self) -> Any:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        for module in (node, process, wire):
            ray.cloudpickle.register_pickle_by_value(module)
        if not ray.is_initialized():
            try:
                # Ray would keep trying a wrong address for many minutes.
                if host_port := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d+)", self._address):
                    socket.create_connection(
                        (host_port[1], int(host_port[2])), _CONNECT_SECONDS
                    ).close()
                ray.init(address=self._address, logging_level="ERROR")
            except ValueError as error:
                raise InputError(
                    f"ray={self._address}: {error}. Give HOST:PORT, ray://HOST:PORT or auto."
                ) from error
            except (OSError, RuntimeError) as error:
                raise IncompleteError(
                    f"Cannot reach Ray at {self._address}: {error}. Check the address with "
                    "`ray status`, then run the same command again."
                ) from error
            self._connected_here = True
        return ray


class _RayWorker:
    def __init__(
        self,
        ray: Any,
        actor: Any,
        python: str | None,
        files: dict[str, bytes],
        originals: dict[str, str],
    ) -> None:
        self._ray, self._python = ray, python
        self.waits_for_node = True
        self._copy: str | None = None
        self._actor = actor.remote()
        self._unpacked = self._actor.unpack.remote(files, originals, str(Path.cwd()))

    def request(self, message: Message, timeout: float) -> Message:
        fields, blocks = message
        try:
            if self.waits_for_node:
                self._copy = self._ray.get(self._unpacked, timeout=_NODE_WAIT_SECONDS)
                self.waits_for_node = False
            if "module" in fields and self._copy:
                root, module = f"{self._copy}/{_SOURCE}", fields["module"]
                module = f"{root}/{Path(module).name}" if module.endswith(".py") else module
                fields = {**fields, "module": module, "roots": [root]}
            pending = self._actor.request.remote(self._python, (fields, blocks), timeout)
            reply: Message = self._ray.get(pending, timeout=2 * timeout + _GRACE_SECONDS)
        except self._ray.exceptions.GetTimeoutError:
            return {"died": "got no answer from a free Ray node in time"}, []
        except self._ray.exceptions.RayError as error:
            return {"died": f"was lost with its Ray node ({type(error).__name__})"}, []
        return reply

    def stop(self) -> None:
        with suppress(self._ray.exceptions.RayError):
            self._ray.get(self._actor.stop.remote(), timeout=5)
        self._ray.kill(self._actor)
