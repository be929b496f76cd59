"""Makes clips with a Python class: in this process, in worker processes, or on Ray."""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import which
from typing import Any

import psutil
from pydantic import TypeAdapter, ValidationError

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, EditRequest, Request
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.cache.clips import system_folder
from stepeval_ext.engine.cost import GenerationEstimate
from stepeval_ext.engine.generation.calls import WorkerCalls
from stepeval_ext.engine.generation.fingerprint import Fingerprint
from stepeval_ext.engine.generation.in_process import InProcessWorker
from stepeval_ext.engine.generation.jobs import (
    AnyRequest,
    GenerationJob,
    GenerationQueue,
    OnResult,
    SystemHistory,
)
from stepeval_ext.engine.generation.runner import Capabilities
from stepeval_ext.engine.generation.supervisor import Supervisor
from stepeval_ext.engine.generation.weights import WeightsPin
from stepeval_ext.engine.models.loaded import free_gpu_memory
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.engine.workers.devices import start_process, worker_factories
from stepeval_ext.engine.workers.pool import Slot, WorkerPool
from stepeval_ext.engine.workers.ray import RayCluster
from stepeval_ext.engine.workers.worker import LOAD_SECONDS, DownError, Worker, error_in
from stepeval_ext.io.console import format_list, notice, warn
from stepeval_ext.io.files import write_atomically
from stepeval_ext.systems.arguments import TypedNumber, unknown_argument
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.object_state import weights_digest
from stepeval_ext.systems.profiles import find_profile
from stepeval_ext.systems.profiles.profile import Profile
from stepeval_ext.systems.worker.loading import outdated_modules
from stepeval_ext.systems.worker.sources import is_file_target
from stepeval_ext.systems.worker.wire import Message

_CAPABILITIES = TypeAdapter(Capabilities)


