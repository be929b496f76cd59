"""Lays out a leaderboard's tables once, for the page, Markdown and the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.outcomes import Metric, Score, failure_rate
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.report.formats import Cell, Header, Table
from stepeval_ext.report.leaderboard.board import Leaderboard, Standing
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Rank, Ranking
from stepeval_ext.report.lm_eval_results import ReportedColumn, ReportedScore
from stepeval_ext.report.tables import FEW_LANGUAGES, failure_percent, score_cell, score_interval
from stepeval_ext.report.task_info import readable
from stepeval_ext.stats.aggregate import coverage
from stepeval_ext.stats.completeness import at_iteration, at_slice

_TIES_SHOWN = 3
# So many scores fit at 1280 px, beside a ranking's own columns and beside a name alone.
_EXTRA_SCORES, _SCORES_IN_A_TABLE = 2, 6
_ARROWS = {True: " ↑", False: " ↓", None: ""}
_REPORTED_BADGE = "reported, not recomputed"
_ONLY_SYSTEM_NOTE = "No other system here can be compared with this one, so it has no rank."

Links = Mapping[str, str]
"""The address of each run's report, by the run's file."""


_Column = tuple[Header, Sequence[Cell]]


def ranking_subject(ranking: Ranking) -> str:
    """Return words such as "Accuracy at iteration 3, in English"."""
    lang = f", in {language_name(ranking.lang)}" if ranking.lang else ""
    return f"{ranking.readable(ranking.part.metric)}{at_slice(ranking.part)}{lang}"


def ranking_table(ranking: Ranking, title: str, subtitle: str, links: Links) -> Table:
    metric, ranks = ranking.part.metric, ranking.ranks
    others = _other_columns(ranking)[:_EXTRA_SCORES]
    headers = [
        Header("Rank", descending=False),
        Header("System"),
        _metric_header(metric, ranking),
        Header("95% interval", descending=metric.higher_is_better),
        Header("Tied with"),
        *(header for header, _ in others),
        Header("Rows", descending=True),
        Header("Coverage", descending=True),
        Header("Failed clips", descending=False),
    ]
    rows = [
        [
            Cell(_rank_text(rank), key=rank.number),
            _name_cell(rank.candidate, links),
            _score_cell(rank.score, metric, _own_iteration(rank, ranking)),
            _interval_cell(rank, ranking),
            Cell(format_list(rank.tied_with, _TIES_SHOWN)),
            *(cells[n] for _, cells in others),
            Cell(f"{rank.score.clips:,}", key=rank.score.clips),
            *_rate_cells(rank),
        ]
        for n, rank in enumerate(ranks)
    ]
    notes = [*ranking.notes, *([_ONLY_SYSTEM_NOTE] if len(ranks) == 1 else [])]
    return Table(title, [headers, *rows], 2, subtitle, notes)


def more_scores_tables(ranking: Ranking) -> list[Table]:
    """Return the metrics that the ranking's own table has no room for."""
    names, columns = [rank.name for rank in ranking.ranks], _other_columns(ranking)[_EXTRA_SCORES:]
    return _side_by_side("Other scores", "The ranking does not use these.", names, columns)


def language_tables(rankings: Sequence[Ranking], links: Links) -> Iterator[Table]:
    """Yield each language's ranking. If there are many, each metric's stand side by side."""
    if len({each.lang for each in rankings}) <= FEW_LANGUAGES:
        yield from (ranking_table(each, ranking_subject(each), "", links) for each in rankings)
        return
    for metric in dict.fromkeys(each.part.name for each in rankings):
        own = [each for each in rankings if each.part.name == metric]
        names = list(dict.fromkeys(rank.name for each in own for rank in each.ranks))
        header = _metric_header(own[0].part.metric, own[0])
        columns = [
            (
                replace(header, text=language_name(each.lang or "")),
                [_ranked_cell(each, name) for name in names],
            )
            for each in own
        ]
        *first, last = _side_by_side(f"{header.text}, by language", "", names, columns)
        notes = dict.fromkeys(note for each in own for note in each.notes)
        yield from (*first, replace(last, notes=list(notes)))


def others_table(standing: Standing, links: Links) -> Table:
    headers = ["System", "Why it is not ranked", "Its own score"]
    rows = [
        [
            _name_cell(each.candidate, links),
            Cell(each.message, badges=list(each.reasons)),
            _own_score_cell(each),
        ]
        for each in standing.others
    ]
    subtitle = "Do not compare these scores with a ranking, or with each other."
    return Table("Not ranked", [headers, *rows], len(headers), subtitle)


def overview_tables(board: Leaderboard) -> list[Table]:
    """Return the main rankings side by side, and the scores that lm-eval reported."""
    ranked = [(each.title, each.main) for each in board.standings if each.main]
    names = [rank.name for _, main in ranked for rank in main.ranks]
    names = [*dict.fromkeys(names + sorted(x for cells in board.reported.values() for x in cells))]
    columns: list[_Column] = []
    for title, main in ranked:
        higher = main.part.metric.higher_is_better
        header = Header(title, ranking_subject(main) + _ARROWS[higher], descending=higher)
        columns.append((header, [_ranked_cell(main, name) for name in names]))
    for column, cells in board.reported.items():
        reported = [_reported_cell(cells.get(name)) for name in names]
        columns.append((_reported_header(column, board), reported))
    return _side_by_side("", "Each column is one task. Tasks are not averaged.", names, columns)


