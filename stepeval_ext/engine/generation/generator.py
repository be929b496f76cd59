"""Gets a run's clips: from the cache where it has them, and else from the system."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, GenerateRequest, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.record import Spending
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.cache.clips import add_clip, clip_folder
from stepeval_ext.engine.cache.locks import file_lock
from stepeval_ext.engine.cache.runs import SystemKeys
from stepeval_ext.engine.clip_state import RowClips, TaskRows
from stepeval_ext.engine.cost import ASSUMED_SECONDS, CostTracker, GenerationEstimate
from stepeval_ext.engine.generation.chains import EditChain, row_clips_by_task
from stepeval_ext.engine.generation.hosted import HostedRunner
from stepeval_ext.engine.generation.jobs import AnyRequest, GenerationJob, GenerationQueue, clip_key
from stepeval_ext.engine.generation.local import LocalRunner
from stepeval_ext.engine.generation.ray import RayCluster
from stepeval_ext.engine.generation.reuse import StoredClips, Work
from stepeval_ext.engine.generation.runner import (
    Runner,
    iterations_to_score,
    only_edits,
)
from stepeval_ext.engine.generation.wording import check_requests, keeps_stored_wording
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import notice, pluralize, progress, warn
from stepeval_ext.systems.definition import GenerationSpec, HostedSystemSpec, LocalSystemSpec
from stepeval_ext.systems.profiles.profile import Profile

_NOT_MADE = Failure("service", "not made before the run stopped")
_PLACEHOLDER = Clip(Path(), "", ASSUMED_SECONDS, size=0)


class ClipGenerator:
    """Call `plan` and `find_stored`; then `check` and `generate`, if there are clips to make.

    Call `close` at the end. To make the rows in parts, call `select` before each `generate`.
    """

    def __init__(self, spec: GenerationSpec, settings: Settings, costs: CostTracker) -> None:
        self.stop_reason: StopReason | None = None
        """Why some clips were not made, if so."""
        self._spec, self._settings, self._costs = spec, settings, costs
        self._cluster = RayCluster(spec.ray) if spec.ray else None
        self._planned: list[EditChain] = []
        self._chains = self._planned
        """Those of the planned rows that are selected."""
        self._stored: dict[Runner, StoredClips] = {}
        self._wording: defaultdict[str, list[str]] = defaultdict(list)
        self._runners_of: dict[str, list[Runner]] = {}
        self._profiles: dict[tuple[Runner, str], Profile] = {}
        """The profile that words a runner's requests for a task, by the task's name."""
        self._sha256_of_input = cache(_sha256_of_input)
        self._on_ready: Callable[[RowClips], None] | None = None

    def close(self) -> None:
        for runner, stored in self._stored.items():
            runner.close()
            stored.index.reader.save()
        if self._cluster:
            self._cluster.close()

    def plan(self, work: TaskRows, scores: bool = True) -> None:
        """Note the clips that the rows need, and raise if the system cannot do a task."""
        shard = self._spec.shard
        shared_by = shard and [shard.count, [(task.name, task.row_filter) for task, _ in work]]
        ours = Work([task.name for task, _ in work], f"{shard} {scores}", shared_by)
        self._generator = self._editor = self._add_runner(self._spec.generator, ours)
        if self._spec.editor:
            self._editor = self._add_runner(self._spec.editor, ours)
        for task, items in work:
            scored = task.judged_iterations(
                iterations_to_score(task, self._generator, self._editor)
            )
            self._choose_profiles(task, items, max(scored))
            self._planned += [EditChain(task, item, scored) for item in items]
        spec, languages = self._spec.generator, {chain.item.lang for chain in self._planned}
        if isinstance(spec, LocalSystemSpec) and spec.refusal and (why := spec.refusal(languages)):
            raise InputError(f"{spec.title} cannot do this run: {why}.")

    def find_stored(self, check: bool) -> None:
        """Give the rows their stored clips. With `check`, only after the system has passed it."""
        for runner, stored in self._stored.items():
            stored.load(self._planned, check)
            if self._shares_gpu or not self._unfinished_rows():
                runner.close()
        if failed := sum(isinstance(c.clips[-1], Failure) for c in self._planned if c.clips):
            notice(
                f"the system failed on {pluralize(failed, 'row')} in an earlier run, and those "
                "failures are cached. To try them again, add --metadata retry_failed=true."
            )

    @property
    def identities(self) -> list[str]:
        return [runner.identity for runner in self._stored]

    def report_reuse(self) -> None:
        for stored in self._stored.values():
            stored.report()

    def checks(self) -> list[bool]:
        """Return, for each runner whose stored clips were used, whether they were checked."""
        return [stored.checked for stored in self._stored.values() if stored.reused]

    def finish(self, scored: bool) -> None:
        """Note that the command has succeeded."""
        for stored in self._stored.values():
            stored.finish(scored and len(self._chains) == len(self._planned))

    def select(self, rows: Mapping[str, Sequence[Item]]) -> None:
        """Make the other methods apply to these of the planned rows, and not to all."""
        chosen = {(name, item.id) for name, items in rows.items() for item in items}
        self._chains = [c for c in self._planned if (c.task.name, c.item.id) in chosen]

    def estimate(self) -> GenerationEstimate:
        clips = sum(chain.remaining for chain in self._chains)
        return replace(self._generator.estimate(self._first_jobs()), clips=clips)

    def check(self) -> None:
        """Raise an `InputError` if a key, the budget or a device is missing."""
        self._generator.check(self._first_jobs())
        if self._editor is not self._generator:
            self._editor.check([])

    def generate(self, on_ready: Callable[[RowClips], None] | None, keep_loaded: bool) -> None:
        """Make the missing clips, one iteration at a time.

        Args:
            on_ready: Gets the stored clips, then a row's clips whenever it has a new one.
            keep_loaded: Whether a model may stay on its GPU for the rows that are selected next.
        """
        if not any(chain.remaining for chain in self._chains):
            return
        self._on_ready = on_ready
        keep_loaded &= not self._shares_gpu
        iterations = range(max(max(chain.scored) for chain in self._chains) + 1)
        if isinstance(self._generator, HostedRunner) and len(iterations) > 1:
            self._editor.open(self._unfinished_rows())  # if that fails, the service is not paid
        first_jobs = self._first_jobs()
        self._generator.check_controls(first_jobs)
        self._report(self._chains)
        # One runner at a time, so that a generator and an editor need not fit on a GPU together.
        with progress("Making clips", sum(chain.remaining for chain in self._chains)) as advance:
            self._advance = advance
            for runner in self._stored:
                with self._system_lock(runner):
                    stop = None
                    for iteration in iterations:
                        stop = self._generate_iteration(runner, iteration, stop)
                    if runner is self._generator and not stop:
                        # Again, in case it was busy before, or refused that text.
                        made = self._stored[runner].index.used
                        runner.check_controls([job for job in first_jobs if made.get(job.key)])
                if not keep_loaded:
                    runner.close()

    def row_clips(self) -> RowClips:
        """Return all clips. A clip that is not made yet has a placeholder, for estimates."""
        return row_clips_by_task(self._chains, placeholders=True)

    def provenance(self, task: Task) -> Provenance:
        has_voices = any(item.voice_audio for item in task.item_set.items)
        voices = self._generator.capabilities.voices if has_voices else "preset"
        runners = self._runners_of[task.name]
        profiles = (self._profiles.get((runner, task.name)) for runner in runners)
        return Provenance(
            task.protocol,
            "unknown" if only_edits(task) else voices,
            profile="+".join(str(profile) for profile in profiles if profile),
            weights="+".join(runner.weights for runner in runners if runner.weights),
            seed=task.settings.seed or "",
        )

    def used_keys(self) -> list[SystemKeys]:
        """Return the stored and the new clips that the run has used so far."""
        return [
            SystemKeys(
                identity=runner.identity,
                earlier=list(runner.earlier_identities),
                clips=dict(sorted(stored.index.used.items())),
            )
            for runner, stored in self._stored.items()
            if stored.index.used
        ]

    def made_by(self, task: Task) -> str:
        """Return a hash that changes whenever the task's clips would."""
        identities = [self._generator.identity, self._editor.identity]
        wording = [*self._wording[task.name], *filter(None, [task.settings.seed])]
        return digest([*identities, task.protocol, task.item_set.content_digest, *wording])

    def _choose_profiles(self, task: Task, items: Sequence[Item], last_iteration: int) -> None:
        """Note which runners the task uses and their profiles, which may rule out a request."""
        requests: defaultdict[Runner, list[AnyRequest]] = defaultdict(list)
        has_profile = self._generator.profile or self._editor.profile
        for item in items if has_profile and items else task.item_set.items[:1]:
            for iteration, previous in enumerate((None, _PLACEHOLDER)[: last_iteration + 1]):
                request = task.generation.request(item, iteration, previous)
                requests[self._runner_for(request)].append(request)
        self._runners_of[task.name] = list(requests)
        spec = self._spec.generator
        from_name = isinstance(spec, HostedSystemSpec) and spec.profile_from_name
        for runner, its_requests in requests.items():
            if not (profile := runner.profile):
                continue
            is_stored = partial(self._is_stored, task)
            may_keep = from_name and runner is self._generator
            if not (may_keep and keeps_stored_wording(runner.title, profile, task, is_stored)):
                check_requests(runner.title, profile, task, its_requests)
                self._profiles[runner, task.name] = profile
                if profile.rewords(its_requests[-1]):
                    self._wording[task.name].append(str(profile))

    def _is_stored(self, task: Task, item: Item, profile: Profile | None) -> bool:
        """Return whether the item's first clip was made under `profile`."""
        runner = self._generator
        with suppress(InputError):  # it could not have been
            request = runner.adapt(task, task.generation.request(item, 0, None), profile)
            return clip_key(runner.identity, request, self._sha256_of) in self._stored[runner].index
        return False

    def _runner_for(self, request: AnyRequest) -> Runner:
        return self._generator if isinstance(request, GenerateRequest) else self._editor

    def _generate_iteration(
        self, runner: Runner, iteration: int, stop: StopReason | None
    ) -> StopReason | None:
        """Make the runner's clips of one iteration. After a `stop`, only look for stored ones."""
        stored = self._stored[runner]
        stored.load([chain for chain in self._chains if len(chain.clips) == iteration])
        jobs: dict[str, GenerationJob] = {}
        chains: defaultdict[str, list[EditChain]] = defaultdict(list)
        for chain, job in self._next_jobs(runner, iteration):
            jobs[job.key] = job
            chains[job.key].append(chain)

        def finish(job: GenerationJob, result: Clip | Failure) -> None:
            for chain in chains[job.key]:
                chain.add(result)
            self._report(chains.pop(job.key))

        def deliver(job: GenerationJob, wav: bytes | Failure) -> None:
            cache_dir = self._settings.cache_dir
            result = wav if isinstance(wav, Failure) else inspect_clip(add_clip(cache_dir, wav))
            if isinstance(result, Clip) or result.fault == "system":
                stored.add(job, result)
            if isinstance(result, Clip) and job.failed_attempts:
                retried.append(job)
            self._costs.add(Spending(clips_made=int(isinstance(result, Clip))))
            for chain in chains[job.key]:
                for _ in range(chain.remaining if isinstance(result, Failure) else 1):
                    self._advance(self._costs.summary())
            finish(job, result)

        retried: list[GenerationJob] = []
        if jobs and not stop:
            runner.open(self._unfinished_rows())
            stop = runner.run(GenerationQueue(jobs.values()), deliver)
        if retried:
            warn(
                f"{runner.title} made {pluralize(len(retried), 'clip')} only on a later attempt, "
                f"so no failure is counted for them. The first was: {retried[0].failure}"
            )
        if stop and (stop.bad_input or stop.always_fails or not runner.history.has_worked):
            error = InputError if stop.bad_input else IncompleteError
            raise error(f"The run stopped, {stop}. The clips so far are kept for the next run.")
        for key in list(chains):
            finish(jobs[key], jobs[key].failure or _NOT_MADE)
        # The rows that are left out may be the hard ones, so the run fails at any coverage.
        self.stop_reason = self.stop_reason or (stop and replace(stop, always_fails=True))
        return stop

    def _report(self, chains: Sequence[EditChain]) -> None:
        if self._on_ready:
            self._on_ready(row_clips_by_task(chains, placeholders=False))

    def _unfinished_rows(self) -> int:
        return sum(bool(chain.remaining) for chain in self._planned)

    @property
    def _shares_gpu(self) -> bool:
        return sum(isinstance(runner, LocalRunner) for runner in self._stored) > 1

    def _add_runner(self, spec: LocalSystemSpec | HostedSystemSpec, work: Work) -> Runner:
        own_folders = [self._settings.cache_dir, *filter(None, [self._spec.export_dir])]
        runner: Runner = (
            HostedRunner(spec, self._settings, self._costs)
            if isinstance(spec, HostedSystemSpec)
            else LocalRunner(spec, self._settings, self._cluster, own_folders)
        )
        next_job = partial(self._next_job, runner)
        self._stored[runner] = StoredClips(runner, self._settings, next_job, work)
        return runner

    def _next_job(self, runner: Runner, chain: EditChain) -> GenerationJob | None:
        """Return the row's next job, if it has one and that is for this runner."""
        if not chain.remaining:
            return None
        previous = chain.clips[-1] if chain.clips else None
        assert not isinstance(previous, Failure), "a failure ends its chain"
        request = chain.task.generation.request(chain.item, len(chain.clips), previous)
        if self._runner_for(request) is not runner:
            return None
        if seed := chain.task.settings.seed:
            request = replace(request, seed=int(digest([request.seed, seed])[:7], 16))
        request = runner.adapt(chain.task, request, self._profiles.get((runner, chain.task.name)))
        return GenerationJob(clip_key(runner.identity, request, self._sha256_of), request)

    def _next_jobs(self, runner: Runner, iteration: int) -> list[tuple[EditChain, GenerationJob]]:
        due = (chain for chain in self._chains if len(chain.clips) == iteration)
        return [(chain, job) for chain in due if (job := self._next_job(runner, chain))]

    def _first_jobs(self) -> list[GenerationJob]:
        return list({job.key: job for _, job in self._next_jobs(self._generator, 0)}.values())

    def _sha256_of(self, path: Path) -> str:
        stored = path.is_relative_to(clip_folder(self._settings.cache_dir))
        return path.stem if stored else self._sha256_of_input(path)

    @contextmanager
    def _system_lock(self, runner: Runner) -> Iterator[None]:
        """Wait for any run that is making the same clips. Other shards make other clips."""
        with ExitStack() as locks:
            for task in sorted({chain.task.name for chain in self._chains if chain.remaining}):
                name = digest([runner.identity, task, str(self._spec.shard)])[:32]
                locks.enter_context(file_lock(self._settings.cache_dir, name, "run of this system"))
            yield


def _sha256_of_input(path: Path) -> str:
    try:
        return digest_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}, which the system is to be given: {error.strerror}. Check "
            "data_dir, or the paths in the task's rows."
        ) from error
