"""Writes a leaderboard as a page, as JSON and CSV, and as text for Markdown and the terminal."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepeval_ext.report.formats import Block, Heading, as_csv, as_markdown, markdown_text
from stepeval_ext.report.leaderboard import tables
from stepeval_ext.report.leaderboard.load import JSON_NAME, Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Rank, Ranking
from stepeval_ext.report.leaderboard.reasons import group_reasons
from stepeval_ext.report.leaderboard.sections import Site
from stepeval_ext.report.page.theme import PAGE_FOLDER, render_page
from stepeval_ext.stats.aggregate import clip_rates, clips_at

_PAGE_NAME, _MARKDOWN_NAME, _CSV_NAME = "index.html", "leaderboard.md", "leaderboard.csv"
_CSV_COLUMNS = (
    "task lang label main own_data subset group metric final iteration system rank value stderr "
    "low high rows coverage failure_rate file created signature"
).split()
# By whether a ranking is of one language, and of one label.
_RANKING_KEYS = {
    (False, False): "rankings",
    (True, False): "language_rankings",
    (False, True): "label_rankings",
    (True, True): "language_label_rankings",
}
_SCORES_IN_A_TEXT_TABLE = 6
_HERE = Path(__file__).parent


def leaderboard_files(site: Site) -> dict[str, bytes]:
    """Return the site's files by name. The same runs always give the same bytes."""
    document = leaderboard_document(site)
    rankings = (each for key in _RANKING_KEYS.values() for each in document[key])
    lines = (ranking | system for ranking in rankings for system in ranking["systems"])
    sheet = as_csv([_CSV_COLUMNS, *([line[name] for name in _CSV_COLUMNS] for line in lines)])
    markdown = as_markdown(leaderboard_blocks(site))
    downloads = {
        _CSV_NAME: f"{sheet}\n",
        JSON_NAME: f"{json.dumps(document, indent=2)}\n",
        _MARKDOWN_NAME: f"# {markdown_text(site.title)}\n\n{markdown}\n",
    }
    page = render_page(
        _HERE / "leaderboard.html",
        styles=[_HERE / "leaderboard.css"],
        scripts=[PAGE_FOLDER / "scripts" / "common.js", _HERE / "leaderboard.js"],
        site=site,
        tables=tables,
        downloads=downloads,
    )
    return {name: text.encode() for name, text in downloads.items()} | {_PAGE_NAME: page}


def leaderboard_blocks(site: Site) -> Iterator[Block]:
    yield site.summary
    if site.overview.body:
        yield Heading("All tasks")
        yield from site.overview.parts(_SCORES_IN_A_TEXT_TABLE)
    for section in site.sections:
        yield Heading(section.title)
        yield from filter(None, [section.standing.info.description, section.warning])
        yield from (tables.ranking_table(each, site.links) for each in section.finals)
        if section.is_main and section.standing.set_apart:
            yield tables.others_table(section.standing, site.links)
    if site.board.skipped:
        yield from (Heading("Skipped files"), tables.skipped_table(site.board))
    if site.glossary:
        yield Heading("How to read this")
        yield from (f"{term}: {meaning}" for term, meaning in site.glossary.items())


def leaderboard_document(site: Site) -> dict[str, Any]:
    board = site.board
    rankings: dict[str, list[dict[str, Any]]] = {key: [] for key in _RANKING_KEYS.values()}
    for ranking in board.rankings:
        key = _RANKING_KEYS[bool(ranking.lang), bool(ranking.label)]
        rankings[key].append(_ranking_json(ranking, site))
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
            {"task": each.task, **each.info.model_dump(), "title": each.title(each.main)}
            for each in board.standings
        ],
        **rankings,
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
        "subset": ranking.chosen_from.subset,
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
        found = group_reasons(run, first.chosen_from, same_rows=not run.partial)
        reasons = " ".join(found.values()) or "It ran a subset of the rows."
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
