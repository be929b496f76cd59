"""Lays out a leaderboard's tables once, for the page, Markdown and the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.console import floor_percent, format_list
from stepeval_ext.report.leaderboard.lm_eval_results import ReportedColumn, ReportedScore
from stepeval_ext.report.leaderboard.ranking import Exclusion, Leaderboard, Rank, Ranking
from stepeval_ext.report.tables import failure_percent, score_cell, score_interval
from stepeval_ext.stats.completeness import at_iteration

_TIES_SHOWN = 5
_ARROWS = {True: " ↑", False: " ↓", None: ""}
_REPORTED_BADGE = "reported, not recomputed"
_ONLY_SYSTEM_NOTE = "No other system here can be compared with this one, so it has no rank."


@dataclass(frozen=True)
class ColumnHeader:
    text: str
    detail: str = ""
    descending: bool | None = None
    """Whether the highest number comes first when it is sorted. None for a text column."""
    badge: str = ""


@dataclass(frozen=True)
class Cell:
    text: str = ""
    key: float | None = None
    """The number to sort by. A cell with a key holds no text from users."""
    detail: str = ""
    badges: Sequence[str] = ()
    bar: tuple[float, float, float] | None = None
    """The start, score and end of an interval, as percentages of the bar's width."""


@dataclass(frozen=True)
class TableView:
    title: str
    subtitle: str
    headers: Sequence[ColumnHeader]
    rows: Sequence[Sequence[Cell]]
    name_column: int = 0
    """The column that names each row."""
    notes: Sequence[str] = ()
    footnotes: Sequence[str] = ()

    @property
    def text_only(self) -> bool:
        """Whether it has no numeric column."""
        return all(header.descending is None for header in self.headers)


def leaderboard_tables(board: Leaderboard) -> Iterator[TableView]:
    for lang in dict.fromkeys([None, *(ranking.lang for ranking in board.rankings)]):
        rankings = [ranking for ranking in board.rankings if ranking.lang == lang]
        part = replace(board, rankings=rankings, reported={} if lang else board.reported)
        if len(rankings) > 1 or part.reported:
            yield _overview_table(part, _title("All tasks", lang))
        yield from map(_ranking_table, rankings)
    if board.unranked:
        headers = [ColumnHeader(name) for name in ("system", "task", "reason", "score", "file")]
        subtitle = "These scores cannot be compared with the rankings, or with each other"
        yield TableView("Not ranked", subtitle, headers, [*map(_unranked_row, board.unranked)])
    if board.skipped:
        headers = [ColumnHeader("file"), ColumnHeader("why")]
        rows = [[Cell(file), Cell(message)] for file, message in board.skipped.items()]
        yield TableView("Skipped", "Files that could not be used", headers, rows)


def _title(subject: str, lang: str | None) -> str:
    return f"{subject}, language {lang}" if lang else subject


def _overview_table(board: Leaderboard, title: str) -> TableView:
    headers = [ColumnHeader("system")]
    for ranking in board.rankings:
        higher = ranking.part.metric.higher_is_better
        headers.append(ColumnHeader(ranking.task, _subject(ranking) + _ARROWS[higher], higher))
    headers += [_reported_header(column, board) for column in board.reported]
    rows = [
        [
            Cell(name),
            *(_ranked_cell(ranking, name) for ranking in board.rankings),
            *(_reported_cell(cells.get(name)) for cells in board.reported.values()),
        ]
        for name in board.systems
    ]
    return TableView(title, "Score ± standard error. Tasks are not averaged", headers, rows)


def _ranked_cell(ranking: Ranking, name: str) -> Cell:
    for rank in ranking.ranks:
        if rank.name == name:
            text = score_cell(rank.score, ranking.part.metric)
            return Cell(text, rank.score.value, f"rank {_rank_text(rank)}" if rank.number else "")
    return Cell()


def _reported_header(column: ReportedColumn, board: Leaderboard) -> ColumnHeader:
    versions = {other.version for other in board.reported if other.task == column.task}
    parts = [
        column.metric,
        column.filter if column.filter != "none" else "",
        f"{column.shots}-shot" if column.shots else "",
        f"version {column.version or 'unknown'}" if len(versions) > 1 else "",
    ]
    detail = ", ".join(filter(None, parts)) + _ARROWS[column.higher_is_better]
    return ColumnHeader(column.task, detail, column.higher_is_better is not False, _REPORTED_BADGE)


