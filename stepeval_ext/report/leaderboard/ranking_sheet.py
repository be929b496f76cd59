"""One ranking as a table."""

from typing import Literal

from stepeval_ext.core.outcomes import Metric
from stepeval_ext.io.console import floor_percent, format_list
from stepeval_ext.report.leaderboard.ranking import Place, Ranking
from stepeval_ext.report.leaderboard.sheets import Cell, Head, Sheet
from stepeval_ext.report.tables import decimals_of, score_cell

_TIES_SHOWN = 5
_ALONE = "No other system compares with this one here, so it has no rank."


def ranking_sheet(ranking: Ranking) -> Sheet:
    metric, places, others = ranking.part.metric, ranking.places, ranking.other_metrics
    heads = [
        Head("rank", best="low"),
        Head("system"),
        _metric_head(metric),
        Head("95% interval", best=best(metric.higher_is_better)),
        Head("tied with"),
        *map(_metric_head, others),
        Head("coverage", best="high"),
        Head("protocol"),
        Head("date"),
    ]
    rows = [
        [
            Cell(rank_text(place), place.rank),
            Cell(place.name),
            Cell(score_cell(place.score, metric), place.score.value),
            _interval_cell(place, ranking),
            Cell(format_list(place.tied_with, _TIES_SHOWN)),
            *(_other_cell(place, other) for other in others),
            *_origin_cells(place),
        ]
        for place in places
    ]
    source = "the verdicts" if ranking.recomputed else "each clip's stored value"
    return Sheet(
        ranking.task,
        f"{ranking.subject}, judge {places[0].candidate.entry.task.signature.judge}. "
        f"Score ± standard error, recomputed from {source}",
        heads,
        rows,
        names_at=1,
        notes=[*ranking.notes, *([_ALONE] if len(places) == 1 else [])],
        fine_print=[
            f"{p.name}: {p.candidate.file}, signature {p.candidate.entry.task.signature}"
            for p in places
        ],
    )


def rank_text(place: Place) -> str:
    return "–" if place.rank is None else f"{place.rank}{'=' if place.tied_with else ''}"


def arrow(higher_is_better: bool | None) -> str:
    return {True: " ↑", False: " ↓", None: ""}[higher_is_better]


def best(higher_is_better: bool) -> Literal["high", "low"]:
    return "high" if higher_is_better else "low"


def _metric_head(metric: Metric) -> Head:
    return Head(metric.name + arrow(metric.higher_is_better), best=best(metric.higher_is_better))


def _interval_cell(place: Place, ranking: Ranking) -> Cell:
    score, decimals = place.score, decimals_of(ranking.part.metric)
    if score.low is None or score.high is None:
        return Cell()
    ends = [x for p in ranking.places for x in (p.score.low, p.score.high) if x is not None]
    first, width = min(ends), max(ends) - min(ends)
    span = None
    if width and len(ranking.places) > 1:
        low, value, high = (100 * (x - first) / width for x in (score.low, score.value, score.high))
        span = low, value, high
    return Cell(f"{score.low:.{decimals}f} to {score.high:.{decimals}f}", score.value, span=span)


def _other_cell(place: Place, metric: Metric) -> Cell:
    score = next((score for m, score in place.others.items() if m.name == metric.name), None)
    return Cell(score_cell(score, metric), score.value if score else None)


def _origin_cells(place: Place) -> list[Cell]:
    entry, created = place.candidate.entry, place.candidate.created
    signature = entry.task.signature
    voices = "" if signature.voices == "unknown" else f"{signature.voices} voices"
    return [
        Cell(f"{floor_percent(entry.coverage)}%", entry.coverage),
        Cell(signature.protocol, detail=voices),
        Cell(created.date().isoformat(), created.timestamp()) if created else Cell(),
    ]
