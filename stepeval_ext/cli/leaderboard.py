"""`stepeval leaderboard`: a folder of runs as a static site, JSON and Markdown."""

from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import checked_min_coverage
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.files import require_writable, user_path, write_atomically
from stepeval_ext.report.formats import as_terminal


def leaderboard(
    runs: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of runs, at any depth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write in.")],
    min_coverage: Annotated[
        float | None,
        option("min_coverage", "A percentage. Default: 98, or a run's own if that is higher."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank the runs in a folder, and write a static site, JSON and Markdown."""
    from stepeval_ext.report.leaderboard import load, ranking, render

    folder, site = user_path(runs), user_path(output)
    if not folder.is_dir():
        raise InputError(f"{runs} is not a folder. Give the folder that holds the runs' records.")
    if site.is_file() or (site.suffix.lower() in (".html", ".json", ".md") and not site.is_dir()):
        raise InputError(f"-o is {output}, which names a file. Give a folder, such as site.")

    board = ranking.build_leaderboard(load.read_folder(folder, checked_min_coverage(min_coverage)))
    for warning in board.warnings():
        warn(warning)
    if not (board.systems or board.unranked):
        # An empty board must not replace a published one.
        raise InputError(
            f"{runs} holds no run that can be read, so nothing was written. Give a folder with "
            "record_*.json files in it, such as the --output_path of your runs."
        )
    require_writable(site, "Choose another place with -o.")
    files = render.leaderboard_files(board)
    for name, data in files.items():
        write_atomically(site / name, data)
    notice(f"wrote {', '.join(files)} in {site}")
    text = as_terminal(render.leaderboard_blocks(board))
    finish(render.leaderboard_document(board), text, as_json, incomplete=None)
