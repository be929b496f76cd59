"""Checks every run, then judges them one after another within one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.judging import Usage
from stepeval_ext.core.record import Spending
from stepeval_ext.engine.cache.runs import LoggedRun, RunKeys, log_run, read_runs
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.preflight import check_tasks
from stepeval_ext.io.console import notice, pluralize, warn
from stepeval_ext.io.files import read_bytes, require_writable, write_atomically
from stepeval_ext.rejudge.job import RejudgeJob, RejudgeOptions
from stepeval_ext.rejudge.layout import Layout
from stepeval_ext.report.runs import StoredRun, read_run
from stepeval_ext.stats.completeness import low_coverage


@dataclass(frozen=True)
class RejudgedRun:
    old: StoredRun
    new: StoredRun
    judged_metrics: Mapping[str, Sequence[str]]
    """By task. A task that is absent has no judge, and was carried over."""

    @property
    def carried_over(self) -> list[str]:
        return [t.name for t in self.new.record.tasks if t.name not in self.judged_metrics]


@dataclass(frozen=True)
class Rejudged:
    runs: Sequence[RejudgedRun]
    skipped: Mapping[Path, str]
    spending: Spending
    incomplete: str | None


def rejudge(layout: Layout, options: RejudgeOptions, skip_unusable: bool) -> Rejudged:
    """Write a new run for each of `layout.runs`. Nothing is paid for until all are checked."""
    settings = options.tasks.settings
    jobs, skipped = _prepare(layout, options, skip_unusable)
    tasks = [each.task for job in jobs for each in job.clips]
    check_tasks(tasks)
    # A task's own file may set a budget.
    settings = tasks[0].settings if tasks else settings
    _check_targets(jobs, layout)

    done: list[RejudgedRun] = []
    with Evaluation(settings) as evaluation:
        evaluation.check(*(each for job in jobs for each in job.clips))
        evaluation.take_used_keys()
        for source, data in layout.other_results.items():
            write_atomically(layout.target(source), data)
        # One at a time, so that a stop leaves whole runs, and each record has its own cost.
        for number, job in enumerate(jobs, start=1):
            notice(f"run {number} of {len(jobs)}: {layout.relative(job.run.path)}")
            before = evaluation.spending
            scored = evaluation.score(*job.clips)
            job.write(scored, _spent_since(before, evaluation.spending), evaluation.stop_reason)
            done.append(RejudgedRun(job.run, read_run(job.target), job.judged_metrics))
            _log(done[-1], evaluation.take_used_keys(), settings.cache_dir)
            if evaluation.stop_reason:
                break

    problems = [text for run in done for text in _missing_verdicts(run)]
    if stop := evaluation.stop_reason:
        if problems or stop.always_fails or len(done) < len(jobs):
            problems = [f"It stopped in run {len(done)} of {len(jobs)}, {stop}"]
        else:
            warn(f"the last run stopped, {stop}. Run the same command again for the rest.")
    remedy = "Every verdict so far is kept. Run the same command again to ask only for the rest."
    incomplete = ". ".join([*problems, remedy]) if problems else None
    return Rejudged(done, skipped, evaluation.spending, incomplete)


def _prepare(
    layout: Layout, options: RejudgeOptions, skip_unusable: bool
) -> tuple[list[RejudgeJob], dict[Path, str]]:
    jobs, unusable = list[RejudgeJob](), dict[Path, str]()
    for path in layout.runs:
        run = read_run(path)
        try:
            jobs.append(RejudgeJob(run, layout.target(path), options))
        except InputError as error:
            unusable[path] = f"{path}: {error}"
    judged = any(job.clips for job in jobs)
    if unusable and not (skip_unusable and judged):
        first, *others = unusable.values()
        for message in (each for each in others if each.partition(": ")[2] not in first):
            warn(message)
        count = f"{len(unusable):,} of {pluralize(len(layout.runs), 'run')}"
        hint = f" To leave out the {count} that cannot be judged, add --skip_unusable."
        raise InputError(f"{first} Nothing was paid for.{hint if judged else ''}")
    if not judged:
        raise InputError(
            "No task of these runs has a judge, so there is nothing to judge again. To judge their "
            "clips for the first time, run lm_eval again with a judge. Its clips are reused."
        )
    skipped = {**layout.unreadable, **unusable}
    for message in skipped.values():
        warn(f"left out: {message}")
    return jobs, skipped


def _check_targets(jobs: Sequence[RejudgeJob], layout: Layout) -> None:
    """Only what the same command wrote before may be replaced."""

    def replaceable(job: RejudgeJob) -> bool:
        try:
            return job.target.is_file() and job.may_replace(read_run(job.target))
        except InputError:
            return False

    others = {layout.target(source): data for source, data in layout.other_results.items()}
    taken = [job.target for job in jobs if job.target.exists() and not replaceable(job)]
    taken += [path for path, data in others.items() if path.exists() and read_bytes(path) != data]
    for path in taken:
        raise InputError(
            f"{path} exists, and holds another run or another judge's verdicts. Give another "
            "folder with -o."
        )
    for folder in {job.target.parent for job in jobs}:
        require_writable(folder, "Choose another place with -o.")


def _spent_since(before: Spending, now: Spending) -> Spending:
    counts = zip(astuple(before.usage), astuple(now.usage), strict=True)
    return Spending(
        answers=now.answers - before.answers,
        reused=now.reused - before.reused,
        imported=now.imported - before.imported,
        usage=Usage(*(new - old for old, new in counts)),
        usd=None if now.usd is None else now.usd - (before.usd or 0),
    )


def _log(run: RejudgedRun, keys: RunKeys, cache_dir: Path) -> None:
    """Tell `stepeval cache` that the new run uses its own answers and the old run's clips."""
    record = run.new.record
    logs = read_runs(cache_dir, run.old.record.written)
    old = logs[0][1] if logs else RunKeys()
    clips = {o.clip.sha256 for task in record.tasks for o in task.outcomes if o.clip} - {""}
    used = RunKeys(
        systems=old.systems,
        answers=keys.answers,
        measurements=sorted({*old.measurements, *keys.measurements}),
        imported_clips=sorted(clips.union(old.imported_clips)),
    )
    tasks = [task.name for task in record.tasks]
    logged = LoggedRun(
        created=record.written,
        system=record.system,
        arguments=record.system_arguments,
        tasks=tasks,
        spending=record.spending,
    )
    try:
        log_run(cache_dir, logged, used)
    except IncompleteError as error:
        warn(f"`stepeval cache` will not know {run.new.path}. {error}")


def _missing_verdicts(run: RejudgedRun) -> list[str]:
    """Describe each task with too few verdicts. Clips that the run never made do not count."""
    return [
        f"{task.name} in {run.new.path} has {problem}"
        for task in run.new.record.tasks
        if task.name in run.judged_metrics
        and any(o.clip and not o.covered for o in task.outcomes)
        and (problem := low_coverage(task.outcomes, task.min_coverage))
    ]
