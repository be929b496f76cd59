"""Making clips with a class: in this process, in worker processes, or on Ray."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import EditRequest, Request
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.cache.clips import clip_folder, system_folder
from stepeval_ext.engine.estimates import Unmade
from stepeval_ext.engine.generation import inspection, replies
from stepeval_ext.engine.generation.cluster import Cluster
from stepeval_ext.engine.generation.identity import identify, note_imports
from stepeval_ext.engine.generation.orders import AnyRequest, Batch, Order
from stepeval_ext.engine.generation.pool import Pool
from stepeval_ext.engine.generation.stamps import changed_files, file_stamps
from stepeval_ext.engine.generation.workers import InProcess, Worker, start_process, visible_as
from stepeval_ext.engine.ledger import Stop
from stepeval_ext.engine.measuring import free_memory
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.systems.definition import LocalSystemSpec
from stepeval_ext.systems.worker.wire import Message


class ClassRunner:
    def __init__(
        self,
        maker: LocalSystemSpec,
        settings: Settings,
        cluster: Cluster | None,
        ours: Collection[Path],
    ) -> None:
        self.title = maker.title
        self._maker, self._settings, self._cluster = maker, settings, cluster
        self._stamp = partial(file_stamps, maker.arguments, ours)
        self._source, self._stamps = inspection.locate(maker), self._stamp()
        files = {**self._source.sha256, **self._stamps}
        self.identity = identify(maker, self._source.home, files, settings.cache_dir)
        self._in_process = not (cluster or maker.python or maker.devices or maker.isolated)
        self.abilities = inspection.describe(
            maker, lambda: self._starters()[0](), system_folder(settings.cache_dir, self.identity)
        )
        self._loaded: Pool | Worker | None = None
        self._raised_at: set[str | None] = set()

    def adapt(self, task: Task, request: AnyRequest) -> AnyRequest:
        reason = None
        if isinstance(request, EditRequest):
            reason = "it edits speech, not general audio"
        elif request.question_audio:
            reason = "it reads text aloud, and cannot answer a question"
        if reason and self._maker.shipped:
            raise InputError(f"{self.title} cannot do {task.name}: {reason}. Use a class.")
        return request

    def cost(self, orders: Sequence[Order]) -> Unmade:
        return Unmade()

    def check(self, orders: Sequence[Order]) -> None:
        self._starters()
        paths = (v for v in self._maker.arguments.values() if str(v).startswith(("/", "./")))
        if self._cluster and (unseen := [path for path in paths if not Path(path).exists()]):
            warn(
                f"{format_list(unseen)} is not on this machine, so a change to it will go unnoticed. "
                "Give a new revision= whenever it changes."
            )

    def open(self, most_at_once: int) -> None:
        if self._loaded:
            return
        load = inspection.about(self._maker, "load", self._source.sha256)
        timeout = self._settings.clip_timeout
        starters = self._starters()[:most_at_once]
        if self._in_process:
            self._loaded = starters[0]()
            if trouble := replies.trouble_in(self._loaded.ask(load, timeout)[0]):
                raise InputError(f"{self.title} could not be loaded: {trouble}")
        else:
            self._loaded = Pool(self.title, starters, load, self._call_for, timeout)
            self._loaded.wait_for_one()

    def run(self, batch: Batch) -> Stop | None:
        assert self._loaded, "it has been opened"
        take = partial(self._take, batch)
        if isinstance(self._loaded, Pool):
            return self._loaded.run(batch.orders, take)
        for order in batch.orders:
            reply = self._loaded.ask(self._call_for(order), self._settings.clip_timeout)
            if death := replies.death_in(reply):
                remedy = "With devices=0 it runs in a worker, which is restarted after such a fault"
                return Stop(f"{self.title} {death.detail.rstrip('.')}", remedy)
            take(order, reply)
        return None

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded is None:
            return
        if isinstance(loaded, Pool):
            loaded.close()
        else:
            loaded.stop()
            free_memory()
        if changed := changed_files(self._stamps, self._stamp()):
            warn(
                f"{format_list(changed)} changed during the run, so the next run will make every clip "
                f"anew. If {self.title} writes there itself, give it that path through the "
                "environment and not as an argument."
            )

    def _starters(self) -> Sequence[Callable[[], Worker]]:
        maker = self._maker
        if self._in_process:
            return [InProcess]
        if self._cluster:
            return self._cluster.starters(maker, self._source.to_send)
        devices: list[str | None] = [visible_as(device) for device in maker.devices]
        return [partial(start_process, maker.python, device) for device in devices or [None]]

    def _call_for(self, order: Order) -> Message:
        request = asdict(order.request)
        fields_of: dict[Path, list[str]] = {}
        for name in Request.AUDIO_FIELDS:
            if request.get(name):
                fields_of.setdefault(Path(request[name]), []).append(name)
        # A stored clip goes as a copy, since a system may write over its input.
        stored = clip_folder(self._settings.cache_dir)
        copied = [path for path in fields_of if self._cluster or path.is_relative_to(stored)]
        try:
            blocks = [path.read_bytes() for path in copied]
        except OSError as error:
            raise IncompleteError(
                f"Cannot read {error.filename}: {error.strerror}. Run the same command again."
            ) from error
        return {
            "do": "call",
            "method": _method(order),
            "request": request,
            # A system may cache on the path, so each file has a folder of its own.
            "copies": [(f"{digest(str(p))[:12]}/{p.name}", fields_of[p]) for p in copied],
        }, blocks

    def _take(self, batch: Batch, order: Order, reply: Message | Failure) -> None:
        fields = {} if isinstance(reply, Failure) else reply[0]
        if fields.get("imported") and not self._maker.shipped:
            note_imports(self._settings.cache_dir, self.identity, fields["imported"])
        # At once, and not hours later with the scores, so that a bug can be mended early.
        if "raised" in fields and fields.get("where") not in self._raised_at:
            self._raised_at.add(fields.get("where"))
            warn(f"{self.title} raised on {order.request.id}: {replies.trouble_in(fields)}")
        made = reply if isinstance(reply, Failure) else replies.audio_in(reply)
        if isinstance(made, Failure) and made.cause == replies.WRONG_RETURN:
            said = f"{_method(order)} returned {made.detail}. {replies.RIGHT_RETURNS}"
            if not batch.proven():
                raise InputError(f"{self.title}: {said}.")
            made = Failure("system", made.cause, said)
        batch.deliver(order, made)


def _method(order: Order) -> str:
    return "edit" if isinstance(order.request, EditRequest) else "generate"
