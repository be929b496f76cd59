"""A leaderboard's three files, and its text for the terminal."""

import json
from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.io.console import pluralize
from stepeval_ext.report.formats import Block, Heading, NumericCell, Table, as_markdown
from stepeval_ext.report.leaderboard.board import Board
from stepeval_ext.report.leaderboard.document import board_document
from stepeval_ext.report.leaderboard.folder import JSON_NAME
from stepeval_ext.report.leaderboard.layout import LEGEND, sheets_of
from stepeval_ext.report.leaderboard.sheets import Cell, Head
from stepeval_ext.report.page.theme import render

PAGE_NAME, MARKDOWN_NAME = "index.html", "leaderboard.md"
_HERE = Path(__file__).parent


def board_files(board: Board) -> dict[str, bytes]:
    """By name. They hold no time of writing, so the same runs always give the same bytes."""
    page = render(
        _HERE / "leaderboard.html",
        styles=[_HERE / "leaderboard.css"],
        scripts=[_HERE / "sorting.js"],
        sheets=[*sheets_of(board)],
        summary=summary(board),
        legend=LEGEND if board.rankings else "",
        downloads={"JSON": JSON_NAME, "Markdown": MARKDOWN_NAME},
    )
    return {
        JSON_NAME: f"{json.dumps(board_document(board), indent=2)}\n".encode(),
        MARKDOWN_NAME: f"# Leaderboard\n\n{as_markdown(board_blocks(board))}\n".encode(),
        PAGE_NAME: page,
    }


def summary(board: Board) -> str:
    systems = {place.name for ranking in board.rankings for place in ranking.places}
    tasks = {ranking.task for ranking in board.rankings}
    parts = [
        f"{pluralize(len(systems), 'system')} on {pluralize(len(tasks), 'task')}"
        if systems
        else "No run can be ranked",
        f"{pluralize(len(board.unranked), 'result')} not ranked" if board.unranked else "",
        f"{pluralize(len(board.skipped), 'file')} skipped" if board.skipped else "",
    ]
    return f"{'; '.join(filter(None, parts))}."


def board_blocks(board: Board) -> Iterator[Block]:
    yield summary(board)
    for sheet in sheets_of(board):
        yield Heading(sheet.title)
        rows = [[*map(_head_text, sheet.heads)], *([*map(_cell_text, row)] for row in sheet.rows)]
        yield Table(sheet.subtitle, rows, len(sheet.heads) if sheet.wordy else sheet.names_at + 1)
        yield from sheet.notes
    if board.rankings:
        yield LEGEND


def _head_text(head: Head) -> str:
    text = f"{head.text}: {head.detail}" if head.detail else head.text
    return f"{text} ({head.badge})" if head.badge else text


def _cell_text(cell: Cell) -> str:
    text = f"{', '.join(cell.badges)}: {cell.text}" if cell.badges else cell.text
    if cell.detail:
        return f"{text} ({cell.detail})"
    return text if cell.key is None else NumericCell(text)
