"""Chooses a table's rows and columns, and scores and marks its cells."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, groupby

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.report.comparability import require_comparable, same_clips, unchecked_warnings
from stepeval_ext.report.compare.comparison import significant_wins
from stepeval_ext.report.formats import Mark
from stepeval_ext.report.latex import FIT_PAGE
from stepeval_ext.report.listeners import SOURCES, ListenedTask
from stepeval_ext.report.lm_eval_results import ReportedScore
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.paper_table.other_tasks import OtherTasks, other_tasks
from stepeval_ext.report.published import Published, PublishedRow, published_for, why_no_published
from stepeval_ext.report.results import CommonRows, TaskResult
from stepeval_ext.report.runs import StoredRun, choose_tasks
from stepeval_ext.report.tables import FEW_LANGUAGES
from stepeval_ext.report.task_info import benchmark_and_part
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.completeness import distrust_of_judge

ALL, LAST = "all", "last"
LM_EVAL = "lm-eval"


@dataclass(frozen=True)
class TableOptions:
    """What a table shows. Each list is in the order to show, and an empty one means the default."""

    tasks: Sequence[str] = ()
    """Default: every task of the runs."""
    metrics: Sequence[str] = ()
    """Default: each task's `shown_metrics`."""
    langs: Sequence[str] = ()
    """Codes, or `all` for all the rows together."""
    iters: Sequence[int | str] = ()
    """Numbers, `last` for each system's own last, or `all` for each one."""
    names: Sequence[str] = ()
    """One for each run. Runs with the same name share a row."""
    paper: bool = False
    """Whether to add the published scores."""
    intervals: bool = True


@dataclass(frozen=True)
class MarkedScore:
    score: Score
    mark: Mark | None = None


@dataclass(frozen=True, eq=False)
class Column:
    task: str
    part: Slice
    rows: int
    """The rows that its systems are scored on, including any that the judge left out."""
    cells: Mapping[str, MarkedScore]
    """By the system's name."""
    source: str = "judge"
    """One of `SOURCES`, or `LM_EVAL`. A run's own scores are `judge`, even those of a measure."""
    reported: ReportedScore | None = None
    """For a task of lm-eval's own, one of its scores. It says how all of them were made."""


@dataclass(frozen=True)
class PublishedSystem:
    row: PublishedRow
    """Its first row among the tasks."""
    judge: str | None
    recognisers: list[str]
    """Those of all the rows that have its source, judge and voices."""
    cells: dict[Column, MarkedScore]


@dataclass(frozen=True)
class PaperTable:
    run_names: Sequence[str]
    columns: Sequence[Column]
    results: Mapping[str, Sequence[TaskResult]]
    """By task, for each task that was asked for."""
    published_tables: Sequence[Published]
    intervals: bool
    warnings: Sequence[str]
    listened: Sequence[ListenedTask]
    overview: Sequence[Column] = ()
    """The columns to show first, in a table of their own. Empty if the user chose the columns."""

    @cached_property
    def published(self) -> list[PublishedSystem]:
        return _published_systems(self.published_tables, self.columns)

    def split(self) -> Iterator["PaperTable"]:
        """Yield the overview, and then a table for each benchmark that has more to show."""
        if not self.overview:
            yield self
            return
        yield replace(self, columns=self.overview, published_tables=())
        published = {column for system in self.published for column in system.cells}
        more = [c for c in self.judged_columns if c in published or c not in self.overview]
        # The overview's columns are repeated, unless the rest of their task is in language rows.
        repeated = {column.task for column in self.plain_columns if column in more}
        shown = (c for c in self.judged_columns if c in more or c.task in repeated)
        for columns in _by_benchmark_or_task(shown):
            tables = [each for each in self.published_tables if _published_systems([each], columns)]
            results = {column.task: self.results[column.task] for column in columns}
            yield PaperTable(self.run_names, columns, results, tables, self.intervals, (), ())

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(self.run_names))

    @cached_property
    def language_rows(self) -> dict[Column, dict[str, Column]]:
        """The columns of tasks with too many languages, by their heading and then by language.

        The first of those that differ only in language stands for their heading.
        """
        found: defaultdict[tuple[str, str, Slice], dict[str, Column]] = defaultdict(dict)
        for each in self.columns:
            if each.part.lang:
                found[each.task, each.source, replace(each.part, lang=None)][each.part.lang] = each
        many = {task for (task, *_), langs in found.items() if len(langs) > FEW_LANGUAGES}
        return {next(iter(x.values())): x for (task, *_), x in found.items() if task in many}

    @property
    def plain_columns(self) -> list[Column]:
        """The columns that are not in `language_rows`."""
        in_rows = {column for langs in self.language_rows.values() for column in langs.values()}
        return [column for column in self.columns if column not in in_rows]

    @property
    def judged_columns(self) -> list[Column]:
        return [column for column in self.columns if column.source == "judge"]


