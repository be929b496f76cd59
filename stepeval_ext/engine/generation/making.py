"""Makes the clips that some rows lack, one iteration at a time, and stores each as it comes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.record import Spending
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.cache.locks import file_lock
from stepeval_ext.engine.generation.chains import EditChain
from stepeval_ext.engine.generation.hosted import HostedRunner
from stepeval_ext.engine.generation.jobs import GenerationJob, GenerationQueue
from stepeval_ext.engine.generation.runner import Runner
from stepeval_ext.engine.generation.system_parts import SystemParts
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import Advance, pluralize, progress, warn

_NOT_MADE = Failure("service", "not made before the run stopped")
OnChains = Callable[[Sequence[EditChain]], None]


@dataclass(frozen=True)
class _Making:
    system: SystemParts
    chains: Sequence[EditChain]
    on_ready: OnChains
    advance: Advance


def make_clips(
    system: SystemParts, chains: Sequence[EditChain], on_ready: OnChains, keep_loaded: bool
) -> StopReason | None:
    """Complete the chains, and return why some clips were not made, if so.

    Args:
        system: What makes the clips.
        chains: Some or all of its rows.
        on_ready: Gets all the rows at first, and then a row whenever it has a new clip.
        keep_loaded: Whether a model may stay on its GPU afterwards.
    """
    if not (missing := sum(chain.remaining for chain in chains)):
        return None
    iterations = range(max(max(chain.scored) for chain in chains) + 1)
    if isinstance(system.generator, HostedRunner) and len(iterations) > 1:
        system.editor.open(system.unfinished_rows())  # if that fails, the service is not paid
    first_jobs = system.first_jobs(chains)
    system.generator.check_controls(first_jobs)
    on_ready(chains)
    first_stop = None
    # One runner at a time, so that a generator and an editor need not fit on a GPU together.
    with progress("Making clips", missing) as advance:
        making = _Making(system, chains, on_ready, advance)
        for runner, stored in system.stored.items():
            with _system_lock(making, runner):
                stop = None
                for iteration in iterations:
                    stop = _make_iteration(making, runner, iteration, stop)
                if runner is system.generator and not stop:
                    # Again, in case it was busy before, or refused that text.
                    made = stored.index.used
                    runner.check_controls([job for job in first_jobs if made.get(job.key)])
            first_stop = first_stop or stop
            if system.shares_gpu or not keep_loaded:
                runner.close()
    # The rows that are left out may be the hard ones, so the run fails at any coverage.
    return first_stop and replace(first_stop, always_fails=True)


def _make_iteration(
    making: _Making, runner: Runner, iteration: int, stop: StopReason | None
) -> StopReason | None:
    """Make the runner's clips of one iteration. After a `stop`, only look for stored ones."""
    system, stored = making.system, making.system.stored[runner]
    stored.load([chain for chain in making.chains if len(chain.clips) == iteration])
    jobs: dict[str, GenerationJob] = {}
    waiting: defaultdict[str, list[EditChain]] = defaultdict(list)
    retried: list[GenerationJob] = []
    for chain, job in system.next_jobs(runner, making.chains, iteration):
        jobs[job.key] = job
        waiting[job.key].append(chain)

    def finish(job: GenerationJob, result: Clip | Failure) -> None:
        for chain in waiting[job.key]:
            chain.add(result, job.timing)
        making.on_ready(waiting.pop(job.key))

    def deliver(job: GenerationJob, wav: bytes | Failure) -> None:
        result = wav if isinstance(wav, Failure) else inspect_clip(add_clip(system.cache_dir, wav))
        if isinstance(result, Clip) or result.fault == "system":
            stored.add(job, result)
        if isinstance(result, Clip) and job.failed_attempts:
            retried.append(job)
        system.costs.add(Spending(clips_made=int(isinstance(result, Clip))))
        for chain in waiting[job.key]:
            for _ in range(chain.remaining if isinstance(result, Failure) else 1):
                making.advance(system.costs.summary())
        finish(job, result)

    if jobs and not stop:
        runner.open(system.unfinished_rows())
        stop = runner.run(GenerationQueue(jobs.values()), deliver)
    if retried:
        warn(
            f"{runner.title} made {pluralize(len(retried), 'clip')} only on a later attempt, "
            f"so no failure is counted for them. The first was: {retried[0].failure}"
        )
    if stop and (stop.bad_input or stop.always_fails or not runner.history.has_worked):
        error = InputError if stop.bad_input else IncompleteError
        raise error(f"The run stopped, {stop}. The clips so far are kept for the next run.")
    for key in list(waiting):
        finish(jobs[key], jobs[key].failure or _NOT_MADE)
    return stop


@contextmanager
def _system_lock(making: _Making, runner: Runner) -> Iterator[None]:
    """Wait for any run that is making the same clips. Other shards make other clips."""
    system = making.system
    with ExitStack() as locks:
        for task in sorted({chain.task.name for chain in making.chains if chain.remaining}):
            name = digest([runner.identity, task, str(system.spec.shard)])[:32]
            locks.enter_context(file_lock(system.cache_dir, name, "run of this system"))
        yield
