"""Which of a task's criteria a run scores, and whether it has what they need."""

from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.items import Item
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.tasks import Task
from stepeval_ext.io.console import notice
from stepeval_ext.measures import make_measure


def card_in_use(task: Task, items: Sequence[Item]) -> Scorecard:
    """The criteria that can be scored. For each metric that has no input, a line says so."""
    criteria, absent = [], dict[str | None, list[str]]()
    for criterion in task.scorecard.criteria:
        wanted = tuple(m for m in criterion.metrics if m.name not in task.settings.skip_metrics)
        if not wanted or (criterion.uses_judge and task.settings.judge == SKIP):
            continue
        if all(map(criterion.missing_input, items)):
            names = absent.setdefault(criterion.missing_input(items[0]), [])
            names += [metric.name for metric in wanted]
        else:
            criteria.append(replace(criterion, metrics=wanted))
    for lack, names in absent.items():
        notice(f"{task.name} gives no {', '.join(names)}, for want of {lack}.")
    return replace(task.scorecard, criteria=tuple(criteria))


def require_known_skips(tasks: Sequence[Task]) -> None:
    known = {metric.name for task in tasks for metric in task.scorecard.metrics}
    for name in {name for task in tasks for name in task.settings.skip_metrics} - known:
        raise InputError(f"skip_metrics names '{name}', which no task has. {suggest(name, known)}")


def require_extras(task: Task, card: Scorecard) -> None:
    """Refuses with the install command, and says how to do without."""
    for instrument in card.measures:
        try:
            make_measure(instrument)
        except InputError as error:
            names = [m.name for c in card.criteria if instrument in c.measures for m in c.metrics]
            skipped = ":".join([*task.settings.skip_metrics, *names])
            raise InputError(
                f"{error}; or do without, by --metadata skip_metrics={skipped}"
            ) from error
