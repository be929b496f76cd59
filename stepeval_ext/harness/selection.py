"""Whether an `lm_eval` command line names our tasks, found without indexing lm-eval's own."""

import re
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.harness.context import MODEL, dry_run
from stepeval_ext.harness.task_files import TaskIndex, read_yaml
from stepeval_ext.io.files import shipped_config
from stepeval_ext.io.yaml_limits import require_valid_yaml, require_yaml_within_limits


@dataclass(frozen=True)
class Selection:
    config_path: Path | None
    config: Mapping[str, Any]
    only_ours: bool
    task_files: Mapping[str, Path]
    error: InputError | None
    """Why the --config file is refused. A run with none of our tasks is left to lm-eval."""


def select(args: Namespace) -> Selection | None:
    """Return None unless this is a run with at least one of our tasks."""
    if getattr(args, "command", None) != "run":
        return None
    config_path = shipped_config(args.config) if args.config else None
    config, error = _read_config(config_path) if config_path else ({}, None)
    wanted = args.tasks or config.get("tasks") or []
    listed = [wanted] if isinstance(wanted, str) else wanted
    names = [name for entry in listed for name in str(entry).split(",")]

    include = args.include_path or config.get("include_path") or []
    ours = TaskIndex([include] if isinstance(include, str) else include)
    # No short cut: looking at a name also adds a YAML given by its path to `files`.
    involved = [ours.any_in(name) for name in names]
    # With a system of ours, a misspelt task must still count as a run that failed.
    given = args.model_args or config.get("model_args") or ()
    has_system = names and "system" in given and args.model in (None, MODEL) and not dry_run.get()
    may_be_ours = error and MODEL in (args.model, *config["tasks"])
    if not (any(involved) or has_system or may_be_ours):
        return None
    only_ours = all(ours.all_in(name) for name in names)
    return Selection(config_path, config, only_ours, ours.files, error)


def _read_config(path: Path) -> tuple[dict[str, Any], InputError | None]:
    """Load a --config file. A bad one gives an error, and a guess at its `tasks`."""
    try:
        content = path.read_bytes()
        require_yaml_within_limits(path, content)
        require_valid_yaml(path, content)
    except OSError:
        return {}, None
    except InputError as error:
        places = islice(re.finditer(rb"(?s)(?:tasks|model)\W(.{0,2000})", content), 20)
        text = b" ".join(place[1] for place in places).decode(errors="ignore")
        return {"tasks": set(re.findall(r"\b\w{1,100}\b", text, re.ASCII))}, error
    return read_yaml(path) or {}, None
