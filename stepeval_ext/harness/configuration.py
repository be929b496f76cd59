"""Each task's settings, taken apart again from what lm-eval has merged."""

from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.secrets import keys_set, refuse_keys
from stepeval_ext.core.settings import SKIP, Settings, SettingsSource, environment, resolve
from stepeval_ext.harness import patches
from stepeval_ext.harness.model import StepevalModel
from stepeval_ext.harness.task import AudioTask
from stepeval_ext.io.console import notice


def task_settings(
    tasks: Sequence[AudioTask], model: StepevalModel, trial: bool, shared: bool
) -> list[Settings]:
    """`shared` says that the run has other tasks, whose metadata must pass."""
    names = [task.task_name for task in tasks]
    settings = [
        resolve(_sources(task, model, shared), task.task_name, [*names, *task.known_tasks])
        for task in tasks
    ]
    if not trial:
        return settings
    notice("TRIAL: no --model_args were given, so this runs on stepeval's own clips, offline.")
    for key in keys_set():
        notice(f"{key} is set, but the trial does not use it and spends no money.")
    return [_for_trial(each) for each in settings]


def _sources(task: AudioTask, model: StepevalModel, shared: bool) -> list[SettingsSource]:
    if command := patches.current_command.get():
        given = command.sources
    else:
        arguments = {**model.arguments, "trust_remote_code": True}
        metadata = {
            key: value
            for key, value in task.run_metadata.items()
            if key not in arguments or arguments[key] != value
        }
        given = [
            SettingsSource("metadata", patches.call_metadata.get() or {}),
            SettingsSource("metadata", metadata),
        ]
        for source in given:
            refuse_keys(source.values, source.name)
    where = str(task.yaml_path or task.task_name)
    refuse_keys(task.own_metadata, where)
    given = [replace(source, shared=shared) for source in given]
    return [*given, environment(), SettingsSource(where, task.own_metadata, shared=True)]


def _for_trial(settings: Settings) -> Settings:
    """Whatever the settings say, a trial calls no service."""
    judge = SKIP if settings.judge == SKIP else "acoustic"
    return settings.model_copy(
        update={"judge": judge, "judge_adapter": None, "protocol": "iterative"}
    )