class LocalRunner:
    """The `Runner` of a class. `own_folders` are those that the run itself writes in."""

    def __init__(
        self,
        spec: LocalSystemSpec,
        settings: Settings,
        cluster: RayCluster | None,
        own_folders: Collection[Path],
    ) -> None:
        self.title = spec.title
        self._spec, self._settings, self._cluster = spec, settings, cluster
        self.may_change, self.has_revision = not spec.shipped, bool(spec.revision)
        self.state = weights_digest(spec.live)
        self._in_process = not (cluster or spec.python or spec.devices or spec.isolated)
        self._arguments = dict(spec.arguments)
        self._root = Path(spec.module).parent if is_file_target(spec.module) else Path.cwd()
        self._added_path: list[str] = []
        self.history = SystemHistory()
        self.identity = ""  # not known yet when the source is located
        self._source_hashes, self._source_files, sys_path = self._locate_source()
        if self._in_process and not spec.shipped and spec.live is None:
            self._avoid_outdated_modules()
        if any(isinstance(value, TypedNumber) for value in spec.arguments.values()):
            spec = self._spec = replace(spec, arguments=self._arguments_as_expected())
            self._arguments = dict(spec.arguments)
        paths = () if spec.shipped else self._source_files.values()
        home = next((str(path.resolve()) for path in paths), "")
        self._fingerprint = Fingerprint(
            spec, self._source_hashes, home, sys_path, settings, own_folders
        )
        self.identity = self._fingerprint.identity
        self.earlier_identities: Sequence[str] = self._fingerprint.earlier
        self._started = 0.0
        self._home = Path(home).parent if home else Path.cwd()
        self.capabilities = self._find_capabilities()
        name = self.capabilities.profile
        self.profile = find_profile(name, self._home) if name else None
        if self.profile and not self.profile.clones:
            self.capabilities = replace(self.capabilities, voices="preset")
        self._pin = WeightsPin(
            system_folder(settings.cache_dir, self.identity),
            self._arguments,
            spec.revision_argument,
        )
        self._loaded: WorkerPool | Worker | None = None
        self._max_workers, self._workers_left_out = 0, False
        self._events: deque[tuple[list[Sequence[str]], set[str]]] = deque()
        """What the workers have used, with the files of the request, until a result is stored."""
        self._calls = WorkerCalls(spec, settings, self.history, bool(cluster), self._on_reply)

    @property
    def weights(self) -> str:
        return self._pin.commit

    def adapt(self, task: Task, request: AnyRequest, profile: Profile | None) -> AnyRequest:
        reason = None
        if isinstance(request, EditRequest):
            if not task.numbered and request.kind not in self._spec.edit_kinds:
                reason = f"it changes only the {', '.join(self._spec.edit_kinds)} of speech"
        elif request.question_audio:
            reason = "it reads text aloud, and cannot answer a question"
        if reason and self._spec.shipped:
            raise InputError(f"{self.title} cannot do {task.name}: {reason}. Use a class.")
        return profile.for_class(request) if profile else request

    def estimate(self, jobs: Sequence[GenerationJob]) -> GenerationEstimate:
        return GenerationEstimate()

    def check(self, jobs: Sequence[GenerationJob]) -> None:
        self._worker_factories()

    def open(self, max_workers: int) -> None:
        if self._loaded and not (self._workers_left_out and max_workers > self._max_workers):
            return
        self.close()
        self._events.clear()
        self._started, self._max_workers = _file_time(), max_workers
        load = self._class_message("load", sha256=self._source_hashes)
        if self._in_process:
            self._loaded = self._start(partial(InProcessWorker, self._spec.live))
            fields, _ = self._loaded.request(load, LOAD_SECONDS)
            if error := error_in(fields):
                raise InputError(f"{self.title} could not be loaded: {error}")
        else:
            factories = [partial(self._start, each) for each in self._worker_factories()]
            self._workers_left_out = len(factories) > max_workers
            self._loaded = WorkerPool(self.title, factories[:max_workers], load)
            fields = self._loaded.wait_for_one()
        self._calls.batch_sizes = fields["batch_sizes"] | self._calls.batch_sizes

    def works_in_batches(self, method: str) -> bool:
        return method in self._calls.batch_sizes

    def forget(self) -> None:
        self.history.clear()

    def note_inputs(self) -> None:
        while self._events:
            events, given = self._events.popleft()
            self._fingerprint.inputs.record(self.identity, events, self._started, given)

    def check_stored(self, stored: Sequence[tuple[GenerationJob, Clip]]) -> None:
        """Do nothing: a class declares what it can do."""

    def check_controls(self, jobs: Sequence[GenerationJob]) -> None:
        """Do nothing: a class declares what it can do."""

    def run(self, jobs: GenerationQueue, deliver: OnResult) -> StopReason | None:
        at_once = max(self._calls.batch_sizes.values(), default=1)
        supervisors: dict[Worker, Supervisor] = {}

        def work(worker: Worker, deliver: OnResult, leaving: int | None = None) -> None:
            restart = worker.restart if isinstance(worker, Slot) else lambda: None
            new = Supervisor(self.title, self.history, partial(self._calls.call, worker), restart)
            supervisors.setdefault(worker, new).run(jobs, at_once, deliver, leaving)

        assert self._loaded, "it has been opened"
        try:
            if not isinstance(self._loaded, WorkerPool):
                work(self._loaded, deliver)
            elif self._cluster:
                # The next call travels while one runs, or a node would wait for both transfers.
                ahead = partial(work, leaving=len(self._loaded) * at_once)
                self._loaded.run(jobs, deliver, work, ahead)
            else:
                self._loaded.run(jobs, deliver, work)
        except DownError as error:
            detail = f"{str(error).rstrip('.')}. Check its code, disk, GPU and server"
            if self._in_process and self._spec.live is None:
                detail += ". With devices=0 it runs in a worker, which is restarted when it is down"
            return StopReason(f"{self.title} fails whatever the row", detail)
        return None

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded is None:
            return
        loaded.stop()
        free_gpu_memory()
        self._fingerprint.inputs.note_variables_set()
        if changed := self._fingerprint.changed_during_run():
            warn(
                f"{format_list(changed)} changed during the run, so the next run will make every "
                f"clip again. If {self.title} writes there itself, give it that path through the "
                "environment and not as an argument."
            )

    def _start(self, factory: Callable[[], Worker]) -> Worker:
        """Start a worker, unless it would load other weights than those that name the clips."""
        if changed := self._fingerprint.changed_during_run():
            raise IncompleteError(
                f"{format_list(changed)} changed during the run, so {self.title} is no longer the "
                "system that it began with. Run the command again. If the system writes there "
                "itself, give it that path through the environment and not as an argument."
            )
        return factory()

    def _worker_factories(self) -> Sequence[Callable[[], Worker]]:
        if self._in_process:
            return [partial(InProcessWorker, self._spec.live)]
        spec = self._spec
        return worker_factories(spec.devices, self._cluster, spec.python, self._source_files)

    def _locate_source(self) -> tuple[dict[str, str], dict[str, Path], list[str]]:
        """Return the source's hashes, its files unless they are installed, and its `sys.path`."""
        spec = self._spec
        if spec.live is not None:
            return {}, {}, sys.path
        # Under Ray, python= may exist on the nodes alone.
        python = spec.python and which(spec.python)
        if spec.shipped and not python:
            found: dict[str, Any] = {"sys_path": sys.path}
        else:
            found = self._inspect("locate", start_process(python) if python else InProcessWorker())
        if spec.shipped:
            file = Path(spec.module)
            return {}, {file.name: file} if is_file_target(spec.module) else {}, found["sys_path"]
        files = {} if found["installed"] else found["files"]
        return found["sha256"], {n: Path(file) for n, file in files.items()}, found["sys_path"]

    def _avoid_outdated_modules(self) -> None:
        """Use a worker if this process may hold older code than the source that names the clips."""
        started = psutil.Process().create_time()
        if names := outdated_modules(self._source_files, self._root, started):
            notice(
                f"this program imported {format_list(names)}, which may have changed since, so "
                f"{self.title} runs in a new process."
            )
            self._in_process, self._added_path = False, list(sys.path)

    def _arguments_as_expected(self) -> dict[str, Any]:
        kinds = self._describe().get("kinds", {})
        return {
            name: value.as_kind(kinds.get(name)) if isinstance(value, TypedNumber) else value
            for name, value in self._arguments.items()
        }

    def _describe(self) -> dict[str, Any]:
        worker = InProcessWorker() if self._spec.shipped else self._worker_factories()[0]()
        return self._inspect("describe", worker)

    def _find_capabilities(self) -> Capabilities:
        spec = self._spec
        # Stored, so that a run that has all its clips need not import the class.
        stored = system_folder(self._settings.cache_dir, self.identity) / "abilities.json"
        keep = not spec.shipped and spec.live is None
        if keep:
            with suppress(OSError, ValidationError):
                return _CAPABILITIES.validate_json(stored.read_bytes())
        found = self._describe()
        if "argument_error" in found:
            prefix = "editor_" if spec.title.startswith("editor") else ""
            for name in spec.arguments.keys() - found["parameters"] if found["closed"] else ():
                raise unknown_argument(spec.title, name, [*found["parameters"], "revision"], prefix)
            raise InputError(
                f"{spec.title} cannot be constructed: {found['argument_error']}. Its arguments "
                f"go in --model_args, as {prefix}NAME=VALUE."
            )
        for name in ("generate_protocols", "edit_protocols"):
            if isinstance(found.get(name), str):
                found[name] = [found[name]]
        found["voices"] = "preset" if found.get("voices") == "preset" else "cloned"
        profile = found.get("profile")
        # Relative to the class, so that it is still found after the project has moved.
        inside = f"{self._home}{os.sep}"
        found["profile"] = profile.removeprefix(inside) if isinstance(profile, str) else None
        capabilities = _CAPABILITIES.validate_python(found)
        if keep:
            write_atomically(stored, _CAPABILITIES.dump_json(capabilities))
        return capabilities

    def _inspect(self, action: str, worker: Worker) -> dict[str, Any]:
        """Ask a worker about the class, without constructing it, and stop the worker."""
        try:
            fields, _ = worker.request(self._class_message(action), LOAD_SECONDS)
        finally:
            worker.stop()
        if error := error_in(fields):
            where = " there" if self._spec.python else ", or give python= that has it"
            remedy = f" Install it{where}." if "ModuleNotFoundError" in error else ""
            raise InputError(f"{self.title} could not be imported: {error.rstrip('.')}.{remedy}")
        return fields

    def _class_message(self, action: str, sha256: dict[str, str] | None = None) -> Message:
        spec = self._spec
        return {
            "do": action,
            "module": spec.module,
            "name": spec.class_name,
            # Our own folder has files named like the libraries that they import.
            "roots": [] if spec.shipped else [str(self._root)],
            "sys_path": self._added_path,
            "arguments": self._arguments,
            "sha256": sha256,
            "identity": self.identity,
        }, []

    def _on_reply(self, jobs: Sequence[GenerationJob], fields: Mapping[str, Any]) -> None:
        # Our own signal processing has a version, which stands for all that it uses.
        if (events := fields.get("events")) and not self._spec.module.startswith("stepeval_ext."):
            given = {getattr(j.request, n, None) or "" for j in jobs for n in Request.AUDIO_FIELDS}
            self._events.append((events, given))
        self._pin.record(fields.get("loaded_revision"))


def _file_time() -> float:
    """Return the time that a file would get now. It lags a little behind the clock."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_mtime
