"""Brings what earlier releases stored to today's form, so that other code knows one format."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.core.setup import TaskSetup

_OPTION = re.compile(r":(\w+)=")
_HASH = re.compile(r"#?[0-9a-f]{12}")
_HOSTED_JUDGES = ("gemini", "openai", "dashscope")


def migrate_record(record: RunRecord) -> RunRecord:
    return replace(record, tasks=tuple(map(_with_setup, record.tasks)))


def _with_setup(task: TaskRecord) -> TaskRecord:
    if task.setup.settings:
        return task
    # `measures` only offers more metrics. Those that the record lacks are left out afterwards.
    settings = {"measures": True, **judge_settings(task.signature.judge)}
    return replace(task, setup=TaskSetup(settings=settings))


def judge_settings(signed: str) -> Mapping[str, Any]:
    """Return a hosted judge's settings, for a file that has only its `name:model:option=value`."""
    head, *pairs = _OPTION.split(signed)
    name, _, model = head.partition(":")
    # A long value is signed by its hash. It may be one that the benchmark sets itself.
    options = {
        key: _json_or_text(text)
        for key, text in zip(pairs[::2], pairs[1::2], strict=True)
        if not _HASH.fullmatch(text)
    }
    settings = {
        "judge": name,
        "judge_model": model,
        "thinking_level": options.pop("thinking_level", None),
        "judge_options": options,
    }
    return settings if name in _HOSTED_JUDGES else {}


def _json_or_text(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text)
    return text
