"""`evaluate`: a run from Python, with the same `Evaluation` as a run from `lm_eval`."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from stepeval_ext.api.caller_state import keep_caller_state
from stepeval_ext.api.run import Run
from stepeval_ext.api.tasks import find_tasks
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.harness.runs import (
    as_mapping,
    record_folder,
    run_rows,
    trial_settings,
    unfinished,
)
from stepeval_ext.io.console import warn_once
from stepeval_ext.io.files import require_writable, user_path
from stepeval_ext.systems import make_system, object_system
from stepeval_ext.systems.definition import System
from stepeval_ext.systems.object_state import temporary_revision


def evaluate(
    system: object,
    tasks: str | Path | Sequence[str | Path],
    limit: float | None = None,
    output_path: str | Path | None = None,
    name: str | None = None,
    revision: str | int | None = None,
    **settings: Any,
) -> Run:
    """Make a system's clips for some tasks, score them, and write the run's record.

    Args:
        system: An object with `generate(request)`, a class that needs no arguments, or the text
            of `--model_args`, such as "system=files,path=clips".
        tasks: The name of a task or group, the path of a task's YAML file, or a list of these.
        limit: How many rows of each task to run. A number under 1 is a share of its rows.
        output_path: The record goes here, in a folder named for the system. Default: `cache_dir`.
        name: The system's name in tables. Default: that of its class.
        revision: Names this state of the system. An object's or a class's clips are reused only
            under the same name and revision. Without one, they are made again at each call,
            unless the last call raised.
        **settings: As in `--metadata`, such as `lang="en"` or `budget_usd=10`.

    Returns:
        The run, with its `scores`, `signatures` and `path`.

    Raises:
        InputError: An argument, a setting, a key or a file is wrong.
        IncompleteError: The run stopped short, or its coverage is too low. Its verdicts are kept.
    """
    is_number = isinstance(limit, Real) and not isinstance(limit, bool)
    if limit is not None and not (is_number and 0 < limit < math.inf):
        raise InputError(f"limit is {limit!r}. Give a number above 0, or leave it out.")
    if not isinstance(output_path, str | os.PathLike | None):
        raise InputError(f"output_path is {output_path!r}. Give a folder's path.")
    with keep_caller_state(), warn_once(), ExitStack() as stack:
        temporary = stack.enter_context(temporary_revision(system, repr(tasks)))
        with unfinished(output_path, "", tasks):
            described = _describe(system, name, revision, temporary)
        stack.enter_context(unfinished(output_path, described.name, tasks))
        definitions, resolved = zip(*find_tasks(tasks, settings), strict=True)
        chosen = trial_settings(resolved) if described.trial else resolved
        built = [d.build(s, described.trial) for d, s in zip(definitions, chosen, strict=True)]
        folder = chosen[0].cache_dir / "records"
        if output_path:
            folder = record_folder(user_path(output_path).absolute(), described.name)
        with Evaluation(chosen[0], described, built) as evaluation:
            require_writable(folder, "Choose another output_path.")
            rows = {task.name: _first_rows(task.rows, limit) for task in built}
            record, path = run_rows(evaluation, rows, folder)
    return Run(record, path)


def _describe(
    system: object, name: str | None, revision: str | int | None, temporary: str
) -> System:
    if not isinstance(name, str | None):
        raise InputError(f"name is {name!r}. Give text.")
    if isinstance(revision, bool) or not isinstance(revision, str | Integral | None):
        raise InputError(f"revision is {revision!r}. Give text or a whole number.")
    revision = None if revision in (None, "") else str(revision)
    if not isinstance(system, str | Mapping):
        return object_system(system, name, revision, temporary)
    if isinstance(system, str) and system.strip() and "=" not in system.partition(",")[0]:
        system = f"system={system}"
    given = {key: value for key, value in {"name": name, "revision": revision}.items() if value}
    return make_system(as_mapping(system, "system", numbers_as_typed=True) | given)


def _first_rows(rows: Sequence[Item], limit: float | None) -> Sequence[Item]:
    """Take the rows that lm-eval's `--limit` would."""
    if limit is None:
        return rows
    return rows[: math.ceil(len(rows) * limit) if limit < 1 else int(limit)]
