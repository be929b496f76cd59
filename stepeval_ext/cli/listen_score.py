"""`stepeval listen score`: the listeners' scores, and the judge's corrected by them."""

from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.io.console import warn

# For the commands that show a test's scores beside those of its runs.
ListenersFlag = Annotated[
    list[Path] | None, option("listeners", "A listening test of these runs. Once for each test.")
]


def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The test's folder.")],
    answers: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[ANSWERS]...",
            help="More files with listener, trial and answer, or folders of them. Those in "
            "DIR/answers, and what `listen serve` saved, are always read.",
        ),
    ] = None,
    head_to_head: Annotated[
        Path | None,
        option("head_to_head", "For ab: a file with what `compare --head_to_head --json` printed."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Give the listeners' scores, and correct the judge's by them."""
    from stepeval_ext.listening.render import results_document, results_text
    from stepeval_ext.listening.results import read_results

    results = read_results(folder, answers or (), head_to_head)
    for warning in results.warnings():
        warn(warning)
    finish(results_document(results), results_text(results), as_json, results.incomplete())
