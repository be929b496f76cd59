"""What `compare --head_to_head --json` prints, and how it joins a listening test of its pairs."""

from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Outcome, Score
from stepeval_ext.core.record import Spending
from stepeval_ext.io.files import user_path
from stepeval_ext.io.records import first_problem
from stepeval_ext.io.rows import read_text
from stepeval_ext.listening.key import Key, TaskSample, Trial
from stepeval_ext.listening.sample import has_clip
from stepeval_ext.suites.common.pairs import LOSS, POINTS, TIE, WIN


class JudgedPair(BaseModel):
    id: str
    clips: tuple[str | None, str | None]
    """The hash of each run's clip. None where the system failed."""
    verdicts: dict[str, str]
    """On the second run's clip, by where it was heard: `first` or `second`."""
    value: float | None
    """The second run's points, from 0 to 100. None if a verdict is missing."""

    @property
    def result(self) -> str | None:
        return None if self.value is None else _result(self.value)


class JudgedTask(BaseModel):
    task: str
    iterations: tuple[Iteration, Iteration]
    rows: int
    """All that the pairs stand for."""
    win_rate: Score | None
    """The second run's."""
    p: float | None
    """For a win rate of 50."""
    order_flips: Score | None
    coverage: float
    distrust: str | None
    """Why the judge cannot be trusted, if so."""
    answered_by: tuple[str, ...]
    pairs: list[JudgedPair]


class HeadToHead(BaseModel):
    systems: tuple[str, str]
    seed: int
    judge: str
    prompt: str
    tasks: list[JudgedTask]
    spending: Spending
    warnings: list[str]
    incomplete: str | None


def clip_hash(outcome: Outcome) -> str | None:
    return outcome.clip.sha256 if outcome.clip and has_clip(outcome) else None


def with_judged_pairs(key: Key, file: Path) -> tuple[Key, set[str]]:
    """Add the judge's values to a test. Also return the tasks for which it heard only some rows."""
    if key.kind != "ab":
        raise InputError(f"--head_to_head goes with --kind ab, and this test is {key.kind}.")
    found, tasks, trials, partly_judged = _read(file), [], list[Trial](), set()
    for task in key.tasks:
        judged = next((each for each in found.tasks if each.task == task.name), None)
        values = _values(task, judged) if judged else {}
        if not judged or task.drawn.keys() - values.keys():
            raise InputError(
                f"{file} lacks {len(task.drawn.keys() - values.keys()):,} of the test's pairs of "
                f"{task.name}. Run `stepeval compare --head_to_head` on the same runs, with the "
                "test's --seed, --clips, --tasks and --iter."
            )
        if len(values) < len(task.items):
            partly_judged.add(task.name)
        tasks.append(_with_values(task, values, found.judge, judged.distrust))
        trials += [_with_verdict(t, values[t.item_id]) for t in key.trials if t.task == task.name]
    return replace(key, tasks=tuple(tasks), trials=tuple(trials)), partly_judged


def _read(file: Path) -> HeadToHead:
    try:
        found = HeadToHead.model_validate_json(read_text(user_path(file)))
    except ValidationError as error:
        raise InputError(
            f"{file}: {first_problem(error)}. Give a file with what `stepeval compare RUN RUN "
            "--head_to_head --json` prints."
        ) from None
    if found.incomplete:
        raise InputError(f"{file} is incomplete. {found.incomplete}")
    return found


def _values(task: TaskSample, judged: JudgedTask) -> dict[str, float | None]:
    """Return the points of the test's second run, by id. The runs may have changed places."""
    points: dict[tuple[str | None, ...], float | None] = {}
    for pair in judged.pairs:
        points[(pair.id, *reversed(pair.clips))] = None if pair.value is None else 100 - pair.value
        points[(pair.id, *pair.clips)] = pair.value
    rows = zip(task.items, *(run.outcomes for run in task.runs), strict=True)
    keys = {item.id: (item.id, *map(clip_hash, outcomes)) for item, *outcomes in rows}
    return {item_id: points[key] for item_id, key in keys.items() if key in points}


def _with_values(
    task: TaskSample, values: dict[str, float | None], judge: str, distrust: str | None
) -> TaskSample:
    def with_value(outcome: Outcome) -> Outcome:
        value = values.get(outcome.item_id)
        # A verdict that the run's own judge did not give is of no concern here.
        failure = outcome.failure if outcome.system_failed else None
        given = {} if value is None else {task.metric.name: value}
        return replace(outcome, failure=failure, values=given)

    runs = tuple(
        replace(
            run,
            signature=replace(run.signature, judge=judge),
            outcomes=tuple(map(with_value, run.outcomes)),
        )
        for run in task.runs
    )
    caveats = (*task.caveats, f"{task.name}: {distrust}") if distrust else task.caveats
    return replace(task, judge_metric=task.metric, runs=runs, caveats=caveats)


def _with_verdict(trial: Trial, value: float | None) -> Trial:
    # Preferences are compared by their values, as text.
    return trial if value is None else replace(trial, verdict=str(POINTS[_result(value)]))


def _result(value: float) -> str:
    """A win in one order is a win, unless the other order gives a loss."""
    return TIE if value == POINTS[TIE] else WIN if value > POINTS[TIE] else LOSS