def _by_benchmark_or_task(columns: Iterable[Column]) -> Iterator[list[Column]]:
    """Group the columns by benchmark, or by task where a benchmark has too many for one line."""
    for _, members in groupby(columns, lambda column: benchmark_and_part(column.task)[0]):
        if len(group := list(members)) <= FIT_PAGE:
            yield group
        else:
            yield from (list(own) for _, own in groupby(group, lambda column: column.task))


def build_table(
    runs: Sequence[StoredRun], options: TableOptions, listened: Sequence[ListenedTask] = ()
) -> PaperTable:
    """Build the table, or raise an InputError if the runs cannot be compared."""
    names = _row_names(runs, options.names)
    by_task: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for name, run in zip(names, runs, strict=True):
        for task in run.record.tasks:
            if any(other.name == name for other in by_task[task.name]):
                raise InputError(f"Two runs of {task.name} are named '{name}'. Rename one.")
            by_task[task.name].append(TaskResult(name, run, task))
    others = other_tasks(names, runs)
    chosen = choose_tasks(options.tasks, _by_benchmark([*by_task, *others]), "the runs")
    results = {task: by_task[task] for task in chosen if task in by_task}
    others = {task: others[task] for task in chosen if task not in by_task}
    for each in results.values():
        require_comparable(each)
    _check_choices([result for each in results.values() for result in each], others, options)
    listened = [each for each in listened if each.task in results]
    columns, overview, warnings = list[Column](), list[Column](), list[str]()
    is_default = not (options.langs or options.iters)
    for name in chosen:
        if name in results:
            own = list(_task_columns(results[name], options))
            for test in (test for test in listened if test.task == name):
                own += _listened_columns(test, names, options.langs)
            warnings += _task_warnings(results[name], own)
        else:
            own = list(_reported_columns(others[name], options, warnings))
        columns += own
        # Added metrics would widen every task, so they stand in each benchmark's own table.
        added = {m.name for r in results.get(name, ()) for m in r.task.added_metrics}
        main = [each for each in own if options.metrics or each.part.metric.name not in added]
        overview += _final_columns(main, results.get(name, ())) if is_default else ()
        if options.paper and is_default and not options.metrics and name in results:
            columns += _more_published_columns(results[name], own, options)
    if not columns:
        raise InputError(
            "The table would be empty, since no run has a score in the chosen columns. Choose "
            "others, or give runs that were judged and in which some row succeeded."
        )
    tables = [table for task in results if options.paper for table in published_for(task)]
    tables = [table for table in tables if _published_systems([table], columns)]
    if options.paper:
        warnings += map(why_no_published, sorted(results.keys() - {t.task for t in tables}))
    warnings = list(dict.fromkeys(warnings))
    return PaperTable(
        names, columns, results, tables, options.intervals, warnings, listened, overview
    )


def _by_benchmark(tasks: Sequence[str]) -> list[str]:
    """Put the tasks of each benchmark together, and keep their order otherwise."""
    benchmarks = {task: benchmark_and_part(task)[0] for task in tasks}
    order = list(benchmarks.values())
    return sorted(benchmarks, key=lambda task: order.index(benchmarks[task]))


def _final_columns(columns: Sequence[Column], results: Sequence[TaskResult]) -> Iterator[Column]:
    """Yield each metric's column of final scores on all the rows, and those of other sources."""
    for (source, _), members in groupby(columns, lambda each: (each.source, each.part.name)):
        final = [
            column
            for column in members
            if source != "judge"
            or all(column.part.iteration_in(r.iterations) == r.iterations[-1] for r in results)
        ]
        # Runs of different languages have no column in common.
        if final and all(final[0].part.lang in (None, each.part.lang) for each in final):
            yield final[0]


def _more_published_columns(
    results: Sequence[TaskResult], shown: Sequence[Column], options: TableOptions
) -> Iterator[Column]:
    """Yield the columns of other metrics that have a published figure."""
    rows = [row for table in published_for(results[0].task.name) for row in table.rows]
    known = {column.part.name for column in shown}
    if metrics := [name for row in rows for name in row.scores if name not in known]:
        for column in _task_columns(results, replace(options, metrics=metrics)):
            if any(row.value(column.part) is not None for row in rows):
                yield column


