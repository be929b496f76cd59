"""How every subcommand ends: its result on standard output, its errors on standard error."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from stepeval_ext.io.console import notice

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, and nothing else.")
]


def option(name: str, help: str) -> Any:
    """Define a flag that may be written with underscores, as the benchmark does, or dashes."""
    spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
    return typer.Option(*spellings, help=help, show_default=False)


TasksFlag = Annotated[
    list[str] | None,
    option("tasks", "Tasks, groups or last words, as seed_tts,emotion. Default: all."),
]


def split_list(given: str | Sequence[str] | None) -> list[str]:
    """Return the words of a flag's value, or of all its values if it may be repeated."""
    return re.findall(r"[^\s,:]+", given if isinstance(given, str) else " ".join(given or ()))


def finish(document: Mapping[str, Any], text: str, as_json: bool, incomplete: str | None) -> None:
    """Print the result. If there is a reason why it is `incomplete`, say it and exit with 1."""
    print(json.dumps(document, indent=2) if as_json else text)
    if incomplete:
        notice(f"error: {incomplete}")
        raise typer.Exit(1)
