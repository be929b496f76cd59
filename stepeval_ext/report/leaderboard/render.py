"""Writes a leaderboard as a page, as JSON, and as text for Markdown and the terminal."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepeval_ext.io.console import pluralize
from stepeval_ext.report.formats import Block, Heading, NumericCell, Table, as_markdown
from stepeval_ext.report.leaderboard.load import JSON_NAME, Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Leaderboard, Rank, Ranking
from stepeval_ext.report.leaderboard.tables import Cell, ColumnHeader, leaderboard_tables
from stepeval_ext.report.page.theme import render_page
from stepeval_ext.stats.aggregate import clip_rates

_PAGE_NAME, _MARKDOWN_NAME = "index.html", "leaderboard.md"
_HERE = Path(__file__).parent
_LEGEND = (
    "A rank is one more than the number of systems shown to be better, by a paired test at 5% "
    "that allows for the number of pairs (Holm). = marks a system that the test cannot separate "
    "from some other. Two systems that are tied with a third need not be tied with each other. "
    "Where a standard error is zero, the score's 95% interval is shown instead."
)


def leaderboard_files(board: Leaderboard) -> dict[str, bytes]:
    """Return the site's files by name. The same runs always give the same bytes."""
    page = render_page(
        _HERE / "leaderboard.html",
        styles=[_HERE / "leaderboard.css"],
        scripts=[_HERE / "sorting.js"],
        tables=[*leaderboard_tables(board)],
        summary=_summary(board),
        legend=_LEGEND if board.rankings else "",
        downloads={"JSON": JSON_NAME, "Markdown": _MARKDOWN_NAME},
    )
    return {
        JSON_NAME: f"{json.dumps(leaderboard_document(board), indent=2)}\n".encode(),
        _MARKDOWN_NAME: f"# Leaderboard\n\n{as_markdown(leaderboard_blocks(board))}\n".encode(),
        _PAGE_NAME: page,
    }


def _summary(board: Leaderboard) -> str:
    systems = {rank.name for ranking in board.rankings for rank in ranking.ranks}
    tasks = {ranking.task for ranking in board.rankings}
    parts = [
        f"{pluralize(len(systems), 'system')} on {pluralize(len(tasks), 'task')}"
        if systems
        else "No run can be ranked",
        f"{pluralize(len(board.unranked), 'result')} not ranked" if board.unranked else "",
        f"{pluralize(len(board.skipped), 'file')} skipped" if board.skipped else "",
    ]
    return f"{'; '.join(filter(None, parts))}."


def leaderboard_blocks(board: Leaderboard) -> Iterator[Block]:
    yield _summary(board)
    for table in leaderboard_tables(board):
        yield Heading(table.title)
        rows = [
            [*map(_header_text, table.headers)],
            *([*map(_cell_text, row)] for row in table.rows),
        ]
        text_columns = len(table.headers) if table.text_only else table.name_column + 1
        yield Table(table.subtitle, rows, text_columns)
        yield from table.notes
    if board.rankings:
        yield _LEGEND


def _header_text(header: ColumnHeader) -> str:
    text = f"{header.text}: {header.detail}" if header.detail else header.text
    return f"{text} ({header.badge})" if header.badge else text


def _cell_text(cell: Cell) -> str:
    text = f"{', '.join(cell.badges)}: {cell.text}" if cell.badges else cell.text
    if cell.detail:
        return f"{text} ({cell.detail})"
    return text if cell.key is None else NumericCell(text)


def leaderboard_document(board: Leaderboard) -> dict[str, Any]:
    reported = [
        {"system": system, **asdict(column)}
        | {name: getattr(score, name) for name in ("value", "stderr", "rows", "total_rows", "file")}
        | {"recomputed": False}
        for column, cells in board.reported.items()
        for system, score in sorted(cells.items())
    ]
    return {
        "rankings": [_ranking_json(ranking) for ranking in board.rankings if not ranking.lang],
        "language_rankings": [_ranking_json(each) for each in board.rankings if each.lang],
        "reported": reported,
        "unranked": [_exclusion_json(each) for each in board.unranked],
        "skipped": [{"file": file, "message": text} for file, text in board.skipped.items()],
    }


def _ranking_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "task": ranking.task,
        "lang": ranking.lang,
        "group": ranking.group,
        "metric": ranking.part.name,
        "iteration": ranking.part.iteration,
        "higher_is_better": ranking.part.metric.higher_is_better,
        "recomputed": ranking.recomputed,
        "notes": ranking.notes,
        "systems": [_rank_json(rank) for rank in ranking.ranks],
    }


def _rank_json(rank: Rank) -> dict[str, Any]:
    return {
        "system": rank.name,
        "rank": rank.number,
        "tied_with": rank.tied_with,
        **{name: getattr(rank.score, name) for name in ("value", "stderr", "low", "high")},
        "rows": rank.score.clips,
        "other_metrics": {metric.name: score.value for metric, score in rank.other_scores.items()},
        **_origin_json(rank.candidate),
    }


def _exclusion_json(each: Exclusion) -> dict[str, Any]:
    candidate = each.candidate
    metric, score = each.headline or (None, None)
    return {
        "system": candidate.result.name,
        "task": candidate.result.task.name,
        "lang": candidate.lang,
        "reasons": list(each.reasons),
        "message": each.message,
        "metric": metric and metric.name,
        "value": score and score.value,
        **_origin_json(candidate),
    }


def _origin_json(candidate: Candidate) -> dict[str, Any]:
    return {
        **clip_rates(candidate.result.task.outcomes),
        "file": candidate.file,
        "created": candidate.created and candidate.created.isoformat(),
        "signature": str(candidate.result.task.signature),
    }