def skipped_table(board: Leaderboard) -> Table:
    rows = [("File", "Why"), *board.skipped.items()]
    return Table("", rows, 2, "These files could not be read as runs.")


def _side_by_side(
    title: str, subtitle: str, names: Sequence[str], columns: Sequence[_Column]
) -> list[Table]:
    """Return tables that fit the page, with a row for each name."""
    rows = zip(["System", *names], *([header, *cells] for header, cells in columns), strict=True)
    return Table(title, list(rows), subtitle=subtitle).parts(_SCORES_IN_A_TABLE) if columns else []


def _metric_header(metric: Metric, ranking: Ranking) -> Header:
    higher = metric.higher_is_better
    return Header(ranking.readable(metric) + _ARROWS[higher], descending=higher)


def _other_columns(ranking: Ranking) -> list[_Column]:
    scores = [{m.name: score for m, score in r.other_scores.items()} for r in ranking.ranks]
    metrics = {metric.name: metric for rank in ranking.ranks for metric in rank.other_scores}
    return [
        (_metric_header(metric, ranking), [_score_cell(each.get(name), metric) for each in scores])
        for name, metric in metrics.items()
    ]


def _name_cell(run: Candidate, links: Links) -> Cell:
    details = [f"{run.created:%Y-%m-%d}" if run.created else "", *run.result.conditions()]
    detail = ", ".join(filter(None, details))
    return Cell(run.result.name, detail=detail, link=links.get(run.file, ""))


def _score_cell(score: Score | None, metric: Metric, detail: str = "") -> Cell:
    if score is None:
        return Cell()
    # An interval that stands in for a standard error goes on the second line.
    text, _, interval = score_cell(score, metric).removesuffix(")").partition(" (")
    return Cell(text, ", ".join(filter(None, [interval, detail])), key=score.value)


def _own_score_cell(each: Exclusion) -> Cell:
    result = each.candidate.result
    rows = pluralize(len(result.task.items), "row")
    if not each.headline:
        return Cell(detail=rows)
    metric, score = each.headline
    subject = readable(metric.name) + at_iteration(result.iterations[-1])
    return _score_cell(score, metric, f"{subject}, {rows}")


def _own_iteration(rank: Rank, ranking: Ranking) -> str:
    return at_iteration(rank.iteration).strip() if ranking.part.own_last else ""


def _rate_cells(rank: Rank) -> list[Cell]:
    covered, failed = coverage(rank.clips), failure_rate(rank.clips)
    return [
        Cell(f"{floor_percent(covered)}%", key=covered),
        Cell(f"{failure_percent(failed)}%", key=failed),
    ]


def _rank_text(rank: Rank) -> str:
    return "–" if rank.number is None else f"{rank.number}{'=' if rank.tied_with else ''}"


def _interval_cell(rank: Rank, ranking: Ranking) -> Cell:
    score = rank.score
    if score.low is None or score.high is None:
        return Cell()
    ends = [x for r in ranking.ranks for x in (r.score.low, r.score.high) if x is not None]
    first, width = min(ends), max(ends) - min(ends)
    bar = None
    if width and len(ranking.ranks) > 1:
        low, value, high = (100 * (x - first) / width for x in (score.low, score.value, score.high))
        bar = low, value, high
    return Cell(score_interval(score, ranking.part.metric), key=score.value, bar=bar)


def _ranked_cell(ranking: Ranking, name: str) -> Cell:
    for rank in ranking.ranks:
        if rank.name == name:
            place = f"rank {_rank_text(rank)}" if rank.number else ""
            details = place, _own_iteration(rank, ranking), *rank.candidate.result.conditions()
            return _score_cell(rank.score, ranking.part.metric, ", ".join(filter(None, details)))
    return Cell()


def _reported_header(column: ReportedColumn, board: Leaderboard) -> Header:
    versions = {other.version for other in board.reported if other.task == column.task}
    parts = [
        column.metric,
        column.filter if column.filter != "none" else "",
        f"{column.shots}-shot" if column.shots else "",
        f"version {column.version or 'unknown'}" if len(versions) > 1 else "",
    ]
    detail = ", ".join(filter(None, parts)) + _ARROWS[column.higher_is_better]
    descending = column.higher_is_better is not False
    return Header(column.task, detail, badges=[_REPORTED_BADGE], descending=descending)


def _reported_cell(score: ReportedScore | None) -> Cell:
    if score is None:
        return Cell()
    text = f"{score.value:.4g}" + ("" if score.stderr is None else f" ± {score.stderr:.2g}")
    partial = f"only {score.rows:,} of {score.total_rows:,} rows" if score.partial else ""
    return Cell(text, partial, key=score.value)
