"""A system's generator and editor in one run, and the job that each row needs of them next."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from stepeval_ext.core.digests import digest, digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, GenerateRequest, Item
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.tasks import Provenance, Task
from stepeval_ext.engine.cache.clips import clip_folder
from stepeval_ext.engine.clip_state import TaskRows
from stepeval_ext.engine.cost import ASSUMED_SECONDS, CostTracker
from stepeval_ext.engine.generation.chains import EditChain
from stepeval_ext.engine.generation.hosted import HostedRunner
from stepeval_ext.engine.generation.jobs import AnyRequest, GenerationJob, clip_key
from stepeval_ext.engine.generation.local import LocalRunner
from stepeval_ext.engine.generation.reuse import StoredClips, Work
from stepeval_ext.engine.generation.runner import Runner, iterations_to_score, only_edits
from stepeval_ext.engine.generation.wording import check_requests, keeps_stored_wording
from stepeval_ext.engine.workers.ray import RayCluster
from stepeval_ext.systems.definition import GenerationSpec, HostedSystemSpec, LocalSystemSpec
from stepeval_ext.systems.profiles.profile import Profile

_PLACEHOLDER = Clip(Path(), "", ASSUMED_SECONDS, size=0)


class SystemParts:
    """Building it loads no model, and raises an `InputError` if the system cannot do a task.

    Args:
        spec: The system.
        work: All the rows of the run.
        settings: Those of the whole run.
        costs: Counts what a speech service charges.
        cluster: Where a class's workers run, if not on this machine.
        scores: Whether the run also scores its clips.
    """

    def __init__(
        self,
        spec: GenerationSpec,
        work: TaskRows,
        settings: Settings,
        costs: CostTracker,
        cluster: RayCluster | None,
        scores: bool = True,
    ) -> None:
        self.spec, self.cache_dir, self.costs = spec, settings.cache_dir, costs
        self.tasks = [task for task, _ in work]
        self.stored: dict[Runner, StoredClips] = {}
        """The stored clips of the generator, and then those of the editor if it is another."""
        self.chains: list[EditChain] = []
        """One for each row."""
        self._settings = settings
        self._cluster = cluster
        self._wording: defaultdict[str, list[str]] = defaultdict(list)
        self._runners_of: dict[str, list[Runner]] = {}
        self._profiles: dict[tuple[Runner, str], Profile] = {}
        """The profile that words a runner's requests for a task, by the task's name."""
        self._sha256_of_input = cache(_sha256_of_input)
        shard = spec.shard
        shared_by = shard and [shard.count, [(task.name, task.row_filter) for task, _ in work]]
        ours = Work([task.name for task, _ in work], f"{shard} {scores}", shared_by)
        try:
            self.generator = self._add_runner(spec.generator, ours)
            self.editor = self._add_runner(spec.editor, ours) if spec.editor else self.generator
            for task, items in work:
                self._add_task(task, items)
            self._require_voices()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Free the models. They are opened again if more clips are needed."""
        for runner, stored in self.stored.items():
            runner.close()
            stored.index.reader.save()

    @property
    def shares_gpu(self) -> bool:
        return sum(isinstance(runner, LocalRunner) for runner in self.stored) > 1

    @property
    def needs_devices(self) -> bool:
        """Whether a class has clips left to make."""
        has_class = any(isinstance(runner, LocalRunner) for runner in self.stored)
        return has_class and bool(self.unfinished_rows())

    def unfinished_rows(self) -> int:
        return sum(bool(chain.remaining) for chain in self.chains)

    def next_jobs(
        self, runner: Runner, chains: Iterable[EditChain], iteration: int
    ) -> list[tuple[EditChain, GenerationJob]]:
        """Return the rows that wait for this runner to make this iteration, with their jobs."""
        due = (chain for chain in chains if len(chain.clips) == iteration)
        return [(chain, job) for chain in due if (job := self._next_job(runner, chain))]

    def first_jobs(self, chains: Iterable[EditChain]) -> list[GenerationJob]:
        """Return the generator's jobs. Rows with the same request share one."""
        return list({job.key: job for _, job in self.next_jobs(self.generator, chains, 0)}.values())

    def provenance(self, task: Task) -> Provenance:
        has_voices = any(item.voice_audio for item in task.item_set.items)
        voices = self.generator.capabilities.voices if has_voices else "preset"
        runners = self._runners_of[task.name]
        profiles = (self._profiles.get((runner, task.name)) for runner in runners)
        return Provenance(
            task.protocol,
            "unknown" if only_edits(task) else voices,
            profile="+".join(str(profile) for profile in profiles if profile),
            weights="+".join(runner.weights for runner in runners if runner.weights),
            seed=task.settings.seed or "",
        )

    def made_by(self, task: Task) -> str:
        """Return a hash that changes whenever the task's clips would."""
        identities = [self.generator.identity, self.editor.identity]
        wording = [*self._wording[task.name], *filter(None, [task.settings.seed])]
        return digest([*identities, task.protocol, task.item_set.content_digest, *wording])

    def _add_runner(self, spec: LocalSystemSpec | HostedSystemSpec, work: Work) -> Runner:
        own_folders = [self.cache_dir, *filter(None, [self.spec.export_dir])]
        runner: Runner = (
            HostedRunner(spec, self._settings, self.costs, any(t.is_timed for t in self.tasks))
            if isinstance(spec, HostedSystemSpec)
            else LocalRunner(spec, self._settings, self._cluster, own_folders)
        )
        next_job = partial(self._next_job, runner)
        self.stored[runner] = StoredClips(runner, self._settings, next_job, work)
        return runner

    def _add_task(self, task: Task, items: Sequence[Item]) -> None:
        scored = task.judged_iterations(iterations_to_score(task, self.generator, self.editor))
        self._choose_profiles(task, items, max(scored))
        self.chains += [EditChain(task, item, scored) for item in items]

    def _require_voices(self) -> None:
        spec, languages = self.spec.generator, {chain.item.lang for chain in self.chains}
        if isinstance(spec, LocalSystemSpec) and spec.refusal and (why := spec.refusal(languages)):
            raise InputError(f"{spec.title} cannot do this run: {why}.")

    def _choose_profiles(self, task: Task, items: Sequence[Item], last_iteration: int) -> None:
        """Note which runners the task uses and their profiles, which may rule out a request."""
        requests: defaultdict[Runner, list[AnyRequest]] = defaultdict(list)
        has_profile = self.generator.profile or self.editor.profile
        for item in items if has_profile and items else task.item_set.items[:1]:
            for iteration, previous in enumerate((None, _PLACEHOLDER)[: last_iteration + 1]):
                request = task.generation.request(item, iteration, previous)
                requests[self._runner_for(request)].append(request)
        self._runners_of[task.name] = list(requests)
        spec = self.spec.generator
        from_name = isinstance(spec, HostedSystemSpec) and spec.profile_from_name
        for runner, its_requests in requests.items():
            if not (profile := runner.profile):
                continue
            is_stored = partial(self._is_stored, task)
            may_keep = from_name and runner is self.generator
            if not (may_keep and keeps_stored_wording(runner.title, profile, task, is_stored)):
                check_requests(runner.title, profile, task, its_requests)
                self._profiles[runner, task.name] = profile
                if profile.rewords(its_requests[-1]):
                    self._wording[task.name].append(str(profile))

    def _is_stored(self, task: Task, item: Item, profile: Profile | None) -> bool:
        """Return whether the item's first clip was made under `profile`."""
        runner = self.generator
        with suppress(InputError):  # it could not have been
            request = runner.adapt(task, task.generation.request(item, 0, None), profile)
            return clip_key(runner.identity, request, self._sha256_of) in self.stored[runner].index
        return False

    def _runner_for(self, request: AnyRequest) -> Runner:
        return self.generator if isinstance(request, GenerateRequest) else self.editor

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

    def _sha256_of(self, path: Path) -> str:
        stored = path.is_relative_to(clip_folder(self.cache_dir))
        return path.stem if stored else self._sha256_of_input(path)


def _sha256_of_input(path: Path) -> str:
    try:
        return digest_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}, which the system is to be given: {error.strerror}. Check "
            "data_dir, or the paths in the task's rows."
        ) from error
