"""The tasks that a call names, each with its settings."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys
from stepeval_ext.core.settings import Settings, SettingsSource, environment, resolve
from stepeval_ext.harness.definition import TaskDefinition
from stepeval_ext.harness.task_files import TaskIndex
from stepeval_ext.io.files import user_path

_SOURCE = "the keyword arguments"


def find_tasks(tasks: object, settings: Mapping[str, Any]) -> list[tuple[TaskDefinition, Settings]]:
    """Read the tasks' files, and resolve each one's settings in the order that `lm_eval` does."""
    entries: Sequence[Any] = tasks if isinstance(tasks, list | tuple) else [tasks]
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError(f"{tasks!r} names no task. Give one such as 'step_audio_edit_emotion'.")
    names = [
        str(user_path(name))
        for entry in entries
        for name in (map(str.strip, entry.split(",")) if isinstance(entry, str) else [entry])
        if name
    ]
    refuse_keys(settings, _SOURCE)
    index, sources = TaskIndex(), [SettingsSource(_SOURCE, settings), environment()]
    definitions = map(TaskDefinition.from_file, index.find(names or [""]).values())
    return [
        (each, resolve([*sources, each.own_settings], each.name, index.files, index.groups))
        for each in definitions
    ]
