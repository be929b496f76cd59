"""A Step-Audio-Edit task, built as the harness builds it."""

from unittest.mock import Mock

from stepeval_ext.core.outcomes import Verdict
from stepeval_ext.core.settings import SettingsSource, environment, resolve
from stepeval_ext.core.tasks import Task, TaskContext
from stepeval_ext.suites.step_audio_edit import clone_then_edit, crossed, judge_metric, load_items


def build_task(subset, **settings):
    name = f"step_audio_edit_{subset}"
    is_crossed = subset.endswith("_crossed")
    load, score = (
        (crossed.load_items, crossed.judge_metric) if is_crossed else (load_items, judge_metric)
    )
    resolved = resolve([SettingsSource("the test", settings), environment()])
    context = TaskContext(name, None, {"subset": subset.removesuffix("_crossed")}, resolved)
    items = load(context)
    return Task(name, "1", resolved, items, clone_then_edit(context), score(context, items))


def first_request(task, item):
    """What the task's first criterion asks the judge."""
    scoring = Mock(**{"verdict.return_value": Verdict("1", "1", "")})
    task.scorecard.criteria[0].score(item, "clip", scoring)
    return scoring.verdict.call_args.args[0]
