"""A Step-Audio-Edit task, built as the harness builds it."""

from unittest.mock import Mock

from stepeval_ext.core.outcomes import Verdict
from stepeval_ext.core.settings import SettingsSource, environment, resolve
from stepeval_ext.core.tasks import Task, TaskContext
from stepeval_ext.suites import step_audio_edit
from stepeval_ext.suites.step_audio_edit import clone_then_edit, crossed


def build_task(subset, **settings):
    name = f"step_audio_edit_{subset}"
    suite = crossed if subset.endswith("_crossed") else step_audio_edit
    resolved = resolve([SettingsSource("the test", settings), environment()])
    context = TaskContext(name, None, {"subset": subset.removesuffix("_crossed")}, resolved)
    items = suite.load_items(context)
    scorecard = suite.judge_metric(context, items)
    return Task(name, "1", resolved, items, clone_then_edit(context), scorecard)


def first_request(task, item):
    """What the task's first criterion asks the judge."""
    scoring = Mock(**{"verdict.return_value": Verdict("1", "1", "")})
    task.scorecard.criteria[0].score(item, "clip", scoring)
    return scoring.verdict.call_args.args[0]
