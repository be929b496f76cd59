"""Reads what is audited: a run, a listening test, or a table of clips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.audit.clips import AuditClip, AuditedTask, Judgement, SavedVerdict
from stepeval_ext.audit.questions import as_verdict, choice_request
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import UNKNOWN, Signature
from stepeval_ext.core.tasks import Task
from stepeval_ext.harness.recorded import RecordedTasks
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.moved_audio import AudioFinder, find_moved_audio
from stepeval_ext.io.rows import read_text
from stepeval_ext.listening.key import KEY_FILE, TaskSample, read_key
from stepeval_ext.listening.rated import is_test, rated_clips
from stepeval_ext.report.runs import choose_tasks, judged_file_function, read_run

_NO_VOTES = "nobody has rated these clips. Run `stepeval listen make`, and audit that test."


@dataclass(frozen=True, kw_only=True)
class AuditInput:
    path: Path
    tasks: RecordedTasks
    with_own_judge: RecordedTasks | None
    """Builds a task with the judge of its run. None if the user has named a judge."""
    task_names: Sequence[str]
    metric: str | None
    answers: Sequence[Path]
    prompt_file: Path | None


def read_input(given: AuditInput, judges: Callable[[], Sequence[Judge]]) -> list[AuditedTask]:
    """Return the chosen task, or else each that has a judged metric."""
    if is_test(given.path) or _is_run(given.path):
        found = _read_test(given) if is_test(given.path) else _read_run(given)
        if given.prompt_file:
            return [judged_file_function("audit").with_prompt(x, given.prompt_file) for x in found]
        return found
    if len(given.task_names) > 1:
        raise InputError(f"{given.path} is a table of clips, which is for one task. Name one.")
    name = next(iter(given.task_names), None)
    # A table names no task, so it is for the suite whose benchmark defines such files.
    table: AuditedTask = judged_file_function("audit").read_table(
        given.path, name, given.prompt_file, judges(), given.tasks.settings
    )
    return [replace(table, metric=_judged_metric(table.task, given.metric) or table.metric)]


def read_saved(path: Path, audited: AuditedTask, cache_dir: Path) -> Sequence[SavedVerdict]:
    """Return the verdicts that another run or table has for the audited task."""
    if not _is_run(path):
        saved: Sequence[SavedVerdict] = judged_file_function("audit").read_saved(path, audited)
        return saved
    records, name = _records(path, cache_dir), audited.task.name
    same = [each for each in records if each.name == name] or [
        each for each in records if each.setup.options.get("subset") == audited.subset
    ]
    if len(same) != 1:
        raise InputError(f"{path} has no task {name}. Give another --against.")
    (record,), ours = same, audited.task.scorecard.options
    for key in audited.metric.options:
        if record.signature.metric_options.get(key) != ours.get(key):
            raise InputError(
                f"{path} has another {key}, so its values differ by more than the judge. Give "
                f"--against a run with {key}={ours.get(key)}."
            )
    return _saved_in(record, audited.metric)


def _is_run(path: Path) -> bool:
    if path.is_dir() or path.match("record_*.json"):
        return True
    return path.suffix == ".json" and '"system_arguments"' in read_text(path)


def _records(path: Path, cache_dir: Path) -> Sequence[TaskRecord]:
    run = read_run(path)
    return find_moved_audio(run.record, run.path, cache_dir).tasks


def _read_run(given: AuditInput) -> list[AuditedTask]:
    records, found = _records(given.path, given.tasks.settings.cache_dir), []
    for record, audited in _build(given, records):
        if absent := sum(not outcome.clip for outcome in record.outcomes):
            warn(
                f"{record.name} lacks {pluralize(absent, 'clip')} that its system failed to make. "
                "Scores and shifts here are of the other clips, and so are not the run's own."
            )
        items = {item.id: item for item in audited.task.item_set.items}
        saved = _saved_in(record, audited.metric)
        clips = [
            AuditClip(x.name, items[x.item.id], x.iteration, x.path, sha256=x.sha256 or "")
            for x in saved
            if x.item
        ]
        clips = [clip for clip in clips if not audited.criterion.missing_input(clip.item)]
        found.append(replace(audited, clips=clips, saved=saved))
    return found


def _read_test(given: AuditInput) -> list[AuditedTask]:
    """The clips of two runs are pooled. They may be the same file, or of different iterations."""
    folder, key = given.path, read_key(given.path)
    if key.kind != "label":
        raise InputError(
            f"{folder} is a test of the kind {key.kind}, whose listeners did not answer the "
            "judge's question. Give one made with --kind label."
        )
    finder = AudioFinder(folder / KEY_FILE, given.tasks.settings.cache_dir)
    rated, found = rated_clips(folder, key, given.answers), []
    values = {(trial.task, trial.item_id, *trial.runs): trial.values for trial in key.trials}
    answered = {clip.task.name for clip in rated}
    records = [_as_record(task, finder) for task in key.tasks if task.name in answered]
    for record, audited in _build(given, records):
        items, clips, saved = {item.id: item for item in audited.task.item_set.items}, [], []
        for n, each in enumerate((x for x in rated if x.task.name == record.name), start=1):
            item, outcome = items[each.item.id], finder.outcome(each.outcome)
            assert outcome.clip, "listeners heard it"
            run = next(i for i, x in enumerate(each.task.runs) if x.signature is each.signature)
            request = choice_request(audited.criterion, item, outcome.clip)
            votes = tuple(
                Judgement(
                    as_verdict(request, x) if request else x, values[record.name, item.id, run][x]
                )
                for x in each.answers.values()
            )
            saved.append(_saved(n, each.signature, item, outcome, audited.metric))
            clip = AuditClip(saved[-1].name, item, outcome.iteration, outcome.clip.path, votes)
            clips.append(replace(clip, system=key.systems[run], sha256=outcome.clip.sha256))
        if len({clip.iteration for clip in clips}) > 1:  # a score would take only the last
            clips = [replace(clip, iteration=None) for clip in clips]
        found.append(replace(audited, clips=clips, saved=saved))
    return found


def _as_record(task: TaskSample, finder: AudioFinder) -> TaskRecord:
    """Return as much of the run's record as a test keeps."""
    return TaskRecord(
        name=task.name,
        signature=task.runs[0].signature,
        setup=task.runs[0].setup,
        judged=False,
        coverage=0,
        min_coverage=0,
        metrics=(task.metric,),
        headline=(task.metric.name,),
        scores={},
        total_items=len(task.items),
        items=tuple(map(finder.item, task.items)),
        outcomes=tuple(outcome for run in task.runs for outcome in run.outcomes),
    )