def _reported_cell(score: ReportedScore | None) -> Cell:
    if score is None:
        return Cell()
    text = f"{score.value:.4g}" + ("" if score.stderr is None else f" ± {score.stderr:.2g}")
    partial = f"only {score.rows:,} of {score.total_rows:,} rows" if score.partial else ""
    return Cell(text, score.value, partial)


def _unranked_row(each: Exclusion) -> list[Cell]:
    result, score = each.candidate.result, Cell()
    if each.headline:
        metric, headline = each.headline
        score = Cell(score_cell(headline, metric), headline.value, metric.name)
    reason = Cell(each.message, badges=list(each.reasons))
    task = _title(result.task.name, each.candidate.lang)
    return [Cell(result.name), Cell(task), reason, score, Cell(each.candidate.file)]


def _ranking_table(ranking: Ranking) -> TableView:
    metric, ranks = ranking.part.metric, ranking.ranks
    others = {other.name: other for rank in ranks for other in rank.other_scores}.values()
    headers = [
        ColumnHeader("rank", descending=False),
        ColumnHeader("system"),
        _metric_header(metric),
        ColumnHeader("95% interval", descending=metric.higher_is_better),
        ColumnHeader("tied with"),
        *map(_metric_header, others),
        ColumnHeader("coverage", descending=True),
        ColumnHeader("failure_rate", descending=False),
        ColumnHeader("protocol"),
        ColumnHeader("date"),
    ]
    rows = [
        [
            Cell(_rank_text(rank), rank.number),
            Cell(rank.name),
            Cell(score_cell(rank.score, metric), rank.score.value),
            _interval_cell(rank, ranking),
            Cell(format_list(rank.tied_with, _TIES_SHOWN)),
            *(_other_cell(rank, other) for other in others),
            *_origin_cells(rank),
        ]
        for rank in ranks
    ]
    source = "the verdicts" if ranking.recomputed else "each clip's stored value"
    return TableView(
        _title(ranking.task, ranking.lang),
        f"{_subject(ranking)}, judge {ranks[0].candidate.result.task.signature.judge}. "
        f"Score ± standard error, recomputed from {source}",
        headers,
        rows,
        name_column=1,
        notes=[*ranking.notes, *([_ONLY_SYSTEM_NOTE] if len(ranks) == 1 else [])],
        footnotes=[
            f"{rank.name}: {rank.candidate.file}, signature {rank.candidate.result.task.signature}"
            for rank in ranks
        ],
    )


def _rank_text(rank: Rank) -> str:
    return "–" if rank.number is None else f"{rank.number}{'=' if rank.tied_with else ''}"


def _subject(ranking: Ranking) -> str:
    group = f", group {ranking.group}" if ranking.group > 1 else ""
    return f"{ranking.part.name}{at_iteration(ranking.part.iteration)}{group}"


def _metric_header(metric: Metric) -> ColumnHeader:
    return ColumnHeader(
        metric.name + _ARROWS[metric.higher_is_better], descending=metric.higher_is_better
    )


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
    return Cell(score_interval(score, ranking.part.metric), score.value, bar=bar)


def _other_cell(rank: Rank, metric: Metric) -> Cell:
    score = next((score for m, score in rank.other_scores.items() if m.name == metric.name), None)
    return Cell(score_cell(score, metric), score.value if score else None)


def _origin_cells(rank: Rank) -> list[Cell]:
    result, created = rank.candidate.result, rank.candidate.created
    signature, failed = result.task.signature, result.task.failure_rate
    voices = "" if signature.voices == "unknown" else f"{signature.voices} voices"
    return [
        Cell(f"{floor_percent(result.coverage)}%", result.coverage),
        Cell(f"{failure_percent(failed)}%", failed),
        Cell(signature.protocol, detail=voices),
        Cell(created.date().isoformat(), created.timestamp()) if created else Cell(),
    ]
