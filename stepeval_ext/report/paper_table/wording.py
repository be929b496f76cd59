"""A table's headings and caption, in words for the readers of a paper."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.outcomes import failure_rate
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import unchecked_warnings
from stepeval_ext.report.formats import TIED
from stepeval_ext.report.listeners import with_interval
from stepeval_ext.report.paper_table.build import Column, PaperTable, PublishedSystem
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.tables import (
    FEW_LANGUAGES,
    chance_text,
    failure_percent,
    iteration_key,
    score_decimals,
)
from stepeval_ext.report.task_info import capitalized, own_data, readable, task_title
from stepeval_ext.stats.aggregate import clips_at, coverage
from stepeval_ext.stats.completeness import at_iteration
from stepeval_ext.stats.paired import ALPHA

_SOURCES = {"judge": "", "listeners": " by listeners", "corrected": ", corrected"}


def _language(column: Column) -> str:
    return language_name(column.part.lang) if column.part.lang else "All"


def _on_other_data(results: Sequence[TaskResult]) -> bool:
    return any(own_data(result.task) is False for result in results)


def headings(table: PaperTable) -> dict[Column, tuple[str, str, str]]:
    """Return each column's task and metric, language and iteration. The last two may be empty."""
    split = {column.task for column in table.plain_columns if column.part.lang}
    found = {}
    for column in table.columns:
        task, metric = task_title(column.task), column.part.metric
        name = readable(metric.name).removeprefix(f"{task.lower()} ")
        arrow = "↑" if metric.higher_is_better else "↓"
        mark = "Other data: " * _on_other_data(table.results[column.task])
        iteration = "" if column.part.iteration is None else f"Iter {column.part.iteration}"
        found[column] = (
            f"{mark}{task} {name}{_SOURCES[column.source]} {arrow}{chance_text(metric)}",
            _language(column) if column.task in split else "",
            "Final" if column.part.own_last else iteration,
        )
    return found


def published_heading(system: PublishedSystem) -> str:
    row, table = system.row, system.table
    parts = [
        f"Published in {row.source}",
        table.judge and f"judged by {table.judge}",
        table.recogniser and f"transcribed by {table.recogniser}",
        row.voices and f"{row.voices} voices",
    ]
    return ", ".join(filter(None, parts))


def caption(table: PaperTable) -> str:
    results = [result for each in table.results.values() for result in each]
    marks = {cell.mark for column in table.columns for cell in column.cells.values()}
    sentences = [
        "TRIAL: these scores cannot rank systems." * any(r.task.signature.trial for r in results),
        "Scores with 95% intervals, clustered on the text." * table.intervals,
        "The best of each column is in bold." * ("best" in marks),
        f"{TIED} marks a score that a paired test cannot tell from the best "
        f"(p > {ALPHA}, with Holm's correction)." * ("tied" in marks),
        *_notes(table),
        *_judges(table),
        _rows(table),
        *_data_and_iterations(table),
        *_conditions(results),
        *_losses(results, table.judged_columns),
        *_listeners(table),
        *_published(table),
    ]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def listed(names: Iterable[str]) -> str:
    *rest, last = dict.fromkeys(names)
    return f"{', '.join(rest)} and {last}" if rest else last


def _notes(table: PaperTable) -> Iterator[str]:
    """Yield each metric's note on how to read it, with the tasks that it is about."""
    tasks: defaultdict[str, list[str]] = defaultdict(list)
    for column in (column for column in table.columns if column.part.metric.note):
        tasks[column.part.metric.note].append(task_title(column.task))
    return (f"{listed(titles)}: {note}" for note, titles in tasks.items())


def _judges(table: PaperTable) -> Iterator[str]:
    """Name the judge and the other models, with their tasks if they are not those of all."""
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    for column in table.judged_columns:
        for signature in (result.task.signature for result in table.results[column.task]):
            if signature.answered_by:
                judge, others = signature.judge, set(signature.answered_by)
                if others != {judge.partition(":")[2]} and others != {judge}:
                    judge += f" (answered by {listed(signature.answered_by)})"
                tasks[f"Judge: {judge}"].add(column.task)
            for key in signature.metric_options.keys() & set(column.part.metric.options):
                tasks[f"{key}: {signature.metric_options[key]}"].add(column.task)
    shown = dict.fromkeys(column.task for column in table.judged_columns)
    for text, own in sorted(tasks.items()):
        titles = listed(task_title(task) for task in shown if task in own)
        yield f"{text}." if own == shown.keys() else f"{text}, for {titles}."


