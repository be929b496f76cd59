"""The plan for a system's clips: which are stored, which are left, and what those will cost."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.cache.in_use import using_clips
from stepeval_ext.engine.clip_state import RowClips, Rows
from stepeval_ext.engine.cost import GenerationEstimate
from stepeval_ext.engine.generation.chains import EditChain, row_clips_by_task
from stepeval_ext.engine.generation.export import Export, prepare_exports
from stepeval_ext.engine.generation.making import make_clips
from stepeval_ext.engine.generation.reuse import StoredClips
from stepeval_ext.engine.generation.system_parts import SystemParts
from stepeval_ext.engine.plans import OnReady, Wave, row_ids
from stepeval_ext.io.console import notice, pluralize


@dataclass(frozen=True)
class GenerationPlan:
    """The `ClipPlan` of a system that makes its clips."""

    row_clips: RowClips
    estimate: GenerationEstimate
    system: SystemParts
    exports: Sequence[Export]

    @property
    def stored(self) -> list[StoredClips]:
        return list(self.system.stored.values())

    @property
    def needs_devices(self) -> bool:
        return self.system.needs_devices

    def provenance(self, task: Task) -> Provenance:
        return self.system.provenance(task)

    def run(self, rows: Rows, on_ready: OnReady | None, keep_loaded: bool) -> Wave:
        def report(ready: Sequence[EditChain]) -> None:
            if on_ready:
                on_ready(row_clips_by_task(ready, placeholders=False))

        chosen = row_ids(rows)
        chains = [each for each in self.system.chains if (each.task.name, each.item.id) in chosen]
        stop = make_clips(self.system, chains, report, keep_loaded)
        if not keep_loaded:
            self.close()
        row_clips = row_clips_by_task(chains, placeholders=True)
        for export in self.exports:
            export.write(row_clips)
        return Wave(row_clips, stop)

    def close(self) -> None:
        self.system.close()


def plan_generation(system: SystemParts, held: ExitStack, trial: bool) -> GenerationPlan:
    """Find and check the stored clips, and raise now if the others could not be made.

    Args:
        system: It is closed with the plan, or now if there is an error.
        held: Until this closes, no clip of the system is pruned.
        trial: Whether the system is stepeval's own, whose stored clips need no mention.
    """
    try:
        for runner in system.stored:
            held.enter_context(using_clips(system.cache_dir, runner.identity))
        exports = prepare_exports(system)
        row_clips, estimate = _find_stored(system, check=True)
        for stored in () if trial else system.stored.values():
            stored.report()
        notice(str(estimate))
        if estimate.clips:
            system.generator.check(system.first_jobs(system.chains))
            if system.editor is not system.generator:
                system.editor.check([])
    except BaseException:
        system.close()
        raise
    return GenerationPlan(row_clips, estimate, system, exports)


def estimate_generation(system: SystemParts) -> tuple[RowClips, GenerationEstimate]:
    """Return a plan's clips and estimate if the stored clips pass the check. Loads no model."""
    with closing(system):
        return _find_stored(system, check=False)


def _find_stored(system: SystemParts, check: bool) -> tuple[RowClips, GenerationEstimate]:
    """Give the rows their stored clips. With `check`, only after the system has passed it."""
    chains = system.chains
    for runner, stored in system.stored.items():
        stored.load(chains, check)
        if system.shares_gpu or not system.unfinished_rows():
            runner.close()
    if failed := sum(isinstance(chain.clips[-1], Failure) for chain in chains if chain.clips):
        notice(
            f"the system failed on {pluralize(failed, 'row')} in an earlier run, and those "
            "failures are cached. To try them again, add --metadata retry_failed=true."
        )
    estimate = system.generator.estimate(system.first_jobs(chains))
    missing = sum(chain.remaining for chain in chains)
    return row_clips_by_task(chains, placeholders=True), replace(estimate, clips=missing)
