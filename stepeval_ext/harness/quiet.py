"""Leaves out what lm-eval prints besides its table and warnings, in a run of our tasks alone."""

import logging
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from lm_eval.loggers.utils import get_commit_from_path
from lm_eval.utils import make_table

from stepeval_ext.harness.context import MODEL, current_command

# Our summary says how many rows were run, and the trial says that it has no --model_args.
_SAID_BY_US = {
    "lm_eval.config.evaluate_config": "--limit SHOULD ONLY BE USED",
    "lm_eval.evaluator": "model_args not specified",
}
_MOST_LANGUAGES_PRINTED = 2


@contextmanager
def quiet_lm_eval() -> Iterator[None]:
    with ExitStack() as undo:
        logger = logging.getLogger("lm_eval")
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(max(logger.level, logging.WARNING))
        for name in _SAID_BY_US:
            logging.getLogger(name).addFilter(_is_new)
            undo.callback(logging.getLogger(name).removeFilter, _is_new)
        for target, replacement in {
            "lm_eval.api.task.tqdm": lambda rows, **_: rows,
            "lm_eval.evaluator.get_git_commit_hash": _git_commit,
            "lm_eval._cli.run.print": _print_unless_arguments,
            "lm_eval.utils.make_table": _short_table,
        }.items():
            undo.enter_context(patch(target, replacement, create=True))
        yield


def _is_new(record: logging.LogRecord) -> bool:
    return _SAID_BY_US[record.name] not in str(record.msg)


def _git_commit() -> str | None:
    """Return what lm-eval would, without git's complaint outside a repository."""
    try:
        command = ["git", "describe", "--always"]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except (subprocess.CalledProcessError, FileNotFoundError):
        commit: str | None = get_commit_from_path(Path.cwd())
        return commit


def _short_table(results: dict[str, Any], *arguments: Any) -> str:
    """Leave out the rows of many languages. Our summary has the headlines, and the files all."""
    command, shown = current_command.get(), dict(results["results"])
    for task in command.record.tasks if command and command.record else ():
        if len(langs := {item.lang for item in task.items}) > _MOST_LANGUAGES_PRINTED:
            names = {f"{metric.name}_{lang}" for metric in task.metrics for lang in langs}
            rows = shown[task.name].items()
            shown[task.name] = {key: each for key, each in rows if key.split(",")[0] not in names}
    return str(make_table(results | {"results": shown}, *arguments))


def _print_unless_arguments(*values: object, **options: Any) -> None:
    """Skip the line above lm-eval's table, which repeats the command."""
    if not (values and str(values[0]).startswith(f"{MODEL} (")):
        print(*values, **options)
