"""One run's clips: recalled where they are stored, and otherwise made, an iteration at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, GenerateRequest, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.cache.clips import ClipIndex, clip_folder
from stepeval_ext.engine.cache.locks import file_lock
from stepeval_ext.engine.estimates import Unmade
from stepeval_ext.engine.generation.chains import Chain
from stepeval_ext.engine.generation.class_runner import ClassRunner
from stepeval_ext.engine.generation.cluster import Cluster
from stepeval_ext.engine.generation.delivery import Delivery
from stepeval_ext.engine.generation.fit import iterations_to_make, only_edits
from stepeval_ext.engine.generation.hosted_runner import HostedRunner
from stepeval_ext.engine.generation.orders import Order, Runner, clip_key
from stepeval_ext.engine.ledger import Ledger, Stop
from stepeval_ext.engine.samples import Sample
from stepeval_ext.io.console import notice, pluralize, progress
from stepeval_ext.systems.definition import GenerationSpec, HostedSystemSpec, LocalSystemSpec

Work = Sequence[tuple[Task, Sequence[Item]]]
_MANY_ROWS = 500


class Making:
    """Call `plan`, then `check` and `make` if anything is unmade, then `close`."""

    def __init__(self, makers: GenerationSpec, settings: Settings, ledger: Ledger) -> None:
        self.stop: Stop | None = None
        """Why some clips were left unmade, if they were."""
        self._makers, self._settings, self._ledger = makers, settings, ledger
        self._ours = [settings.cache_dir, *filter(None, [makers.export_dir])]
        self._cluster = Cluster(makers.ray) if makers.ray else None
        self._chains: list[Chain] = []
        self._indexes: dict[Runner, ClipIndex] = {}
        self._sha256_of_file = cache(_sha256_of_file)

    def close(self) -> None:
        for runner in self._indexes:
            runner.close()
        if self._cluster:
            self._cluster.close()

    def plan(self, work: Work) -> None:
        """Refuse what the system cannot do, and recall what it has done. Makes nothing."""
        self._generator = self._runner(self._makers.generator)
        editor = self._makers.editor
        self._editor = self._runner(editor) if editor else self._generator
        for task, items in work:
            wanted = iterations_to_make(task, self._generator, self._editor)
            self._chains += [Chain(task, item, wanted) for item in items]
        self._recall(self._chains)
        if failed := sum(
            isinstance(chain.made[-1], Failure) for chain in self._chains if chain.made
        ):
            notice(
                f"the system failed on {pluralize(failed, 'row')} in an earlier run, and that "
                "stands. To try those again, add --metadata retry_failed=true."
            )

    def unmade(self) -> Unmade:
        clips = sum(chain.left for chain in self._chains)
        return replace(self._generator.cost(self._first_orders()), clips=clips)

    def check(self) -> None:
        self._generator.check(self._first_orders())
        if self._editor is not self._generator:
            self._editor.check([])

    def make(self) -> None:
        iterations = range(max(max(chain.wanted) for chain in self._chains) + 1)
        if isinstance(self._generator, HostedRunner) and len(iterations) > 1:
            self._editor.open(self._unfinished)  # before the service is paid
        # One at a time, so that a generator and an editor need not fit on a GPU together.
        for runner in self._indexes:
            with closing(runner), self._alone_with(runner):
                stop = None
                for iteration in iterations:
                    stop = self._make_iteration(runner, iteration, stop)

    def takes(self) -> dict[str, list[Sample]]:
        takes: dict[str, list[Sample]] = {}
        for chain in self._chains:
            takes.setdefault(chain.task.name, []).extend(chain.takes())
        return takes

    def provenance(self, task: Task) -> Provenance:
        if only_edits(task):
            return Provenance(task.protocol, "unknown")
        given = any(item.voice_audio for item in task.item_set.items)
        voices = self._generator.abilities.voices if given else "preset"
        return Provenance(task.protocol, voices)

    def made_by(self, task: Task) -> str:
        """The same for as long as the task's clips would be."""
        makers = [self._generator.identity, self._editor.identity]
        return digest([*makers, task.protocol, task.item_set.content_digest])

    @property
    def _unfinished(self) -> int:
        return sum(bool(chain.left) for chain in self._chains)

    def _runner(self, maker: LocalSystemSpec | HostedSystemSpec) -> Runner:
        runner: Runner = (
            HostedRunner(maker, self._settings, self._ledger)
            if isinstance(maker, HostedSystemSpec)
            else ClassRunner(maker, self._settings, self._cluster, self._ours)
        )
        self._indexes[runner] = ClipIndex(self._settings.cache_dir, runner.identity)
        return runner

    def _next(self, chain: Chain) -> tuple[Runner, Order]:
        previous = chain.made[-1] if chain.made else None
        assert not isinstance(previous, Failure), "a failure ends its chain"
        request = chain.task.generation.request(chain.item, len(chain.made), previous)
        runner = self._generator if isinstance(request, GenerateRequest) else self._editor
        if previous is None:
            request = runner.adapt(chain.task, request)
        return runner, Order(clip_key(runner.identity, request, self._sha256_of), request)

    def _sha256_of(self, path: Path) -> str:
        stored = path.is_relative_to(clip_folder(self._settings.cache_dir))
        return path.stem if stored else self._sha256_of_file(path)

    def _recall(self, chains: Sequence[Chain]) -> None:
        for chain in _counted(chains):
            while chain.left:
                runner, order = self._next(chain)
                stored = self._indexes[runner].recall(order.key)
                if stored is None or (isinstance(stored, Failure) and self._settings.retry_failed):
                    break
                chain.add(stored)

    def _waiting(self, runner: Runner, iteration: int) -> list[tuple[Chain, Order]]:
        due = (chain for chain in self._chains if chain.left and len(chain.made) == iteration)
        steps = ((chain, *self._next(chain)) for chain in due)
        return [(chain, order) for chain, whose, order in steps if whose is runner]

    def _first_orders(self) -> list[Order]:
        return [*{order.key: order for _, order in self._waiting(self._generator, 0)}.values()]

    @contextmanager
    def _alone_with(self, runner: Runner) -> Iterator[None]:
        """Wait for any run that is making the same clips. Other shards make other clips."""
        with ExitStack() as locks:
            for task in sorted({chain.task.name for chain in self._chains if chain.left}):
                name = digest([runner.identity, task, str(self._makers.shard)])[:32]
                locks.enter_context(file_lock(self._settings.cache_dir, name, "run of this system"))
            yield

    def _make_iteration(self, runner: Runner, iteration: int, stop: Stop | None) -> Stop | None:
        """After a `stop`, what is not stored stays unmade."""
        index = self._indexes[runner]
        index.refresh()
        self._recall([chain for chain, _ in self._waiting(runner, iteration)])
        waiting = self._waiting(runner, iteration)
        orders = {order.key: order for _, order in waiting}
        of_its_kind = slice(1, None) if iteration else slice(1)
        tasks = {chain.task.name for chain, _ in waiting}
        alike = (chain for chain in self._chains if chain.task.name in tasks)
        proven = any(isinstance(made, Clip) for chain in alike for made in chain.made[of_its_kind])
        delivery = Delivery(runner.title, self._settings.cache_dir, index, self._ledger, proven)
        if orders and not stop:
            runner.open(self._unfinished)
            with progress(f"Making iteration {iteration}", len(orders)) as advance:
                stop = runner.run(delivery.batch([*orders.values()], advance))
            delivery.finish()
        for chain, order in waiting:
            chain.add(delivery.result(orders[order.key]))
        if stop and (stop.bad_input or stop.always_fails):
            error = InputError if stop.bad_input else IncompleteError
            raise error(f"The run stopped, {stop}. The clips so far are kept for the next run.")
        self.stop = self.stop or stop
        return stop


def _counted(chains: Sequence[Chain]) -> Iterator[Chain]:
    if len(chains) < _MANY_ROWS:
        yield from chains
        return
    with progress("Looking for stored clips", len(chains)) as advance:
        for chain in chains:
            yield chain
            advance("rows")


def _sha256_of_file(path: Path) -> str:
    try:
        return digest_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}, which the system is to be given: {error.strerror}. Check "
            "data_dir, or the paths in the task's rows."
        ) from error