def _reported_columns(
    by_name: Mapping[str, Sequence[ReportedScore]], options: TableOptions, warnings: list[str]
) -> Iterator[Column]:
    """Yield the columns of a task of lm-eval's own. They have no rows to test, so no marks."""
    every = [(name, score) for name, scores in by_name.items() for score in scores]
    if len({(s.column.shots, s.column.version, s.rows, s.total_rows) for _, s in every}) > 1:
        task = every[0][1].column.task
        warnings.append(f"{task} is left out, since its runs differ in shots, version or rows.")
        return
    for kind, first in {score.column: score for _, score in every}.items():
        if kind.metric in (options.metrics or [kind.metric]) and ALL in (options.langs or [ALL]):
            name = kind.metric if kind.filter == "none" else f"{kind.metric},{kind.filter}"
            metric = Metric(name, bool(kind.higher_is_better), low=0, high=None, failure_value=0)
            cells = {
                system: MarkedScore(Score(score.value, score.stderr, None, None, score.rows or 0))
                for system, score in every
                if score.column == kind
            }
            part = Slice(name, metric, None)
            yield Column(kind.task, part, first.rows or 0, cells, LM_EVAL, first)


def _row_names(runs: Sequence[StoredRun], given: Sequence[str]) -> Sequence[str]:
    """Name each run. Runs of one system on different tasks get the same name."""
    if given:
        if len(given) != len(runs) or not all(name.strip() for name in given):
            raise InputError(f"Give a name for each of the {len(runs)} runs, in their order.")
        return given
    rows: list[list[StoredRun]] = []
    numbers = []
    for run in runs:
        fitting = (n for n, row in enumerate(rows) if all(_share_a_row(run, x) for x in row))
        if (number := next(fitting, len(rows))) == len(rows):
            rows.append([])
        rows[number].append(run)
        numbers.append(number)
    names = distinct_names([row[0] for row in rows])
    return [names[number] for number in numbers]


def _share_a_row(a: StoredRun, b: StoredRun) -> bool:
    ours, theirs = a.record, b.record
    same = ours.system_key == theirs.system_key
    return same and {task.name for task in ours.tasks}.isdisjoint(t.name for t in theirs.tasks)


def _check_choices(
    results: Sequence[TaskResult], others: OtherTasks, options: TableOptions
) -> None:
    tasks = [result.task for result in results]
    metrics = {metric.name for task in tasks for metric in task.metrics}
    metrics |= {s.column.metric for task in others.values() for run in task.values() for s in run}
    iterations = {str(n) for result in results for n in result.iterations if n is not None}
    for noun, chosen, known in (
        ("metric", options.metrics, metrics),
        ("language", options.langs, {item.lang for task in tasks for item in task.items} | {ALL}),
        ("iteration", options.iters, iterations | {ALL, LAST}),
    ):
        if unknown := [each for each in map(str, chosen) if each not in known - {""}]:
            choices = ", ".join(sorted(known - {""}))
            raise InputError(f"No run has the {noun} '{unknown[0]}'. Choose from: {choices}.")


def _task_columns(results: Sequence[TaskResult], options: TableOptions) -> Iterator[Column]:
    metrics = {metric.name: metric for result in results for metric in result.task.metrics}
    chosen = options.metrics or [name for result in results for name in result.task.headline]
    names = options.metrics or [*chosen, *(m.name for r in results for m in r.task.shown_metrics)]
    langs = {result: {item.lang for item in result.task.items} - {""} for result in results}
    all_langs, common_rows = set[str]().union(*langs.values()), cache(CommonRows)
    for metric in (metrics[name] for name in dict.fromkeys(names) if name in metrics):
        # A metric that is only shown with a headline has one column, unless more are asked for.
        own = options if metric.name in chosen else replace(options, iters=options.iters or [LAST])
        for part in _column_slices(results, metric, sorted(all_langs), own):
            # A run of one language has no score on all the languages.
            needed = {part.lang} if part.lang else all_langs
            scored = [r for r in results if needed <= (langs[r] or needed) and r.score(part)]
            if not scored:
                continue
            shared = common_rows(*scored)
            scores = dict(zip(scored, shared.own_scores(part), strict=True))
            if not all(scores.values()):
                systems = " and ".join(result.name for result in scored)
                raise InputError(
                    f"{results[0].task.name}: {systems} have no scored row in common. "
                    "Run them on the same rows, or make a table for each."
                )
            cells = _marked_cells({r: s for r, s in scores.items() if s}, part, shared)
            yield Column(results[0].task.name, part, sum(map(part.contains, shared.items)), cells)


def _listened_columns(
    test: ListenedTask, names: Sequence[str], langs: Sequence[str]
) -> Iterator[Column]:
    """Yield the listeners' and the corrected scores, at the iteration that was tested."""
    tested = [lang for lang in test.rows if lang]
    # A test of one language has no score on all the languages.
    whole = tested[0] if len(tested) == 1 else None
    chosen = dict.fromkeys(whole if lang == ALL else lang for lang in langs or [ALL])
    for source in SOURCES[1:]:
        for lang in (lang for lang in chosen if lang in test.rows):
            scores = {names[n]: getattr(own[lang], source) for n, own in test.scores.items()}
            if cells := {name: MarkedScore(score) for name, score in scores.items() if score}:
                part = Slice(test.metric.name, test.metric, test.iteration, lang)
                yield Column(test.task, part, test.rows[lang], cells, source)


