"""Starts lm-eval's own command from ours."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.harness import autoload, context


def run_lm_eval(arguments: Sequence[str]) -> None:
    autoload.install()
    from lm_eval.__main__ import cli_evaluate

    sys.argv = ["lm_eval", *arguments]
    cli_evaluate()


def dry_run_lm_eval(subcommand: context.DryRun, arguments: Sequence[str]) -> Any:
    """Return the result of `Evaluation.estimate` or `.fetch` for an `lm_eval` command line.

    lm-eval reads the arguments and picks the rows, so the result is for exactly that run.
    """
    os.environ.setdefault("LMEVAL_LOG_LEVEL", "ERROR")
    try:
        with context.set_context(context.dry_run, subcommand), redirect_stdout(io.StringIO()):
            run_lm_eval(["run", *arguments])
    except context.DryRunFinished as finished:
        return finished.result
    except SystemExit as stop:
        if stop.code:
            raise InputError("lm_eval refused these arguments. See lm_eval run --help.") from None
    raise context.no_task_error(subcommand)
