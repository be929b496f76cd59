"""`stepeval run`."""

import typer

from stepeval_ext.harness.launch import run_lm_eval


def run(context: typer.Context) -> None:
    """Run lm_eval with stepeval's tasks registered, for installs that read no .pth file."""
    run_lm_eval(context.args)
