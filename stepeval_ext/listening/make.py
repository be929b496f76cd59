"""Making a listening test: choose each task's question, draw its rows, and write the folder."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.files import TIME_IN_NAME, read_bytes, write_atomically
from stepeval_ext.listening.key import (
    ANSWERS_FILE,
    KEY_FILE,
    SITE_FOLDER,
    Key,
    Kind,
    RunClips,
    TaskSample,
    Trial,
    new_trial_id,
    write_key,
)
from stepeval_ext.listening.population import tested_rows, with_checked_audio
from stepeval_ext.listening.prompts import language_code
from stepeval_ext.listening.questions import (
    AspectQuestion,
    CannotAskError,
    JudgeQuestion,
    judge_question,
)
from stepeval_ext.listening.sample import draw, has_clip
from stepeval_ext.listening.site.build import write_site
from stepeval_ext.listening.workload import Workload, plan_workload
from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.results import TaskResult, results_by_task
from stepeval_ext.report.runs import StoredRun, choose_tasks

_Question = AspectQuestion | JudgeQuestion
_ScorecardOf = Callable[[TaskRecord], Scorecard]
_REPLACED_FOLDER = "replaced"
_MIN_ROWS = 2  # for each task, so that it has an interval


@dataclass(frozen=True, kw_only=True)
class Design:
    """What the user chose."""

    kind: Kind
    clips: int
    seed: int
    aspect: str
    metric: str | None
    tasks: Sequence[str]
    iteration: int | None
    answers_per_trial: int = 1
    checks: bool = False


def draw_samples(
    runs: Sequence[StoredRun], design: Design, scorecard_of: _ScorecardOf | None = None
) -> list[tuple[TaskSample, _Question]]:
    """Return each task with its drawn rows, and its question. Only `label` needs `scorecard_of`."""
    prepared, refused = [], defaultdict[str, list[str]](list)
    for results in _shared_tasks(runs, design.tasks):
        try:
            prepared.append(_prepare(results, design, scorecard_of))
        except CannotAskError as error:
            refused[str(error)].append(results[0].task.name)
    refusals = [f"{', '.join(names)}: {reason}" for reason, names in refused.items()]
    if refusals and (design.tasks or not prepared):
        raise InputError(refusals[0])
    for refusal in refusals:
        warn(f"the test leaves out {refusal}")

    counts = _rows_to_draw([task for task, _ in prepared], design, len(runs))
    return [
        (with_checked_audio(replace(task, drawn=draw(task, count, design.seed))), question)
        for (task, question), count in zip(prepared, counts, strict=True)
    ]


def build_key(
    runs: Sequence[StoredRun], design: Design, scorecard_of: _ScorecardOf
) -> tuple[Key, Workload]:
    """Return the test's key, without its checks."""
    samples = draw_samples(runs, design, scorecard_of)
    tasks = [task for task, _ in samples]
    trials = [each for task, asked in samples for each in _trials(task, asked, design.kind)]
    if not trials:
        raise InputError("No drawn row has a clip in both runs. Raise --clips, or use --kind mos.")
    workload = plan_workload(tasks, trials, design.answers_per_trial, design.checks)
    key = Key(
        created=datetime.now(timezone.utc),
        kind=design.kind,
        seed=design.seed,
        systems=tuple(distinct_names(runs)),
        tasks=tuple(tasks),
        trials=tuple(trials),
        answers_per_trial=design.answers_per_trial,
        trials_per_listener=workload.trials_per_listener,
    )
    return key, workload


def _shared_tasks(runs: Sequence[StoredRun], chosen: Sequence[str]) -> list[list[TaskResult]]:
    by_task = results_by_task(runs)
    shared = {name: results for name, results in by_task.items() if len(results) == len(runs)}
    if not shared:
        raise InputError(
            f"The runs share no task: they have {', '.join(by_task) or 'none'}. Give runs of one "
            "task, or make a test for each."
        )
    names = choose_tasks(chosen, list(shared), "every run")
    for name in by_task:
        if name not in shared and not chosen:
            warn(f"the test leaves out {name}, which only one of the runs has.")
    return [results for name, results in shared.items() if name in names]


