"""Writes the result of a head to head as a table, or as rows of CSV."""

from collections import Counter
from collections.abc import Iterator

from stepeval_ext.listening.judged_pairs import HeadToHead, JudgedTask
from stepeval_ext.report.formats import MISSING, Block, Footnote, Table
from stepeval_ext.report.listeners import with_interval
from stepeval_ext.report.summary import spending_line
from stepeval_ext.report.tables import p_cell
from stepeval_ext.stats.completeness import at_iteration
from stepeval_ext.suites.common.pairs import LOSS, TIE, WIN

_COUNTS = ("wins", "ties", "losses", "rows")
_LEGEND = (
    "Each pair was heard in both orders, and its points are the mean of the two: 100 for a win and "
    "50 for a tie. A failed clip loses, and equal clips tie. The intervals are paired and "
    "clustered on the text, and p is for a win rate of 50. order_flips is the percentage of pairs "
    "whose verdict changed with the order."
)


def blocks(found: HeadToHead) -> Iterator[Block]:
    rows = [
        [
            task.task + _at_iterations(task),
            with_interval(task.win_rate, 1),
            MISSING if task.p is None else p_cell(task.p),
            *map("{:,}".format, _counts(task)),
            with_interval(task.order_flips, 1),
        ]
        for task in found.tasks
    ]
    title = f"{found.systems[1]} against {found.systems[0]}, head to head, with 95% intervals"
    yield Table(title, [["task", "win_rate", "p", *_COUNTS, "order_flips"], *rows])
    yield _LEGEND
    models = "+".join(sorted({name for task in found.tasks for name in task.answered_by}))
    yield Footnote(
        f"judge:{found.judge}|answered:{models or 'none'}|prompt:{found.prompt[:8]}|"
        f"seed:{found.seed}; {spending_line(found.spending)}"
    )
    yield from (f"{task.task}: {task.distrust}" for task in found.tasks if task.distrust)


def csv_rows(found: HeadToHead) -> Iterator[tuple[object, ...]]:
    scores = "win_rate", "low", "high", "p", *_COUNTS, "order_flips", "coverage"
    yield "task", "system", "against", "judge", *scores
    for task in found.tasks:
        rate, flips = task.win_rate, task.order_flips
        yield (
            *(task.task, *reversed(found.systems), found.judge),
            *((rate.value, rate.low, rate.high) if rate else (None,) * 3),
            *(task.p, *_counts(task), flips and flips.value, task.coverage),
        )


def _counts(task: JudgedTask) -> tuple[int, ...]:
    results = Counter(pair.result for pair in task.pairs)
    return results[WIN], results[TIE], results[LOSS], task.rows


def _at_iterations(task: JudgedTask) -> str:
    first, second = task.iterations
    return at_iteration(first) if first == second else " at each system's last iteration"
