"""`stepeval listen serve`: serving a listening test, and saving its answers."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import printable
from stepeval_ext.io.files import user_path

_LOOPBACK = "127.0.0.1"


def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that `listen make` wrote.")
    ],
    host: Annotated[
        str, typer.Option(help="The address to serve on. 0.0.0.0 lets other machines in.")
    ] = _LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    completion_code: Annotated[
        str | None,
        option("completion_code", "The code shown at the end. Default: one for each listener."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a listening test, and save each answer as it comes.

    Answers go to DIR/answers.jsonl, and each listener's completion code to DIR/listeners.log. No IP
    address is stored. The server can be killed and started again. A new listener gets the trials
    with the fewest answers. Whoever knows a listener's id can answer for that listener.
    """
    from stepeval_ext.listening import server
    from stepeval_ext.listening.key import ANSWERS_FILE

    # An unset shell variable must not open the test to the network, or change the code.
    for flag, value in {"--host": host, "--completion-code": completion_code}.items():
        if value is not None and not value.strip():
            raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    folder = user_path(folder)

    def started(url: str) -> None:
        answers = folder / ANSWERS_FILE
        lines = [f"serving {url}", f"Answers are saved in {answers}. Stop with Ctrl-C."]
        if host == _LOOPBACK:
            lines.append("Only this machine can open it. For others, add --host 0.0.0.0.")
        finish({"url": url, "answers": str(answers)}, printable("\n".join(lines)), as_json, None)
        sys.stdout.flush()

    server.serve(folder, host, port, completion_code, started)
