"""What a leaderboard says, in order, for the page, Markdown and the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from stepeval_ext.io.console import pluralize
from stepeval_ext.report.formats import Table
from stepeval_ext.report.leaderboard import tables
from stepeval_ext.report.leaderboard.board import Leaderboard, Standing
from stepeval_ext.report.leaderboard.ranking import Ranking
from stepeval_ext.report.leaderboard.reasons import judge_phrase
from stepeval_ext.report.leaderboard.tables import Links

_GLOSSARY = {
    "Judge": "The model that listens to each clip and says what it hears. Scores from different "
    "judges cannot be compared.",
    "Rank": "One more than the number of systems shown to be better, by a paired test at 5% that "
    "allows for the number of pairs (Holm).",
    "Tied (=)": "The test cannot tell the two systems apart. Two systems that are tied with a "
    "third need not be tied with each other.",
    "Score": "After ± comes its standard error. Where that is zero, the 95% interval is shown "
    "instead. ↑ means that higher is better, and ↓ that lower is.",
    "Row": "One request of the task, such as one text in one voice.",
    "Iteration": "Iteration 0 is the clip that the system first makes, and iteration 3 is that "
    "clip after three edits.",
    "Protocol": "How the clips were made, if not as the task says. Instructed: the system was told "
    "the target from the start. Substituted: a word stood for each sound. Prompt_fixed: each edit "
    "was given the original voice.",
    "Coverage": "The share of clips that could be scored. A clip is left out when a service is "
    "down, or the judge gives no usable answer.",
    "Failed clips": "The share of clips that the system failed to make, at the ranked iteration. "
    "They count against it.",
}


@dataclass(frozen=True)
class Section:
    title: str
    tables: Sequence[Table]
    counts: str = ""
    description: str = ""
    warning: str = ""
    more: Sequence[Table] = ()
    """Tables that the page keeps folded."""
    sources: Sequence[str] = ()
    """The files and signatures, which only the page shows."""


@dataclass(frozen=True)
class Site:
    title: str
    board: Leaderboard
    links: Links

    @property
    def counts(self) -> dict[str, int]:
        """A result is one task of one run. Each is either ranked or not."""
        runs = [run for each in self.board.standings for run in each.runs]
        return {
            "runs": len({run.file for run in runs}),
            "tasks": len(self.board.standings),
            "results": len(runs),
            "ranked": sum(len(each.ranked) for each in self.board.standings),
            "not_ranked": sum(len(each.others) for each in self.board.standings),
        }

    @property
    def summary(self) -> str:
        counts, skipped = self.counts, len(self.board.skipped)
        runs, results = pluralize(counts["runs"], "run"), pluralize(counts["results"], "result")
        subject = runs if counts["runs"] == counts["results"] else f"{results} from {runs},"
        split = _split(counts["ranked"], counts["not_ranked"])
        text = f"{subject} on {pluralize(counts['tasks'], 'task')}: {split}."
        text = text if self.board.standings else "There is no run to rank."
        return f"{text} {pluralize(skipped, 'file')} could not be read." if skipped else text

    @property
    def glossary(self) -> dict[str, str]:
        return _GLOSSARY if self.board.standings else {}

    @cached_property
    def sections(self) -> list[Section]:
        sections = [_task_section(each, self.links) for each in self.board.standings]
        ranked = sum(each.main is not None for each in self.board.standings)
        if ranked > 1 or self.board.reported:
            overview = tables.overview_tables(self.board)
            sections.insert(ranked, Section("All tasks", overview))
        if self.board.skipped:
            sections.append(Section("Skipped files", [tables.skipped_table(self.board)]))
        return sections


def _split(ranked: int, not_ranked: int) -> str:
    return (
        f"{ranked:,} ranked and {not_ranked:,} not ranked" if not_ranked else f"{ranked:,} ranked"
    )


def _task_section(standing: Standing, links: Links) -> Section:
    shown: list[Table] = []
    more: list[Table] = []
    if main := standing.main:
        shown.append(tables.ranking_table(main, "", _conditions(main), links))
        more += tables.more_scores_tables(main)
    if standing.others:
        shown.append(tables.others_table(standing, links))
    further = [x for x in standing.rankings if main and x.chosen_from is main.chosen_from][1:]
    more += (tables.ranking_table(x, tables.ranking_subject(x), "", links) for x in further)
    more += tables.language_tables(standing.by_language, links)
    return Section(
        standing.title,
        shown,
        counts=_split(len(standing.ranked), len(standing.others)),
        description=standing.info.description,
        warning=_data_warning(standing),
        more=more,
        sources=[*_sources(standing)],
    )


def _conditions(main: Ranking) -> str:
    task = main.ranks[0].candidate.result.task
    own = " of the benchmark's own data" if main.chosen_from.own_data else ""
    return (
        f"{tables.ranking_subject(main)}, on {pluralize(len(task.items), 'row')}{own}, with "
        f"{judge_phrase(task.signature.judge)}. "
        f"{'Higher' if main.part.metric.higher_is_better else 'Lower'} is better."
    )


def _data_warning(standing: Standing) -> str:
    if standing.own_data is not False:
        return ""
    rows, expected = standing.ranked[0].task_rows, standing.info.rows
    size = f" They have {pluralize(rows, 'row')}, and it has {expected:,}." if expected else ""
    return (
        f"These runs are not on the benchmark's own data.{size * (rows != expected)} "
        "Their scores cannot be compared with published ones."
    )


def _sources(standing: Standing) -> Iterator[str]:
    if standing.main:
        checked = ", which was checked against its verdict" * standing.main.recomputed
        yield f"The ranking's scores were recomputed from each clip's stored value{checked}."
    for run in standing.runs:
        yield f"{run.result.name}: {run.file}, signature {run.result.task.signature}"
