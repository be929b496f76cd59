"""What a leaderboard says, in order, for the page, Markdown and the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from stepeval_ext.core.languages import language_name
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.formats import Table
from stepeval_ext.report.leaderboard import tables
from stepeval_ext.report.leaderboard.board import Leaderboard, Standing
from stepeval_ext.report.leaderboard.ranking import Ranking
from stepeval_ext.report.leaderboard.tables import Links
from stepeval_ext.report.tables import iteration_key

_GLOSSARY = {
    "Judge": "The model that listens to each clip and says what it hears. Scores from different "
    "judges cannot be compared.",
    "Rank": "One more than the number of systems shown to be better, by a paired test at 5% that "
    "allows for the number of pairs (Holm).",
    "Tied (=)": "The test cannot tell the two systems apart. Two systems that are tied with a "
    "third need not be tied with each other.",
    "Score": "After ± comes its standard error. Where that would mislead, the 95% interval is "
    "shown. ↑ means that higher is better, and ↓ that lower is.",
    "Row": "One request of the task, such as one text in one voice.",
    "Subset": "Part of a task's rows. Systems that ran the same subset are ranked on it. Their "
    "scores cannot be compared with scores on other rows.",
    "Iteration": "Iteration 0 is the clip that the system first makes, and iteration 3 is that "
    "clip after three edits. A system's final score is that of its own last iteration.",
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
    """One entry of the menu of tasks: a task with its main ranking, or a subset of its rows."""

    standing: Standing
    first: Ranking | None
    """The ranking that it opens on."""

    @property
    def is_main(self) -> bool:
        return self.first is self.standing.main

    @property
    def name(self) -> str:
        """What the page's address calls it."""
        if self.is_main or not self.first:
            return self.standing.task
        rows = self.first.ranks[0].candidate.result.task.signature.rows
        return f"{self.standing.task}-{rows[:8]}"

    @property
    def title(self) -> str:
        return self.standing.title(self.first)

    @cached_property
    def rankings(self) -> list[Ranking]:
        return self.standing.rankings_with(self.first) if self.first else []

    @property
    def finals(self) -> list[Ranking]:
        """The first group's final scores on each headline metric."""
        return [
            x for x in self.rankings if x.final and x.chosen_from is self.rankings[0].chosen_from
        ]

    def choices(self, ranking: Ranking) -> dict[str, tuple[str, str]]:
        """Return what leads to a ranking in each of the page's menus: a value and its words."""
        part, lang, label = ranking.part, ranking.lang or "", ranking.label or ""
        score = part.name if ranking.final else f"{part.name}-{iteration_key(part.iteration)}"
        return {
            "task": (self.name, self.title),
            "lang": (lang, language_name(lang) if lang else "All"),
            "label": (label, label or "All"),
            "score": (score, tables.ranking_subject(ranking)),
        }

    @property
    def warning(self) -> str:
        if not self.first or self.first.chosen_from.own_data is not False:
            return ""
        rows, expected = self.first.ranks[0].candidate.task_rows, self.standing.info.rows
        size = f" They have {pluralize(rows, 'row')}, and it has {expected:,}." if expected else ""
        return (
            f"These runs are not on the benchmark's own data.{size * (rows != expected)} "
            "Their scores cannot be compared with published ones."
        )

    def sources(self) -> Iterator[str]:
        """Yield the files and signatures, which only the page shows."""
        if self.first:
            checked = ", which was checked against its verdict" * self.first.recomputed
            yield f"The ranking's scores were recomputed from each clip's stored value{checked}."
        runs = (
            self.first.chosen_from.runs if self.first and not self.is_main else self.standing.runs
        )
        for run in runs:
            yield f"{run.result.name}: {run.file}, signature {run.result.task.signature}"


@dataclass(frozen=True)
class Site:
    title: str
    board: Leaderboard
    links: Links

    @property
    def counts(self) -> dict[str, int]:
        """A result is one task of one run. Each is either in a main ranking or not."""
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
        apart = sum(len(each.set_apart) for each in self.board.standings)
        split = f"{counts['results'] - apart:,} ranked" + f" and {apart:,} not ranked" * bool(apart)
        text = f"{subject} on {pluralize(counts['tasks'], 'task')}: {split}."
        text = text if self.board.standings else "There is no run to rank."
        return f"{text} {pluralize(skipped, 'file')} could not be read." if skipped else text

    @property
    def glossary(self) -> dict[str, str]:
        return _GLOSSARY if self.board.standings else {}

    @cached_property
    def sections(self) -> list[Section]:
        standings = self.board.standings
        return [Section(each, first) for each in standings for first in (each.main, *each.subsets)]

    @cached_property
    def overview(self) -> Table:
        columns = [
            tables.overview_column(ranking, each.title, f"#{urlencode({'task': each.name})}")
            for each in self.sections
            for ranking in each.finals
        ]
        return tables.overview_table(columns, self.board)
