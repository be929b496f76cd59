"""Writes a leaderboard as a page, as JSON and CSV, and as text for Markdown and the terminal."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepeval_ext.report.formats import Block, Heading, as_csv, as_markdown, markdown_text
from stepeval_ext.report.leaderboard.load import JSON_NAME, Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Rank, Ranking
from stepeval_ext.report.leaderboard.reasons import group_reasons
from stepeval_ext.report.leaderboard.sections import Site
from stepeval_ext.report.page.theme import render_page
from stepeval_ext.stats.aggregate import clip_rates, clips_at

_PAGE_NAME, _MARKDOWN_NAME, _CSV_NAME = "index.html", "leaderboard.md", "leaderboard.csv"
_CSV_COLUMNS = (
    "task lang label main own_data group metric final iteration system rank value stderr low high "
    "rows coverage failure_rate file created signature"
).split()
_HERE = Path(__file__).parent


def leaderboard_files(site: Site) -> dict[str, bytes]:
    """Return the site's files by name. The same runs always give the same bytes."""
    page = render_page(
        _HERE / "leaderboard.html",
        styles=[_HERE / "leaderboard.css"],
        scripts=[_HERE / "sorting.js"],
        site=site,
        downloads={"JSON": JSON_NAME, "CSV": _CSV_NAME, "Markdown": _MARKDOWN_NAME},
    )
    markdown = f"# {markdown_text(site.title)}\n\n{as_markdown(leaderboard_blocks(site))}\n"
    document = leaderboard_document(site)
    rankings = [*document["rankings"], *document["language_rankings"], *document["label_rankings"]]
    lines = (ranking | system for ranking in rankings for system in ranking["systems"])
    sheet = as_csv([_CSV_COLUMNS, *([line[name] for name in _CSV_COLUMNS] for line in lines)])
    return {
        JSON_NAME: f"{json.dumps(document, indent=2)}\n".encode(),
        _CSV_NAME: f"{sheet}\n".encode(),
        _MARKDOWN_NAME: markdown.encode(),
        _PAGE_NAME: page,
    }


def leaderboard_blocks(site: Site) -> Iterator[Block]:
    yield site.summary
    for section in site.sections:
        yield Heading(section.title)
        yield from filter(None, [section.description, section.warning])
        yield from (*section.tables, *section.more)
    if site.glossary:
        yield Heading("How to read this")
        yield from (f"{term}: {meaning}" for term, meaning in site.glossary.items())


def leaderboard_document(site: Site) -> dict[str, Any]:
    board, rankings = site.board, site.board.rankings
    by_task = sorted(board.standings, key=lambda each: each.task)
    reported = [
        {"system": system, **asdict(column)}
        | {name: getattr(score, name) for name in ("value", "stderr", "rows", "total_rows", "file")}
        | {"recomputed": False}
        for column, cells in board.reported.items()
        for system, score in sorted(cells.items())
    ]
    return {
        "title": site.title,
        "counts": site.counts,
        "tasks": [
            {"task": each.task, **each.info.model_dump(), "title": each.title}
            for each in board.standings
        ],
        "rankings": [
            _ranking_json(each, site) for each in rankings if not (each.lang or each.label)
        ],
        "language_rankings": [_ranking_json(each, site) for each in rankings if each.lang],
        "label_rankings": [_ranking_json(each, site) for each in rankings if each.label],
        "other_runs": [_exclusion_json(x, site) for each in board.standings for x in each.others],
        "reported": reported,
        "unranked": [_exclusion_json(x, site) for each in by_task for x in each.unranked],
        "skipped": [{"file": file, "message": text} for file, text in board.skipped.items()],
    }


def _ranking_json(ranking: Ranking, site: Site) -> dict[str, Any]:
    return {
        "task": ranking.task,
        "lang": ranking.lang,
        "label": ranking.label,
        "final": ranking.final,
        "main": any(each.main is ranking for each in site.board.standings),
        "own_data": ranking.chosen_from.own_data,
        "group": ranking.group,
        "metric": ranking.part.name,
        "iteration": ranking.part.iteration,
        "higher_is_better": ranking.part.metric.higher_is_better,
        "recomputed": ranking.recomputed,
        "notes": [*_group_note(ranking, site), *ranking.notes],
        "systems": [_rank_json(rank, site) for rank in ranking.ranks],
    }


def _group_note(ranking: Ranking, site: Site) -> Iterator[str]:
    (rankings,) = (each.rankings for each in site.board.standings if each.task == ranking.task)
    subject = ranking.lang, ranking.label
    first = next(each for each in rankings if (each.lang, each.label) == subject)
    if first.group != ranking.group:
        run = ranking.ranks[0].candidate
        reasons = " ".join(group_reasons(run, first.chosen_from).values())
        yield f"These runs cannot be compared with the first group. {run.result.name}: {reasons}"


def _rank_json(rank: Rank, site: Site) -> dict[str, Any]:
    return {
        "system": rank.name,
        "rank": rank.number,
        "tied_with": rank.tied_with,
        **{name: getattr(rank.score, name) for name in ("value", "stderr", "low", "high")},
        "rows": rank.score.clips,
        "other_metrics": {metric.name: score.value for metric, score in rank.other_scores.items()},
        "iteration": rank.iteration,
        **clip_rates(rank.clips),
        **_origin_json(rank.candidate, site),
    }


def _exclusion_json(each: Exclusion, site: Site) -> dict[str, Any]:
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
        **clip_rates(clips_at(candidate.result.task.outcomes, candidate.result.iterations[-1])),
        **_origin_json(candidate, site),
    }


def _origin_json(candidate: Candidate, site: Site) -> dict[str, Any]:
    return {
        "file": candidate.file,
        "report": site.links.get(candidate.file),
        "created": candidate.created and candidate.created.isoformat(),
        "signature": str(candidate.result.task.signature),
    }
