"""What is decided, checked and downloaded for a run's tasks before any work begins."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.errors import IncompleteError, InputError, suggest
from stepeval_ext.core.items import Item
from stepeval_ext.core.judging import LocalJudge
from stepeval_ext.core.scorecards import Criterion, Scorecard
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import Task, filter_key
from stepeval_ext.io.console import format_list, notice
from stepeval_ext.judges import make_judge
from stepeval_ext.measures import make_measure
from stepeval_ext.services.local_models import model_folder
from stepeval_ext.systems.definition import GenerationSpec, LocalSystemSpec, System

_CHOICES_SHOWN = 24
_RUN_WIDE_SETTINGS = (
    "cache_dir budget_usd prices tier num_workers memory_gb clip_timeout retry_failed "
    "reuse_clips ignore_changes device batch_size"
).split()


def check_tasks(tasks: Sequence[Task]) -> None:
    """Raise if the tasks' settings disagree, or name rows or metrics that do not exist."""
    for name in _RUN_WIDE_SETTINGS:
        if len({getattr(task.settings, name) for task in tasks}) > 1:
            raise InputError(
                f"The tasks of this run disagree on {name}, which applies to the whole run. "
                f"Give it once, as --metadata {name}=VALUE."
            )
    _check_row_filters(tasks)
    known = {metric.name for task in tasks for metric in task.scorecard.metrics}
    for task in tasks:
        for name in set(task.settings.skip_metrics) - known:
            remedy = suggest(name, known)
            raise InputError(f"skip_metrics names '{name}', which no task has. {remedy}")
        for name, count in Counter(metric.name for metric in task.scorecard.metrics).items():
            if count > 1:
                raise InputError(f"{task.name} has two metrics named '{name}'. Rename one.")


def _check_row_filters(tasks: Sequence[Task]) -> None:
    """Raise if a value chooses no row of any task that it was given to, or a task has no row."""
    for task in tasks:
        for name, values in task.row_filter.items():
            sharing = [each for each in tasks if each.row_filter.get(name) == values]
            known = {getattr(row, name) for each in sharing for row in each.item_set.items} - {""}
            keys = set(map(filter_key, known))
            for value in (value for value in values if filter_key(value) not in keys):
                choices = format_list(sorted(known), _CHOICES_SHOWN)
                remedy = f"Choose from: {choices}." if known else f"The rows have no {name}."
                where = " or ".join(each.name for each in sharing)
                raise InputError(f"{name}={value} matches no row of {where}. {remedy}")
        if task.row_filter and not task.rows:
            given = [f"{name}={':'.join(values)}" for name, values in task.row_filter.items()]
            raise InputError(
                f"No row of {task.name} has {' and '.join(given)}. Choose other values"
                + (f", leave the task out, or write TASK.{given[0]}." if tasks[1:] else ".")
            )


def active_scorecard(task: Task, items: Sequence[Item]) -> Scorecard:
    """Return the task's scorecard with only the metrics that this run gives for `items`."""
    criteria = [c for c in selected_criteria(task) if not all(map(c.missing_input, items))]
    return replace(task.scorecard, criteria=tuple(criteria))


def check_scorecard(task: Task, items: Sequence[Item]) -> None:
    """Say which metrics are skipped, and raise if a measure is not installed."""
    skipped: defaultdict[str | None, list[str]] = defaultdict(list)
    for criterion in selected_criteria(task):
        if all(map(criterion.missing_input, items)):
            skipped[criterion.missing_input(items[0])] += [m.name for m in criterion.metrics]
    for missing, names in skipped.items():
        notice(f"{task.name}: skipping {', '.join(names)}: no row has {missing}.")
    scorecard = active_scorecard(task, items)
    for spec in scorecard.measures:
        try:
            make_measure(spec)
        except InputError as error:
            names = [m.name for c in scorecard.criteria if spec in c.measures for m in c.metrics]
            setting = ":".join([*task.settings.skip_metrics, *names])
            raise InputError(
                f"{error}; or do without, by --metadata skip_metrics={setting}"
            ) from error


def selected_criteria(task: Task) -> list[Criterion]:
    """Return the criteria that `skip_metrics` and `judge=skip` leave."""
    criteria = []
    for criterion in task.scorecard.criteria:
        metrics = tuple(m for m in criterion.metrics if m.name not in task.settings.skip_metrics)
        if metrics and not (criterion.uses_judge and task.settings.judge == SKIP):
            criteria.append(replace(criterion, metrics=metrics))
    return criteria


def download_all(system: System | None, tasks: Sequence[Task]) -> list[str]:
    """Download what a run needs, and return the names. Rows and prompts came with the tasks."""
    for task in tasks:
        task.item_set.long_voices()
        task.item_set.get_recordings(task.rows)
    scorecards = [(task, active_scorecard(task, task.item_set.items)) for task in tasks]
    models = []
    for spec in dict.fromkeys(spec for _, each in scorecards for spec in each.measures):
        make_measure(spec).fetch()
        models += [spec.model] if spec.model else []
    judges = [make_judge(task.settings) for task, each in scorecards if each.uses_judge]
    for model in dict.fromkeys(m for j in judges if isinstance(j, LocalJudge) for m in j.models):
        model_folder(model)
        models.append(model)
    names = [f"the data of {task.name}" for task in tasks]
    names += [f"{model.setting}={model.path or model.name}" for model in models]
    source = system and system.source
    for part in (source.generator, source.editor) if isinstance(source, GenerationSpec) else ():
        if isinstance(part, LocalSystemSpec) and part.fetch:
            try:
                part.fetch()
            except (OSError, ValueError) as error:
                raise IncompleteError(
                    f"Could not fetch the models of {part.title}: {error}. Check their names and "
                    "the network, then run the same command again."
                ) from error
            names.append(f"the models of {part.title}")
    return names