def _prepare(
    results: Sequence[TaskResult], design: Design, scorecard_of: _ScorecardOf | None
) -> tuple[TaskSample, _Question]:
    """Return the task with all its rows and none drawn, and what is asked about them."""
    first, (rows, caveats) = results[0], tested_rows(results, design.iteration)
    if not rows and len(results) > 1:
        raise CannotAskError("the runs share no row with a clip. Run both on the same rows.")
    heard = {row.item: each for row in rows for each in row.outcomes if has_clip(each)}
    if not heard:
        raise CannotAskError("no row has a clip. Fix the system's failures, and run it again.")
    question: _Question = AspectQuestion(design.kind, design.aspect)
    if design.kind == "label":
        assert scorecard_of
        question = judge_question(scorecard_of(first.task), heard, design.metric, design.seed)
        if differences := mismatches(first, results[-1]):
            caveats.append(
                f"{first.task.name}: the runs differ in {', '.join(map(str, differences))}, so "
                f"their judged scores do not compare. Listeners get the question of {first.name}."
            )
    rows = [row for row in rows if question.applies_to(row.item)]
    for warning in (*caveats, *(text for result in results for text in result.warnings())):
        warn(warning)
    caveats += [f"{r.name} on {r.task.name}: {each}" for r in results for each in r.caveats()]
    outcomes = zip(*(row.outcomes for row in rows), strict=True)
    runs = tuple(
        RunClips(
            signature=each.task.signature,
            outcomes=own,
            min_coverage=each.task.min_coverage,
            setup=each.task.setup,
        )
        for each, own in zip(results, outcomes, strict=True)
    )
    is_judged = design.kind == "label" and all(
        any(question.metric.name in each.values for each in run.outcomes if has_clip(each))
        for run in runs
    )
    task = TaskSample(
        name=first.task.name,
        metric=question.metric,
        judge_metric=question.metric if is_judged else None,
        items=tuple(row.item for row in rows),
        runs=runs,
        drawn={},
        caveats=tuple(caveats),
    )
    return task, question


def _rows_to_draw(tasks: Sequence[TaskSample], design: Design, runs: int) -> list[int]:
    """Share the trials equally among the tasks. What a small one cannot use goes to the others."""
    trials_per_row = 1 if design.kind == "ab" else runs
    if design.clips < (least := _MIN_ROWS * trials_per_row * len(tasks)):
        raise InputError(
            f"--clips is {design.clips}, and {pluralize(len(tasks), 'task')} of "
            f"{pluralize(runs, 'run')} need {least} or more. Raise it."
        )
    sizes = [
        sum(any(map(has_clip, row)) for row in zip(*(r.outcomes for r in task.runs), strict=True))
        for task in tasks
    ]
    counts, left = [0] * len(tasks), design.clips // trials_per_row
    for done, n in enumerate(sorted(range(len(tasks)), key=sizes.__getitem__)):
        counts[n] = min(sizes[n], left // (len(tasks) - done))
        left -= counts[n]
    return counts


def _trials(task: TaskSample, question: _Question, kind: Kind) -> Iterator[Trial]:
    """Yield the drawn rows' trials. A clip that a system failed to make has none."""
    for n, item in enumerate(task.items):
        if item.id not in task.drawn:
            continue
        made = [position for position, run in enumerate(task.runs) if has_clip(run.outcomes[n])]
        heard: list[tuple[int, ...]] = [(position,) for position in made]
        if kind == "ab":
            # Not from the seed, which is published with the results.
            heard = [secrets.choice([(0, 1), (1, 0)])] if len(made) == 2 else []
        for runs in heard:
            prompt, values, verdict = question.ask(item, task.runs[runs[0]].outcomes[n])
            if runs == (1, 0):
                values = {**values, "a": values["b"], "b": values["a"]}
            yield Trial(
                id=new_trial_id(),
                task=task.name,
                item_id=item.id,
                lang=language_code(item),
                runs=runs,
                prompt=prompt,
                values=values,
                verdict=verdict,
            )


def require_no_answers(folder: Path) -> None:
    """Raise if a new test in `folder` could make answers to an earlier one useless."""
    names = {path.name for path in folder.glob("[!.]*")}
    others = sorted(names - {KEY_FILE, SITE_FOLDER, _REPLACED_FOLDER})
    if ANSWERS_FILE in names or (KEY_FILE in names and others):
        raise InputError(
            f"{folder} has {ANSWERS_FILE if ANSWERS_FILE in names else others[0]}, which may hold "
            "answers to an earlier test. They need that test's key, so choose another -o."
        )


def write_test(key: Key, folder: Path, consent: str | None, checks: bool) -> Key:
    """Write the site and the key, and return the key with its checks."""
    if (old := folder / KEY_FILE).is_file():
        # Its site may be on some host already, and answers to it cannot be scored without it.
        kept = folder / _REPLACED_FOLDER / key.created.strftime(TIME_IN_NAME)
        write_atomically(kept / KEY_FILE, read_bytes(old))
        old.unlink()
        warn(f"this replaces the test in {folder}. To score answers to that one, give {kept}.")
    key = replace(key, checks=write_site(key, folder, consent=consent, checks=checks))
    write_key(key, folder)
    return key
