"""Finds, among the runs of a table or a report, those whose clips a listening test played."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.console import pluralize
from stepeval_ext.listening.key import RunClips
from stepeval_ext.listening.results import TaskResults, read_results
from stepeval_ext.report.listeners import ListenedTask
from stepeval_ext.report.paper_table.wording import listed
from stepeval_ext.report.runs import StoredRun


@dataclass(frozen=True)
class Listened:
    tasks: Sequence[ListenedTask]
    warnings: Sequence[str]


def listened_to(runs: Sequence[StoredRun], folders: Sequence[Path]) -> Listened:
    """Score the tests in `folders`, or raise an InputError if one was made from other runs."""
    tasks, warnings = list[ListenedTask](), list[str]()
    names = {task.name for run in runs for task in run.record.tasks}
    for folder in folders:
        results = read_results(folder)
        shared = [task for task in results.tasks if task.sample.name in names]
        if not shared:
            tested = listed(task.sample.name for task in results.tasks)
            raise InputError(
                f"The test in {folder} is of {tested}, which none of these runs has. Give the runs "
                "that it was made from."
            )
        warnings += results.answers.warnings
        for task in shared:
            tasks.append(_listened_task(task, _positions(task, runs, folder)))
            warnings += task.interval_warnings()
    shown = Counter(
        (n, each.task, each.metric.name, each.iteration) for each in tasks for n in each.scores
    )
    for (n, name, metric, _), count in shown.items():
        if count > 1:
            raise InputError(
                f"Two tests give the {metric} of {runs[n].record.system} on {name}. Give one."
            )
    return Listened(tasks, warnings)


def _positions(task: TaskResults, runs: Sequence[StoredRun], folder: Path) -> dict[int, int]:
    """Map the positions of the test's runs to those in `runs`. A run is known by its clips."""
    name, systems = task.sample.name, task.key.systems
    free = {n: own for n, run in enumerate(runs) for own in run.record.tasks if own.name == name}
    found = {}
    for position, (system, tested) in enumerate(zip(systems, task.sample.runs, strict=True)):
        fitting = [n for n, own in free.items() if _has_clips(own, tested)]
        if fitting:
            # Two runs may have the same clips.
            found[position] = max(fitting, key=lambda n: runs[n].record.system == system)
            del free[found[position]]
    lacking = [system for position, system in enumerate(systems) if position not in found]
    # One of two tested runs may be shown without the other, but not beside its replacement.
    if lacking and (free or task.key.kind == "ab"):
        raise InputError(
            f"The test in {folder} was made from other runs: none of these has the clips of "
            f"{listed(lacking)} on {name}. Give the runs that it was made from, or make a new test."
        )
    return found


def _has_clips(task: TaskRecord, tested: RunClips) -> bool:
    iteration = tested.outcomes[0].iteration
    own = {each.item_id: set(_marks(each)) for each in task.outcomes if each.iteration == iteration}
    # The test names the rows as its first run does.
    anywhere = set[object]().union(*own.values())
    return all(
        not own.get(each.item_id, anywhere).isdisjoint(_marks(each, True))
        for each in tested.outcomes
    )


def _marks(outcome: Outcome, with_path: bool = False) -> Iterator[object]:
    """Yield what a clip is known by. A judged JSONL may give a path and no hash."""
    if outcome.clip is None:
        yield None
        return
    if outcome.clip.sha256:
        yield outcome.clip.sha256
    if with_path or not outcome.clip.sha256:
        yield outcome.clip.path


def _listened_task(task: TaskResults, positions: dict[int, int]) -> ListenedTask:
    sample, whole = task.sample, task.scores()
    langs = [None, *task.languages]
    scored = [each for each in whole if each.listeners]
    over = "texts and listeners" if all(each.over_listeners for each in scored) else "texts only"
    sentences = [
        f"{pluralize(task.listeners, 'listener')} gave {pluralize(task.answers, 'answer')} on a "
        f"random {len(sample.drawn):,} of {pluralize(len(sample.items), 'row')}, with intervals "
        f"over {over}."
    ]
    if task.key.kind == "ab":
        sentences.append("Each system has the percentage that preferred it; a tie is half.")
    if any(each.corrected for each in whole):
        judges = listed(run.signature.judge for run in sample.runs)
        sentences.append(
            f"The corrected score adds the verdicts of {judges} by prediction-powered inference."
        )
    return ListenedTask(
        task=sample.name,
        metric=sample.metric,
        is_judged=sample.judge_metric is not None,
        iteration=sample.runs[0].outcomes[0].iteration,
        rows={lang: sum(lang in (None, item.lang) for item in sample.items) for lang in langs},
        scores={
            shown: {lang: task.scores(lang)[tested] for lang in langs}
            for tested, shown in positions.items()
        },
        difference=whole[2] if len(whole) > 2 and len(positions) == 2 else None,
        note=" ".join(sentences),
        problems=list(task.problems()),
    )
