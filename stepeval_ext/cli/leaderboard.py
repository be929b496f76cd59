"""`stepeval leaderboard`: a folder of runs as a static site, JSON, CSV and Markdown."""

from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import CacheDirFlag, checked_min_coverage, settings_from
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.files import require_writable, user_path, write_atomically
from stepeval_ext.report.formats import as_terminal


def leaderboard(
    runs: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of runs, at any depth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write in.")],
    title: Annotated[str, option("title", "The page's title. Default: Leaderboard.")] = "",
    judge: Annotated[
        str | None,
        option("judge", "The main ranking's judge or its model. Default: that of most systems."),
    ] = None,
    reports: Annotated[
        bool, option("reports", "Publish a report for each run, with some of its clips.")
    ] = False,
    task_info: Annotated[
        Path | None, option("task_info", "A JSON file with tasks' titles, descriptions and data.")
    ] = None,
    min_coverage: Annotated[
        float | None,
        option("min_coverage", "A percentage. Default: 98, or a run's own if that is higher."),
    ] = None,
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank the runs in a folder, and write a static site, JSON, CSV and Markdown."""
    from stepeval_ext.report.leaderboard import load, render, sections
    from stepeval_ext.report.leaderboard.board import build_leaderboard
    from stepeval_ext.report.leaderboard.reports import publish_reports, remove_old_reports

    folder, site = user_path(runs), user_path(output)
    if not folder.is_dir():
        raise InputError(f"{runs} is not a folder. Give the folder that holds the runs' records.")
    if site.is_file() or (site.suffix.lower() in (".html", ".json", ".md") and not site.is_dir()):
        raise InputError(f"-o is {output}, which names a file. Give a folder, such as site.")

    contents = load.read_folder(folder, checked_min_coverage(min_coverage))
    board = build_leaderboard(contents, judge, task_info and user_path(task_info))
    for warning in board.warnings():
        warn(warning)
    if not (board.standings or board.reported):
        # An empty board must not replace a published one.
        raise InputError(
            f"{runs} holds no run that can be read, so nothing was written. Give a folder with "
            "record_*.json files in it, such as the --output_path of your runs."
        )

    require_writable(site, "Choose another place with -o.")
    links = {}
    if reports:  # only on request, since a report publishes clips
        cache = settings_from(cache_dir=cache_dir).cache_dir
        links = publish_reports(folder, contents.candidates, site, cache)
    content = sections.Site(title.strip() or "Leaderboard", board, links)
    files = render.leaderboard_files(content)
    for name, data in files.items():
        write_atomically(site / name, data)
    remove_old_reports(site, links.values())
    hint = "" if reports else ". To link a report for each run, add --reports"
    notice(f"wrote {', '.join(files)} in {site}{hint}")
    text = as_terminal(render.leaderboard_blocks(content))
    finish(render.leaderboard_document(content), text, as_json, incomplete=None)