def _build(
    given: AuditInput, records: Sequence[TaskRecord]
) -> list[tuple[TaskRecord, AuditedTask]]:
    """Build the chosen task, or else all that have a judged metric. They have no clips yet."""
    wanted = []
    for name in given.task_names:
        own = [each.name for each in records if each.setup.options.get("subset") == name]
        wanted.append(own[0] if len(own) == 1 else name)
    names = choose_tasks(wanted, [record.name for record in records], str(given.path))
    records = [r for r in records if r.name in names and any(o.clip for o in r.outcomes)]
    # A run with no judge may have left its judged metrics out.
    judged, built = [each for each in records if each.signature.judge != SKIP], []
    for record in judged or records:
        task = _judged_task(given, record) if judged else given.tasks.build_whole(record)
        if metric := _judged_metric(task, given.metric):
            audited = AuditedTask(
                source=given.path,
                task=task,
                metric=metric,
                subset=str(task.setup.options.get("subset", task.name)),
                prompt="benchmark",
                clips=(),
                saved=(),
                how_to_add_votes=_NO_VOTES,
            )
            built.append((record, audited))
    if not built:
        raise InputError(
            f"{given.path} has no clip of {' or '.join(names)} with a metric that comes from a "
            "judge, so there is nothing to audit. Give a run that has one."
        )
    return built


def _judged_task(given: AuditInput, record: TaskRecord) -> Task:
    """Build the task with the judge that the user has named, or else with the run's."""
    if not given.with_own_judge:
        return given.tasks.build(record)
    task, recorded = given.with_own_judge.build(record), record.setup.settings
    if recorded.get("judge", task.settings.judge) != task.settings.judge:
        flag = "--judge FILE.py:CLASS"
    elif recorded.get("judge_model") and not task.settings.judge_model:
        flag = "--judge and --judge_model"
    elif recorded.get("judge_base_url") and not task.settings.judge_base_url:
        flag = "--judge_base_url"
    else:
        return task
    raise InputError(
        f"{given.path} was judged by {record.signature.judge}, and a record names no code and no "
        f"address. Give {flag} to audit that judge, or --judge to audit another."
    )


def _judged_metric(task: Task, name: str | None) -> Metric | None:
    """Return the metric with this name, or else the first that has a judge, a headline if any."""
    scorecard = task.scorecard
    names = set(scorecard.judged_metrics).difference(task.settings.skip_metrics)
    # A metric of the judge is itself a check. `order_flips` is the same in either order.
    judged = {m.name: m for m in scorecard.metrics if m.name in names and not m.is_of_judge}
    if name and judged and name not in judged:
        raise InputError(
            f"{task.name} has no judged '{name}'. Give --metric one of {', '.join(judged)}."
        )
    return next(
        (judged[x] for x in (name or "", *scorecard.headline, *judged) if x in judged), None
    )


def _saved_in(record: TaskRecord, metric: Metric) -> list[SavedVerdict]:
    items, made = {item.id: item for item in record.items}, (o for o in record.outcomes if o.clip)
    return [
        _saved(n, record.signature, items[outcome.item_id], outcome, metric)
        for n, outcome in enumerate(made, start=1)
    ]


def _saved(
    number: int, signature: Signature, item: Item, outcome: Outcome, metric: Metric
) -> SavedVerdict:
    assert outcome.clip
    return SavedVerdict(
        name=f"{outcome.clip.path.name} (line {number})",
        path=outcome.clip.path,
        sha256=outcome.clip.sha256,
        iteration=outcome.iteration,
        item=item,
        judge=signature.judge if outcome.verdicts else None,
        prompt=None if signature.prompt == UNKNOWN else signature.prompt,
        verdicts={name: verdict.value for name, verdict in outcome.verdicts.items()},
        value=outcome.values.get(metric.name),
    )
