"""How a task was scored, as its record holds it."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic_core import to_jsonable_python

from stepeval_ext.core.secrets import public_arguments, public_url, slow_hash, without_secrets
from stepeval_ext.core.settings import Settings, suite_fields

TASK_SETTINGS = ("data_dir", "protocol", "skip_metrics", "add_metrics")
"""With a suite's own settings, these decide a task's rows and metrics."""
JUDGE_SETTINGS = (
    "judge judge_model judge_alias_of judge_adapter judge_options thinking_level"
).split()
_ADDRESS = re.compile(r'"\s*[a-z][\w+.-]*://', re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class TaskSetup:
    """A task's definition and settings. It is data: a record never causes an import."""

    file: Path | None = None
    """The task's YAML file."""
    functions: Mapping[str, str] = field(default_factory=dict)
    """The text of the file's `!function` tags, by key."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The file's `dataset_kwargs`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given, from whatever source."""


def public_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that were given, as JSON values that mean the same in any folder."""
    general = settings.model_dump(mode="json", include=set(Settings.model_fields))
    given = {name: general[name] for name in general if name in settings.model_fields_set}
    options = without_addresses(settings.judge_options).items()
    given["judge_options"] = {k: v for k, v in options if public_arguments(v, k) == v}
    if settings.judge_base_url:
        given["judge_base_url"] = address_hash(settings.judge_base_url)
    for name, value in (settings.model_extra or {}).items():
        is_choice = any(get_origin(each.annotation) is Literal for each in suite_fields(name))
        given[name] = to_jsonable_python(value if is_choice else _whole_path(value), fallback=str)
    return without_secrets(without_addresses(given))


def without_addresses(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out each entry that holds an address, at any depth."""
    return {name: value for name, value in values.items() if not _ADDRESS.search(json.dumps(value))}


def address_hash(url: str) -> str:
    """A record gets shared, and a server's address may be private."""
    return f"#{slow_hash(public_url(url), 'judge_base_url')}"


def _whole_path(value: object) -> object:
    if not isinstance(value, str | os.PathLike):
        return value
    path = os.path.expanduser(value)  # noqa: PTH111 (these accept text of any length)
    # A bare word such as `sample` may be a folder's name by chance.
    is_path = os.path.isfile(path) or (os.path.isdir(path) and path != "sample")  # noqa: PTH112, PTH113
    return os.path.abspath(path) if is_path else value  # noqa: PTH100
