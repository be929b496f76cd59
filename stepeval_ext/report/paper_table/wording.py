"""A table's headings and caption, in words for the readers of a paper."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stepeval_ext.core.languages import language_name
from stepeval_ext.core.outcomes import failure_rate
from stepeval_ext.core.signature import Signature
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import unchecked_warnings
from stepeval_ext.report.formats import TIED
from stepeval_ext.report.listeners import with_interval
from stepeval_ext.report.paper_table.build import LM_EVAL, Column, PaperTable, PublishedSystem
from stepeval_ext.report.results import TaskResult
from stepeval_ext.report.tables import (
    FEW_LANGUAGES,
    chance_text,
    failure_percent,
    iteration_key,
    score_decimals,
    why_so_wide,
)
from stepeval_ext.report.task_info import (
    benchmark_and_part,
    capitalized,
    own_data,
    readable,
    task_title,
)
from stepeval_ext.stats.aggregate import clips_at, coverage
from stepeval_ext.stats.completeness import at_iteration
from stepeval_ext.stats.paired import ALPHA

_SOURCES = {"judge": "", "listeners": " by listeners", "corrected": ", corrected", LM_EVAL: ""}
# With the sign or the option's name before it. A model's date, as in 20260223, is not one.
_HASH = re.compile(r"(:\w+=#?|[@#+: ]|^)(?=\d*[a-f])[0-9a-f]{8,}\b")
_REPEATED_VENDOR = re.compile(r"^(\w+):(?=\1)")  # as in gemini:gemini-3.8-flash


class Titles(NamedTuple):
    """A column's headings, from the top. All but the metric may be empty."""

    benchmark: str
    part: str
    metric: str
    language: str
    iteration: str


def short_name(name: str) -> str:
    """Shorten the name of a judge or a model to what a reader can use."""
    return _HASH.sub("", _REPEATED_VENDOR.sub("", name))


def _language(column: Column) -> str:
    return language_name(column.part.lang) if column.part.lang else "All"


def _on_other_data(results: Sequence[TaskResult]) -> bool:
    return any(own_data(result.task) is False for result in results)


def _is_partial(column: Column, table: PaperTable) -> bool:
    """Whether it lacks rows of its task. A column of one language needs only that language's."""
    if column.reported:
        return column.reported.partial
    for task in (each.task for each in table.results[column.task] if each.name in column.cells):
        by_language = column.part.lang and task.signature.row_filter.keys() == {"lang"}
        if len(task.items) < ((task.filtered_items or 0) if by_language else task.total_items):
            return True
    return False


def titled(table: PaperTable) -> tuple[str, dict[Column, Titles]]:
    """Return the title of one benchmark's table, and the headings without what the title says."""
    (task, *others), titles = table.results, headings(table)
    benchmark, part = benchmark_and_part(task)
    in_title = "" if others else capitalized(part)
    top, *rest = {each.benchmark for each in titles.values()}
    if rest:
        return benchmark, titles
    marks = top.removeprefix(benchmark).strip(" ()")
    return ", ".join(filter(None, [benchmark if others else task_title(task), marks])), {
        column: each._replace(benchmark="", part=each.part.removeprefix(in_title).lstrip(", "))
        for column, each in titles.items()
    }


def headings(table: PaperTable) -> dict[Column, Titles]:
    split = {column.task for column in table.plain_columns if column.part.lang}
    partial = {column.task for column in table.columns if _is_partial(column, table)}
    numbered = {c.task for c in table.columns if c.part.iteration or c.part.own_last}
    found = {}
    for column in table.columns:
        task, metric, results = column.task, column.part.metric, table.results.get(column.task, ())
        benchmark, part = benchmark_and_part(task)
        name = capitalized(readable(metric.name).removeprefix(f"{part} ")) + _SOURCES[column.source]
        arrow = " ↑" if metric.higher_is_better else " ↓"
        if kind := column.reported and column.reported.column:
            benchmark, part, name = task, f"{kind.shots}-shot" * bool(kind.shots), metric.name
            arrow *= kind.higher_is_better is not None
        marks = ["other data"] * _on_other_data(results) + ["partial"] * (task in partial)
        language = _language(column) * (task in split and _language(column) not in part)
        # The only language of a task stands above its metrics, as in the name of Seed-TTS's.
        if all(each.part.lang == column.part.lang for each in table.columns if each.task == task):
            part, language = ", ".join(filter(None, [part, language])), ""
        found[column] = Titles(
            benchmark=f"{benchmark} ({', '.join(marks)})" if marks else benchmark,
            part=capitalized(part),
            metric=f"{name}{arrow}{chance_text(metric)}",
            language=language,
            iteration=_iteration(column, results) * (task in numbered or _has_edits(results)),
        )
    return found