def _column_slices(
    results: Sequence[TaskResult], metric: Metric, langs: Sequence[str], options: TableOptions
) -> Iterator[Slice]:
    """By default, yield each iteration and the final score, and then each language's final."""
    own_ends = {result.iterations[-1] for result in results}
    ends = set(own_ends)
    published_langs = set[str | None]()
    # If the runs have one of the task's languages, their columns must say so.
    restricted = len(langs) == 1 and all("lang" in r.task.signature.row_filter for r in results)
    for table in published_for(results[0].task.name) if options.paper else ():
        for row in table.rows:
            fitting = (each for each in row.figures() if not restricted or each.lang in langs)
            numbered = [each.iteration for each in fitting if each.metric == metric.name]
            ends.update(n for n in numbered[-1:] if n is not None)
            published_langs.update(each.lang for each in row.figures())
    final = Slice.at_end(metric, ends)
    numbers = sorted({n for result in results for n in result.iterations if n is not None})
    every = [Slice(metric.name, metric, n) for n in numbers] or [final]
    # Beside every iteration, a published row that ends sooner needs no column of final scores.
    end = Slice.at_end(metric, own_ends) if ends <= set(numbers) else final
    published_apart = published_langs and None not in published_langs
    whole = langs[0] if restricted or (len(langs) == 1 and published_apart) else None
    if options.langs or options.iters:
        words: dict[int | str, list[Slice]] = {ALL: [*every, end], LAST: [final]}
        asked = (
            words.get(n) or [Slice(metric.name, metric, int(n))] for n in options.iters or [LAST]
        )
        # A task without iterations has its one column, whichever are chosen.
        parts = [part for each in asked for part in each] if numbers else every
        chosen = [whole if lang == ALL else lang for lang in options.langs or [ALL]]
        pairs = [(lang, part) for lang in chosen for part in parts]
    else:
        pairs = [(whole, part) for part in (*every, end)]
        pairs += [(lang, end) for lang in langs if len(langs) > 1]
    for lang, part in dict.fromkeys(pairs):
        yield replace(part, lang=lang)


def _marked_cells(
    scores: Mapping[TaskResult, Score], part: Slice, shared: CommonRows
) -> dict[str, MarkedScore]:
    """Mark the best, and each that the paired test does not separate from a best one."""
    judged = (result.task for result in scores if part.metric.name in result.task.judged_metrics)
    distrusted = any(distrust_of_judge(task.metrics, task.outcomes) for task in judged)
    if len(scores) < 2 or part.metric.informational or distrusted:
        return {result.name: MarkedScore(score) for result, score in scores.items()}
    top = (max if part.metric.higher_is_better else min)(score.value for score in scores.values())
    best = [result for result, score in scores.items() if score.value == top]
    beats = significant_wins((shared.pair(*pair) for pair in combinations(scores, 2)), part)
    tied = [result for result in scores if any((each, result) not in beats for each in best)]
    return {
        result.name: MarkedScore(
            score, "best" if result in best else "tied" if result in tied else None
        )
        for result, score in scores.items()
    }


def _task_warnings(results: Sequence[TaskResult], columns: Sequence[Column]) -> Iterator[str]:
    task = results[0].task.name
    if all(column.task != task for column in columns):
        yield f"{task} is left out, since it has no score in the chosen columns."
    for result in results:
        yield from result.warnings()
    for a, b in combinations(results, 2):
        yield from unchecked_warnings(a, b)
        if same := same_clips(a, b):
            yield f"{task}: {same}"


def _published_cells(
    table: Published, row: PublishedRow, columns: Sequence[Column]
) -> dict[Column, MarkedScore]:
    own = (column for column in columns if (column.task, column.source) == (table.task, "judge"))
    return {
        column: MarkedScore(Score(value, None, None, None, 0))
        for column in own
        if (value := row.value(column.part)) is not None
    }


def _published_systems(
    tables: Sequence[Published], columns: Sequence[Column]
) -> list[PublishedSystem]:
    systems: dict[tuple[str | None, ...], PublishedSystem] = {}
    recognisers: defaultdict[tuple[str | None, ...], list[str]] = defaultdict(list)
    for table in tables:
        for row in table.rows:
            if cells := _published_cells(table, row, columns):
                used = recognisers[section := (table.judge, row.source, row.voices)]
                used += [x for x in (table.recogniser or "").split("+") if x and x not in used]
                new = PublishedSystem(row, table.judge, used, {})
                systems.setdefault((*section, row.system), new).cells.update(cells)
    return list(systems.values())
