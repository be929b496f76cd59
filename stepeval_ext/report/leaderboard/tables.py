"""Lays out a leaderboard's tables once, for the page, Markdown and the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.outcomes import Metric, Score, failure_rate
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.report.formats import Cell, Header, Table
from stepeval_ext.report.leaderboard.board import Leaderboard, Standing
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Rank, Ranking
from stepeval_ext.report.leaderboard.reasons import judge_phrase
from stepeval_ext.report.lm_eval_results import ReportedColumn, ReportedScore
from stepeval_ext.report.tables import chance_text, failure_percent, score_cell, score_interval
from stepeval_ext.report.task_info import readable
from stepeval_ext.stats.aggregate import coverage
from stepeval_ext.stats.completeness import at_iteration, at_slice

_TIES_SHOWN = 3
_ARROWS = {True: " ↑", False: " ↓", None: ""}
_REPORTED_BADGE = "reported, not recomputed"
_ONLY_SYSTEM_NOTE = "No other system here can be compared with this one, so it has no rank."

Links = Mapping[str, str]
"""The address of each run's report, by the run's file."""

Column = tuple[Header, Mapping[str, Cell]]
"""A heading, and a cell for each system that has one."""


@dataclass(frozen=True)
class Ties(Cell):
    """Its text names the first few systems."""

    rest: Sequence[str] = ()


def ranking_subject(ranking: Ranking) -> str:
    """Return words such as "Accuracy at iteration 3"."""
    return ranking.readable(ranking.part.metric) + at_slice(ranking.part)


def ranking_table(ranking: Ranking, links: Links) -> Table:
    metric, ranks = ranking.part.metric, ranking.ranks
    others = {each.name: each for rank in ranks for each in rank.other_scores}
    headers = [
        Header("System"),
        Header("Rank", descending=False),
        _metric_header(metric, ranking),
        Header("95% interval", descending=metric.higher_is_better),
        Header("Tied with"),
        *(_metric_header(each, ranking) for each in others.values()),
        Header("Rows", descending=True),
        Header("Coverage", descending=True),
        Header("Failed clips", descending=False),
    ]

    def row(rank: Rank) -> list[Cell]:
        scores = {each.name: score for each, score in rank.other_scores.items()}
        covered, failed = coverage(rank.clips), failure_rate(rank.clips)
        return [
            _name_cell(rank.candidate, links),
            Cell(_rank_text(rank), key=rank.number),
            # Its interval has the next column.
            replace(_score_cell(rank.score, metric), detail=_own_iteration(rank, ranking)),
            _interval_cell(rank, ranking),
            Ties(format_list(rank.tied_with, _TIES_SHOWN), rest=rank.tied_with[_TIES_SHOWN:]),
            *(_score_cell(scores.get(name), each) for name, each in others.items()),
            Cell(f"{rank.score.clips:,}", key=rank.score.clips),
            Cell(f"{floor_percent(covered)}%", key=covered),
            Cell(f"{failure_percent(failed)}%", key=failed),
        ]

    notes = [*filter(None, [metric.note, *ranking.notes, _ONLY_SYSTEM_NOTE * (len(ranks) == 1)])]
    return Table("", [headers, *map(row, ranks)], subtitle=_conditions(ranking), notes=notes)


def _conditions(ranking: Ranking) -> str:
    task = ranking.ranks[0].candidate.result.task
    lang = f", in {language_name(ranking.lang)}" if ranking.lang else ""
    label = f", for the label {ranking.label}" if ranking.label else ""
    own = " of the benchmark's own data" if ranking.chosen_from.own_data else ""
    return (
        f"{ranking_subject(ranking)}{lang}{label}, on {pluralize(len(task.items), 'row')}{own}, "
        f"with {judge_phrase(task.signature.judge)}. "
        f"{'Higher' if ranking.part.metric.higher_is_better else 'Lower'} is better."
    )


def others_table(standing: Standing, links: Links) -> Table:
    headers = ["System", "Why", "Its own score"]
    rows = [
        [
            _name_cell(each.candidate, links),
            Cell(each.message, badges=list(each.reasons)),
            _own_score_cell(each),
        ]
        for each in standing.set_apart
    ]
    subtitle = "Do not compare these scores with a ranking, or with each other."
    return Table("Not ranked", [headers, *rows], len(headers), subtitle)


def overview_column(ranking: Ranking, title: str, link: str) -> Column:
    metric, cells = ranking.part.metric, {}
    for rank in ranking.ranks:
        place = f"rank {_rank_text(rank)}" if rank.number else ""
        details = place, _own_iteration(rank, ranking), *rank.candidate.result.conditions()
        cell = _score_cell(rank.score, metric, ", ".join(filter(None, details)))
        cells[rank.name] = replace(cell, mark="best" if rank.number == 1 else None)
    lang = f"in {language_name(ranking.lang)}" if ranking.lang else ""
    header, iteration = _metric_header(metric, ranking), at_iteration(ranking.part.iteration)
    detail = ", ".join(filter(None, [iteration.strip(), lang, header.detail]))
    return replace(header, above=(title,), detail=detail, link=link), cells


def overview_table(ranked: Sequence[Column], board: Leaderboard) -> Table:
    """Return the final scores side by side, and then the scores that lm-eval reported."""
    reported = [
        (_reported_header(column, board), {x: _reported_cell(cells[x]) for x in sorted(cells)})
        for column, cells in board.reported.items()
    ]
    columns = [*ranked, *reported]
    names = dict.fromkeys(name for _, cells in columns for name in cells)
    rows = [[Cell(name), *(cells.get(name, Cell()) for _, cells in columns)] for name in names]
    headers = [Header("System"), *(header for header, _ in columns)]
    subtitle = "Each system's final scores. Tasks are not averaged."
    return Table("", [headers, *rows], subtitle=subtitle)


def skipped_table(board: Leaderboard) -> Table:
    rows = [("File", "Why"), *board.skipped.items()]
    return Table("", rows, 2, "These files could not be read as runs.")


def _metric_header(metric: Metric, ranking: Ranking) -> Header:
    higher, chance = metric.higher_is_better, chance_text(metric).strip(" ()")
    return Header(ranking.readable(metric) + _ARROWS[higher], detail=chance, descending=higher)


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


def _reported_header(column: ReportedColumn, board: Leaderboard) -> Header:
    versions = {other.version for other in board.reported if other.task == column.task}
    parts = [
        column.metric,
        column.filter if column.filter != "none" else "",
        f"{column.shots}-shot" if column.shots else "",
        f"version {column.version or 'unknown'}" if len(versions) > 1 else "",
    ]
    text = ", ".join(filter(None, parts)) + _ARROWS[column.higher_is_better]
    descending = column.higher_is_better is not False
    return Header(text, above=(column.task,), badges=[_REPORTED_BADGE], descending=descending)


def _reported_cell(score: ReportedScore) -> Cell:
    text = f"{score.value:.4g}" + ("" if score.stderr is None else f" ± {score.stderr:.2g}")
    partial = f"only {score.rows:,} of {score.total_rows:,} rows" if score.partial else ""
    return Cell(text, partial, key=score.value)
