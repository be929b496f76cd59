"""The `stepeval` command."""

import json
import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from stepeval_ext.cli import (
    audit,
    cache,
    compare,
    estimate,
    fetch,
    gate,
    leaderboard,
    listen,
    rejudge,
    report,
    run,
    table,
)
from stepeval_ext.core.errors import IncompleteError, InputError, StepevalError
from stepeval_ext.core.plugins import load_plugin
from stepeval_ext.core.secrets import redact
from stepeval_ext.io.console import escape_unencodable_output, notice

ENTRY_POINTS = "stepeval.commands"
_INTERRUPTED = 130  # typer's status after Ctrl-C
# For subcommands that pass arguments on to lm_eval.
_PASS_UNKNOWN = {"allow_extra_args": True, "ignore_unknown_options": True}
_PASS_ALL = {**_PASS_UNKNOWN, "allow_interspersed_args": False, "help_option_names": []}

app = typer.Typer(
    help="Tools around stepeval's lm-eval tasks. To run a task, use lm_eval.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show local variables, such as a key
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command()(compare.compare)
app.command()(table.table)
app.command()(audit.audit)
app.command()(report.report)
app.command()(leaderboard.leaderboard)
app.command()(gate.gate)
app.command()(rejudge.rejudge)
app.add_typer(cache.app, name="cache")
app.add_typer(listen.app, name="listen")
app.command(context_settings=_PASS_UNKNOWN)(estimate.estimate)
app.command(context_settings=_PASS_UNKNOWN)(fetch.fetch)
app.command(context_settings=_PASS_ALL)(run.run)


def add_suite_commands(first_argument: str = "--help") -> None:
    """Add the suites' own commands. Only the one that is named is imported, if one is."""
    added = {command.name for command in app.registered_commands}
    for point in entry_points(group=ENTRY_POINTS):
        if point.name not in added and first_argument in (point.name, "--help", "-h"):
            app.command(point.name)(load_plugin(point))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stepeval {version('stepeval')}")
        raise typer.Exit


@app.callback()
def _options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Options that come before the subcommand."""


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    failure: StepevalError
    escape_unencodable_output()
    try:
        add_suite_commands(arguments[0])
        status = app(arguments, prog_name="stepeval", standalone_mode=False)
        if status != _INTERRUPTED:
            sys.exit(status)
        failure = IncompleteError("interrupted. Run the same command to continue.")
    except typer.TyperException as error:
        failure = InputError(f"{error.format_message()} See stepeval --help.")
    except StepevalError as error:
        failure = error
    message = redact(str(failure))
    notice(f"error: {message}")
    if "--json" in arguments:
        print(json.dumps({"error": message}))
    sys.exit(failure.exit_status)