def _rows(table: PaperTable) -> str:
    counts: defaultdict[str, list[Column]] = defaultdict(list)
    for column in table.judged_columns:
        counts[column.task].append(column)
    parts = []
    for task, columns in counts.items():
        total = max(result.task.total_items for result in table.results[task])
        sizes = dict.fromkeys((bool(c.part.lang), _language(c), c.rows) for c in columns)
        whole = " or ".join(
            f"{rows:,} of {total:,}" if rows < total else f"{rows:,}"
            for split, _, rows in sizes
            if not split
        )
        langs = [(rows, name) for split, name, rows in sizes if split]
        by_lang = ", ".join(f"{rows:,} in {name}" for rows, name in langs)
        if (count := len({name for _, name in langs})) > FEW_LANGUAGES:
            ends = dict.fromkeys(f"{rows:,}" for rows, _ in (min(langs), max(langs)))
            by_lang = f"{' to '.join(ends)} in each of {count} languages"
        text = f"{whole} ({by_lang})" if whole and by_lang else whole or by_lang
        parts.append(f"{task_title(task)} {text}")
    return f"Rows: {'; '.join(parts)}." if parts else ""


def _data_and_iterations(table: PaperTable) -> Iterator[str]:
    shown = {column.task: table.results[column.task] for column in table.columns}
    if other := [task_title(task) for task, results in shown.items() if _on_other_data(results)]:
        yield (
            f"The rows of {listed(other)} are not the benchmark's own, so the scores cannot be "
            "compared with published ones."
        )
    for task in (column.task for column in table.columns if column.part.own_last):
        ends = (f"{each.name} {iteration_key(each.iterations[-1])}" for each in shown[task])
        yield f"Final is each system's own last iteration. On {task_title(task)}: {listed(ends)}."


def _conditions(results: Sequence[TaskResult]) -> Iterator[str]:
    """State what differs between the systems' runs, or makes a difference doubtful."""
    found: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for result in results:
        signature = result.task.signature
        for condition in result.conditions():
            found[capitalized(condition)].append(result)
        for field in ("label", "speaker"):
            if values := signature.row_filter.get(field):
                yield f"{task_title(result.task.name)} has only the {field} {listed(values)}."
        if result.run.warnings:
            found["From a file that may lack rows or mix judges"].append(result)
        others = (x for x in results if x is not result and x.task.name == result.task.name)
        if any(text for other in others for text in unchecked_warnings(result, other)):
            yield "It could not be checked that all runs had the same judge and prompt."
    for condition, members in found.items():
        # Name the tasks, unless it holds for all of a system's.
        partly = {each.name for each in results if each not in members}
        names = (_subject(each) if each.name in partly else each.name for each in members)
        yield f"{condition}: {listed(names)}."


def _subject(result: TaskResult) -> str:
    return f"{result.name} on {task_title(result.task.name)}"


def _losses(results: Sequence[TaskResult], columns: Sequence[Column]) -> Iterator[str]:
    failed, left_out = [], []
    for result in (result for result in results if result.task.judged):
        parts = (column.part for column in columns if column.task == result.task.name)
        shown = {part.iteration_in(result.iterations) for part in parts}
        for n in (n for n in result.iterations if n in shown):
            clips = clips_at(result.task.outcomes, n)
            subject, when = _subject(result), at_iteration(n) * (len(result.iterations) > 1)
            if rate := failure_rate(clips):
                failed.append(f"{subject} {failure_percent(rate)}%{when}")
            if (covered := coverage(clips)) < 100:
                left_out.append(f"{subject} {floor_percent(covered)}%{when}")
        for caveat in result.caveats():
            if caveat.name in ("stopped early", "low coverage", "no scores", "untrusted judge"):
                yield f"{_subject(result)}: {caveat.text}"
    if failed:
        yield f"Clips that a system failed to make count against it: {'; '.join(failed)}."
    if left_out:
        yield f"Clips with no verdict are left out. Coverage: {'; '.join(left_out)}."
    if not failed and not left_out:
        yield "No clip failed or was left out."


def _listeners(table: PaperTable) -> Iterator[str]:
    for each in table.listened:
        yield f"{task_title(each.task)} {readable(each.metric.name)} by listeners: {each.note}"
        yield from (f"INCOMPLETE: {text}" for text in each.problems)
        found = each.difference
        if found and found.listeners:
            first, second = (table.run_names[n] for n in each.scores)
            text = with_interval(
                found.corrected or found.listeners, score_decimals(each.metric), True
            )
            yield f"{second} minus {first}{', corrected' * bool(found.corrected)}: {text}."
    if table.listened and any(cell.mark for c in table.columns for cell in c.cells.values()):
        yield "Scores from listeners are not marked."


def _published(table: PaperTable) -> Iterator[str]:
    if not table.published:
        return
    yield "Published rows are not tested against the others."
    # A note may hold for one task alone, so each sentence names its tasks unless all have it.
    tasks: defaultdict[str, list[str]] = defaultdict(list)
    for each in table.published_tables:
        for sentence in filter(None, re.split(r"(?<=\.) ", each.note)):
            tasks[sentence].append(task_title(each.task))
    count, before = len({each.task for each in table.published_tables}), None
    for sentence, titles in tasks.items():
        named = len(set(titles)) < count and titles != before
        yield f"{listed(titles)}: {sentence}" if named else sentence
        before = titles