def _has_edits(results: Sequence[TaskResult]) -> bool:
    return any(result.iterations[-1] for result in results)


def _iteration(column: Column, results: Sequence[TaskResult]) -> str:
    if column.part.iteration is None:
        return "Final" * column.part.own_last
    return f"Iter {column.part.iteration}" if _has_edits(results) else "Unedited"


def published_heading(system: PublishedSystem) -> str:
    row = system.row
    parts = [
        f"Published in {row.source}",
        system.judge and f"judged by {system.judge}",
        f"transcribed by {listed(system.recognisers)}" if system.recognisers else None,
        None if system.judge or system.recognisers else "which names no recogniser or judge",
        row.voices and f"{row.voices} voices",
    ]
    return ", ".join(filter(None, parts))


def caption(table: PaperTable) -> str:
    return " ".join(filter(None, [legend(table), notes(table)]))


def legend(table: PaperTable) -> str:
    """Say how to read the cells."""
    tasks = (result.task for each in table.results.values() for result in each)
    cells = [cell for column in table.columns for cell in column.cells.values()]
    marks = {cell.mark for cell in cells}
    sentences = [
        "TRIAL: these scores cannot rank systems." * any(task.signature.trial for task in tasks),
        "Brackets give 95% intervals, clustered on the text."
        * bool(table.intervals and table.results),
        why_so_wide(cell.score for cell in cells) * table.intervals,
        "The best of the tested systems is in bold." * ("best" in marks),
        f"A dagger ({TIED}) marks a score that a paired test cannot tell from the best "
        f"(p > {ALPHA}, with Holm's correction)." * ("tied" in marks),
    ]
    return " ".join(filter(None, sentences))


def notes(table: PaperTable) -> str:
    """Say how the scores were made."""
    results = [result for each in table.results.values() for result in each]
    sentences = [
        *_metric_notes(table),
        *_judges(table),
        _rows(table),
        *_data_and_iterations(table),
        *_conditions(results, table),
        *_losses(results, table.judged_columns),
        *_listeners(table),
        _reported(table),
        *_published(table),
    ]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def listed(names: Iterable[str]) -> str:
    *rest, last = dict.fromkeys(names)
    return f"{', '.join(rest)} and {last}" if rest else last


def _titles(tasks: Iterable[str], table: PaperTable) -> str:
    """List some tasks. A benchmark's name stands for all of its tasks in the table."""
    chosen, parts = dict.fromkeys(tasks), defaultdict[str, list[str]](list)
    for benchmark, part in map(benchmark_and_part, chosen):
        parts[benchmark] += filter(None, [part])
    partly = {benchmark_and_part(c.task)[0] for c in table.judged_columns if c.task not in chosen}
    return listed(
        f"{name} ({listed(own)})" if own and name in partly else name for name, own in parts.items()
    )


def _metric_notes(table: PaperTable) -> Iterator[str]:
    """Yield each metric's note on how to read it, with the tasks that it is about."""
    tasks: defaultdict[str, list[str]] = defaultdict(list)
    for column in (column for column in table.columns if column.part.metric.note):
        tasks[column.part.metric.note].append(column.task)
    return (f"{_titles(own, table)}: {note}" for note, own in tasks.items())


def _judges(table: PaperTable) -> Iterator[str]:
    """Name the judge and the other models, with their tasks if they are not those of all."""
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    for column in table.judged_columns:
        for result in table.results[column.task]:
            signature = result.task.signature
            if column.part.metric.timed and signature.timed_on:
                tasks[f"{result.name} was timed on {signature.timed_on}"].add(column.task)
            if signature.answered_by:
                tasks[f"Judge: {_judge(signature)}"].add(column.task)
            for key in signature.metric_options.keys() & set(column.part.metric.options):
                if value := short_name(signature.metric_options[key]).replace("+", " and "):
                    tasks[f"{capitalized(readable(key))}: {value}"].add(column.task)
    shown = dict.fromkeys(column.task for column in table.judged_columns)
    for text, own in sorted(tasks.items(), key=lambda x: (not x[0].startswith("Judge"), x[0])):
        titles = _titles((task for task in shown if task in own), table)
        yield f"{text}." if own == shown.keys() else f"{text}, for {titles}."


