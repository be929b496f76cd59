"""One run of some tasks on one system, from the checks to the record."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.record import RunRecord
from stepeval_ext.core.tasks import ClipFinder, Provenance, Task
from stepeval_ext.engine.cache.store import Store, require_cache_dir
from stepeval_ext.engine.cards import card_in_use, require_extras, require_known_skips
from stepeval_ext.engine.estimates import Estimate, Unmade
from stepeval_ext.engine.examining import Examining
from stepeval_ext.engine.generation.chains import Chain
from stepeval_ext.engine.generation.export import Export
from stepeval_ext.engine.generation.fit import iterations_asked
from stepeval_ext.engine.generation.making import Making, Work
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.engine.ledger import Ledger, Stop
from stepeval_ext.engine.records import task_record
from stepeval_ext.engine.samples import Sample, found_takes, refuse_shared_files
from stepeval_ext.io.console import floor_percent, notice, pluralize
from stepeval_ext.io.files import require_writable
from stepeval_ext.io.records import write_record
from stepeval_ext.judges import make_judge
from stepeval_ext.systems.definition import GenerationSpec, System

Chosen = Mapping[str, Sequence[Item]]
"""The rows of each task that this run takes."""
_FOR_THE_WHOLE_RUN = (
    "cache_dir budget_usd prices tier num_workers clip_timeout retry_failed".split()
)


class Evaluation:
    """Call `make_clips`, then `judge`, then `close`."""

    def __init__(
        self, system: System, tasks: Sequence[Task], output: Path | None, predict_only: bool
    ) -> None:
        for name in _FOR_THE_WHOLE_RUN:
            if len({getattr(task.settings, name) for task in tasks}) > 1:
                raise InputError(
                    f"The tasks of this run disagree on {name}, which is one for the whole run. "
                    f"Give it once, as --metadata {name}=VALUE."
                )
        require_known_skips(tasks)
        self._system = system
        self._tasks = {task.name: task for task in tasks}
        self.shard = system.source.shard if isinstance(system.source, GenerationSpec) else None
        self._judges = {task.name: make_judge(task.settings) for task in tasks}
        self._cards = {task.name: replace(task.scorecard, criteria=()) for task in tasks}
        self._only_clips = predict_only or bool(self.shard)
        self._settings = tasks[0].settings
        self._takes: Mapping[str, Sequence[Sample]] = {}
        self._made: dict[str, Provenance] = {}
        self._ledger = Ledger(self._settings.budget_usd)
        self._making_stop: Stop | None = None
        self._checked = False
        self._opened = ExitStack()
        require_cache_dir(self._settings.cache_dir)
        self._output = output or self._settings.cache_dir / "records"
        require_writable(self._output, "Choose another --output_path.")

    def close(self) -> None:
        self._opened.close()

    def make_clips(self, chosen: Chosen) -> Mapping[str, Sequence[Sample]]:
        """Every task, key and budget is checked before the first clip is read or made."""
        source, work = self._system.source, self._begin(chosen)
        if isinstance(source, GenerationSpec):
            self._make(source, work)
        else:
            self._find(source, work)
        # Where measuring comes first or questions come in rounds, judging would check too late.
        if not self._checked and any(card.measures for card in self._cards.values()):
            self._check_ahead()
        return self._takes

    def estimate(self, chosen: Chosen) -> tuple[Estimate, Unmade]:
        """Makes no clip and no call. With no system, it is of every clip that the tasks ask for."""
        source, work, unmade = self._system.source, self._begin(chosen), Unmade()
        if not isinstance(source, GenerationSpec):
            self._find(source, work)
        elif self._system.trial:
            self._takes = {
                task.name: [
                    t for i in items for t in Chain(task, i, iterations_asked(task)).takes()
                ]
                for task, items in work
            }
            unmade = Unmade(clips=sum(map(len, self._takes.values())))
        else:
            with closing(Making(source, self._settings, self._ledger)) as making:
                making.plan(work)
                self._takes, unmade = making.takes(), making.unmade()
        return self._examining.estimate(_flat(self._hearings())), unmade

    def judge(self) -> tuple[RunRecord, Path]:
        """Judge all tasks through one queue, and write the record, however that went."""
        hearings = self._hearings()
        if self._scores_anything:
            self._examining.examine(_flat(hearings))
        record = RunRecord(
            created=datetime.now(timezone.utc),
            system=self._system.name,
            system_arguments=self._system.arguments,
            trial=self._system.trial,
            stopped=str(self.stop) if self.stop else None,
            spending=self._ledger.spending,
            tasks=tuple(
                task_record(
                    self._tasks[name],
                    hearings.get(name, []),
                    self._cards[name],
                    self._judges[name],
                    made,
                    self._system.trial,
                )
                for name, made in self._made.items()
            ),
        )
        return record, write_record(record, self._output)

    @property
    def stop(self) -> Stop | None:
        return self._ledger.stop or self._making_stop

    def require_success(self, record: RunRecord, path: Path) -> None:
        self._ledger.require_good_input()
        low = [
            f"{task.name} has a coverage of {floor_percent(task.coverage)}%, under "
            f"min_coverage={task.min_coverage:g}"
            for task in record.tasks
            if task.low_coverage
        ]
        # A run that only makes clips has no coverage, but a job array must still see it fail.
        unmade = [
            f"{task.name} lacks {pluralize(count, 'clip')}"
            for task in record.tasks
            if not task.judged and (count := sum(not o.covered for o in task.outcomes))
        ]
        stop = self.stop
        if low or unmade or (stop and stop.always_fails):
            reasons = [f"The run stopped, {stop}"] if stop else []
            raise IncompleteError(
                f"{'. '.join(reasons + low + unmade)}. Every {'clip' if unmade else 'verdict'} so "
                f"far is kept, and the record lists each clip that has none: {path}. Run the same "
                "command again to ask only for those"
                + (", or lower min_coverage to accept the gap." if low and not stop else ".")
            )

    @cached_property
    def _examining(self) -> Examining:
        """Opened only for scoring, so that shards never wait for the store."""
        store = self._opened.enter_context(closing(Store(self._settings.cache_dir)))
        return Examining(store, self._settings, self._ledger)

    @property
    def _scores_anything(self) -> bool:
        return any(card.criteria for card in self._cards.values())

    def _check_ahead(self, usd_before: float = 0) -> None:
        self._checked = True
        if self._scores_anything:
            self._examining.check_ahead(_flat(self._hearings()), usd_before)

    def _begin(self, chosen: Chosen) -> Work:
        """Settle what each task is scored by, and which of its rows are this run's."""
        for name, items in chosen.items():
            if not self._only_clips:
                self._cards[name] = card_in_use(self._tasks[name], items)
            if not any(criterion.uses_judge for criterion in self._cards[name].criteria):
                self._judges[name] = None
            require_extras(self._tasks[name], self._cards[name])
        shard = self.shard
        return [
            (self._tasks[name], [i for n, i in enumerate(items) if not shard or shard.holds(n)])
            for name, items in chosen.items()
        ]

    def _find(self, finder: ClipFinder, work: Work) -> None:
        found = {task.name: finder.find(task, items) for task, items in work}
        refuse_shared_files((task, items, found[task.name]) for task, items in work)
        self._made = {task.name: finder.provenance(task) for task, _ in work}
        self._takes = {t.name: found_takes(t, items, found[t.name]) for t, items in work}

    def _make(self, makers: GenerationSpec, work: Work) -> None:
        with closing(Making(makers, self._settings, self._ledger)) as making:
            making.plan(work)
            self._takes, taken = making.takes(), set[str]()
            self._made = {task.name: making.provenance(task) for task, _ in work}
            # Shards would write over each other's manifests.
            folder = None if self.shard else makers.export_dir
            exports = [
                (t, Export(folder, t, self._takes[t.name], taken)) for t, _ in work if folder
            ]
            unmade = making.unmade()
            notice(str(unmade))
            if unmade.clips:
                making.check()
                self._check_ahead(unmade.usd or 0)
                making.make()
            self._takes, self._making_stop = making.takes(), making.stop
        for task, export in exports:
            export.write(self._takes[task.name], self._made[task.name], making.made_by(task))

    def _hearings(self) -> dict[str, list[SampleState]]:
        return {
            name: [SampleState(take, self._cards[name], self._judges[name]) for take in takes]
            for name, takes in self._takes.items()
        }


def _flat(hearings: Mapping[str, Sequence[SampleState]]) -> list[SampleState]:
    return [hearing for group in hearings.values() for hearing in group]
