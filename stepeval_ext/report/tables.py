"""The paper's view of a task, for the terminal: iterations by language, and by label."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.io.console import format_list, pluralize
from stepeval_ext.report.escaping import terminal_text
from stepeval_ext.report.formats import terminal_grid
from stepeval_ext.stats.aggregate import Slice, iterations_of, score_slice

_DETAIL_SHOWN = 160


def paper_view(
    title: str, metric: Metric, items: Sequence[Item], outcomes: Sequence[Outcome]
) -> str:
    iterations = iterations_of(outcomes)
    headings = ["all clips" if n is None else f"iter {n}" for n in iterations]

    def row(name: str, members: Sequence[Item]) -> list[str]:
        scores = [score_slice(Slice(name, metric, n), members, outcomes) for n in iterations]
        return [name, *(score_cell(score, metric) for score in scores)]

    by_lang = [row(lang, members) for lang, members in _groups(items, "lang") if lang]
    by_label = [row(label, members) for label, members in _groups(items, "label") if label]
    return "\n\n".join(
        [
            terminal_text(f"{title}: {metric.name} ± standard error"),
            terminal_grid([["language", *headings], *by_lang, row("all", items)]),
            *([terminal_grid([["label", *headings], *by_label])] if by_label else []),
        ]
    )


def failure_lines(title: str, outcomes: Iterable[Outcome]) -> list[str]:
    """A line for each cause, with how it counts and some of the clips that it hit."""
    groups: defaultdict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.failure:
            groups[outcome.failure.fault, outcome.failure.cause].append(outcome)
    lines = []
    for (fault, cause), members in groups.items():
        names = [
            o.item_id if o.iteration is None else f"iter_{o.iteration}/{o.item_id}" for o in members
        ]
        detail = members[0].failure.detail[:_DETAIL_SHOWN] if members[0].failure else ""
        lines.append(
            f"{title}: {pluralize(len(members), 'clip')} "
            f"{'scored as failed' if fault == 'system' else 'left out'}, {cause}"
            f"{f' ({detail!r})' if detail else ''}: {format_list(names)}"
        )
    return lines


def _groups(items: Sequence[Item], field: str) -> list[tuple[str, list[Item]]]:
    groups: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[getattr(item, field)].append(item)
    return sorted(groups.items())


def decimals_of(metric: Metric) -> int:
    """One decimal suits a percentage, and two a rating."""
    return 1 if (metric.high or 0) > 10 else 2


def score_cell(score: Score | None, metric: Metric) -> str:
    if score is None:
        return ""
    decimals = decimals_of(metric)
    error = "" if score.stderr is None else f" ± {score.stderr:.{decimals}f}"
    return f"{score.value:.{decimals}f}{error}"
