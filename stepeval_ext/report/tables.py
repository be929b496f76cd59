"""The paper's tables of one task, and the formatting of scores that all reports share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score, failure_rate
from stepeval_ext.io.console import MAX_COLUMNS, floor_percent, format_list, pluralize
from stepeval_ext.report.formats import terminal_grid, terminal_text
from stepeval_ext.stats.aggregate import Slice, coverage, iterations_of, score_slice
from stepeval_ext.stats.completeness import at_iteration
from stepeval_ext.stats.paired import PairedDifference

FEW_LANGUAGES = 4
"""Up to so many, each language may have columns or a table of its own."""
_DETAIL_SHOWN = 160
_FEW_ROWS = 40
_WIDEST_INTERVAL = 6
"""In standard errors. A usual 95% interval is about four of them wide."""


def paper_view(
    title: str,
    metric: Metric,
    items: Sequence[Item],
    outcomes: Sequence[Outcome],
    interval: bool = True,
) -> str:
    """Return a metric's scores at each iteration, by language and by label, for the terminal."""
    iterations = iterations_of(outcomes)
    headings = [iteration_heading(n) for n in iterations]

    def row(name: str, lang: str | None = None, label: str | None = None) -> list[str]:
        parts = (Slice(name, metric, n, lang, label) for n in iterations)
        return [name, *(score_cell(score_slice(part, items, outcomes), metric) for part in parts)]

    by_lang = [row(lang, lang=lang) for lang in sorted({item.lang for item in items}) if lang]
    by_label = [row(label, label=label) for label in sorted({i.label for i in items}) if label]
    by_lang.append(row("all"))
    interval_too = any("(" in cell for each in by_lang + by_label for cell in each[1:])
    errors = "± standard error" + " or (95% interval)" * interval_too
    blocks = [
        terminal_text(f"{title}: {metric.name} {errors}{chance_text(metric)}"),
        _narrow_grids([["language", *headings], *by_lang]),
    ]
    if by_label:
        blocks.append(_narrow_grids([["label", *headings], *by_label]))
    if interval:
        last = score_slice(Slice(metric.name, metric, iterations[-1]), items, outcomes)
        ends = score_interval(last, metric) if last else ""
        blocks.append(f"95% interval{at_iteration(iterations[-1])}: {ends or 'none'}")
    return "\n\n".join(blocks)


def _narrow_grids(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table, and divide its columns among several if it is too wide."""
    grid, middle = terminal_grid(rows), (len(rows[0]) + 1) // 2
    if len(rows[0]) <= 2 or len(grid.partition("\n")[0]) <= MAX_COLUMNS:
        return grid
    left, right = [row[:middle] for row in rows], [[row[0], *row[middle:]] for row in rows]
    return f"{_narrow_grids(left)}\n\n{_narrow_grids(right)}"


def failure_lines(title: str, outcomes: Iterable[Outcome]) -> list[str]:
    """Return a line for each cause of failure, with how it counts and some of its clips."""
    groups: defaultdict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.failure:
            groups[outcome.failure.fault, outcome.failure.cause].append(outcome)
    lines = []
    for (fault, cause), members in groups.items():
        names = [clip_name(outcome) for outcome in members]
        detail = members[0].failure.detail[:_DETAIL_SHOWN] if members[0].failure else ""
        lines.append(
            f"{title}: {pluralize(len(members), 'clip')} "
            f"{'scored as failed' if fault == 'system' else 'left out'}, {cause}"
            f"{f' ({detail!r})' if detail else ''}: {format_list(names)}"
        )
    return lines


def score_decimals(metric: Metric) -> int:
    """Return one decimal for a percentage, two for a rating, and three for a time or a cosine."""
    return 3 if metric.timed or metric.high == 1 else 1 if (metric.high or 0) > 10 else 2


def score_cell(score: Score | None, metric: Metric) -> str:
    """Return a score with its standard error, or with its interval if the two would disagree."""
    if score is None:
        return ""
    decimals = score_decimals(metric)
    value = f"{score.value:.{decimals}f}"
    if score.stderr is None or score.low is None or score.high is None:
        return value
    # On a few rows that happen to agree, the error is small and would make the score look certain.
    if _exceeds_error(score):
        return f"{value} ({score_interval(score, metric)})"
    return f"{value} ± {score.stderr:.{decimals}f}"


def why_so_wide(scores: Iterable[Score]) -> str:
    """Explain an interval that is far wider than the spread of its rows, if there is one."""
    is_wide = any(each.clips < _FEW_ROWS and _exceeds_error(each) for each in scores)
    return "With few rows an interval is wide, since it allows for rows unlike any seen." * is_wide


def _exceeds_error(score: Score) -> bool:
    if score.stderr is None or score.low is None or score.high is None:
        return False
    return not score.stderr or score.high - score.low > _WIDEST_INTERVAL * score.stderr


def score_interval(score: Score, metric: Metric) -> str:
    if score.low is None or score.high is None:
        return ""
    decimals = score_decimals(metric)
    return f"{score.low:.{decimals}f} to {score.high:.{decimals}f}"


def chance_text(metric: Metric) -> str:
    """Return the words that follow a score or its name, if the metric has a level of chance."""
    return "" if metric.chance is None else f" (chance {metric.chance:.{score_decimals(metric)}f})"


def rates_text(outcomes: Sequence[Outcome]) -> str:
    covered, failed = floor_percent(coverage(outcomes)), failure_rate(outcomes)
    return f"coverage {covered}%, failure_rate {failure_percent(failed)}%"


def failure_percent(percent: float) -> str:
    """Round up, so that a rare failure is never shown as none."""
    return f"{math.ceil(percent * 100 - 1e-9) / 100:g}"


def number_cell(value: float | None, metric: Metric, sign: str = "") -> str:
    """Format a value with one more decimal than a score has, because differences are small."""
    return "" if value is None else f"{value:{sign}.{score_decimals(metric) + 1}f}"


def interval_cell(difference: PairedDifference, metric: Metric) -> str:
    low, high = number_cell(difference.low, metric, "+"), number_cell(difference.high, metric, "+")
    return f"[{low}, {high}]" if low else "none"


def p_cell(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def iteration_heading(iteration: Iteration) -> str:
    return "all clips" if iteration is None else f"iter {iteration}"


def iteration_key(iteration: Iteration) -> str:
    return "unnumbered" if iteration is None else str(iteration)


def clip_name(outcome: Outcome) -> str:
    folder = "" if outcome.iteration is None else f"iter_{outcome.iteration}/"
    return folder + outcome.item_id