def _judge(signature: Signature) -> str:
    """Name the model and its options. The signature has those that only a hash stands for."""
    model, *options = re.split(r":(?=\w+=)", short_name(signature.judge))
    others = [short_name(name) for name in signature.answered_by]
    if others not in ([model], [model.partition(":")[2]]):
        options.append(f"answered by {listed(others)}")
    readable_options = [each.replace("=", " ") for each in options if "=#" not in each]
    return f"{model} ({', '.join(readable_options)})" if readable_options else model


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
        by_lang = ", ".join(
            f"{rows:,}" if name in task_title(task) else f"{rows:,} in {name}"
            for rows, name in langs
        )
        if (count := len({name for _, name in langs})) > FEW_LANGUAGES:
            ends = dict.fromkeys(f"{rows:,}" for rows, _ in (min(langs), max(langs)))
            by_lang = f"{' to '.join(ends)} in each of {count} languages"
        text = f"{whole} ({by_lang})" if whole and by_lang else whole or by_lang
        parts.append(f"{task_title(task)} {text}")
    return f"Rows: {'; '.join(parts)}." if parts else ""


def _data_and_iterations(table: PaperTable) -> Iterator[str]:
    shown = {c.task: table.results[c.task] for c in table.columns if not c.reported}
    if other := [task for task, results in shown.items() if _on_other_data(results)]:
        yield (
            f"The rows of {_titles(other, table)} are not the benchmark's own, so the scores "
            "cannot be compared with published ones."
        )
    for task in (column.task for column in table.columns if column.part.own_last):
        ends = (f"{each.name} {iteration_key(each.iterations[-1])}" for each in shown[task])
        yield "Final is each system's own last iteration."
        if _has_edits(shown[task]):
            yield f"On {task_title(task)}: {listed(ends)}."


def _conditions(results: Sequence[TaskResult], table: PaperTable) -> Iterator[str]:
    """State what differs between the systems' runs, or makes a difference doubtful."""
    found: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for result in results:
        signature = result.task.signature
        for condition in result.conditions():
            found[capitalized(condition)].append(result)
        for field in ("label", "speaker"):
            if values := signature.row_filter.get(field):
                yield f"{task_title(result.task.name)} has only the {field} {listed(values)}."
        if result.task.only_present:
            found["Only the rows that had clips were scored"].append(result)
        if result.run.warnings:
            found["From a file that may lack rows or mix judges"].append(result)
        others = (x for x in results if x is not result and x.task.name == result.task.name)
        if any(text for other in others for text in unchecked_warnings(result, other)):
            yield "It could not be checked that all runs had the same judge and prompt."
    for condition, members in found.items():
        # Name the tasks, unless it holds for all of a system's.
        partly = {each.name for each in results if each not in members}
        places: defaultdict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(each.name for each in members):
            titles = _titles((each.task.name for each in members if each.name == name), table)
            places[f" on {titles}" * (name in partly)].append(name)
        yield f"{condition}: {'; '.join(listed(names) + at for at, names in places.items())}."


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
    if not (failed or left_out or any(result.task.only_present for result in results)):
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


def _reported(table: PaperTable) -> str:
    tasks = [
        f"{each.column.task} ({each.rows:,} of {each.total_rows:,} rows)"
        if each.partial
        else each.column.task
        for column in table.columns
        if (each := column.reported)
    ]
    if not tasks:
        return ""
    error = ", with ± one standard error" * table.intervals
    return f"The scores of {listed(tasks)} are as lm-eval reports them{error}, and are not tested."


def _published(table: PaperTable) -> Iterator[str]:
    if not table.published:
        return
    yield "Published rows are not tested against the others."
    # A note may hold for one task alone, so each sentence names its tasks unless all have it.
    tasks: defaultdict[str, list[str]] = defaultdict(list)
    for each in table.published_tables:
        for sentence in filter(None, re.split(r"(?<=\.) ", each.note)):
            tasks[sentence].append(each.task)
    count, before = len({each.task for each in table.published_tables}), None
    for sentence, titles in tasks.items():
        named = len(set(titles)) < count and titles != before
        yield f"{_titles(titles, table)}: {sentence}" if named else sentence
        before = titles
