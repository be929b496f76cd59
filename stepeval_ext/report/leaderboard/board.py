"""A folder's runs as a leaderboard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.report.leaderboard.candidates import Apart, Candidate
from stepeval_ext.report.leaderboard.eligibility import DISPUTED, INCONSISTENT, held_to, screen
from stepeval_ext.report.leaderboard.folder import Contents, Skipped
from stepeval_ext.report.leaderboard.groups import comparable_groups, difference, fields_of
from stepeval_ext.report.leaderboard.ranking import Ranking, rank, scores_at
from stepeval_ext.report.leaderboard.reported import ReportedScores, reported_scores
from stepeval_ext.report.results import distinct_names


@dataclass(frozen=True)
class Unranked:
    apart: Apart
    headline: tuple[Metric, Score] | None
    """At its last iteration. None if it has none, or none that can be believed."""


@dataclass(frozen=True)
class Board:
    rankings: Sequence[Ranking]
    reported: ReportedScores
    unranked: Sequence[Unranked]
    skipped: Sequence[Skipped]

    @property
    def systems(self) -> list[str]:
        """In the order of the first ranking that each is in. Tasks are never averaged."""
        ranked = [place.name for ranking in self.rankings for place in ranking.places]
        others = sorted(name for cells in self.reported.values() for name in cells)
        return list(dict.fromkeys(ranked + others))

    def warnings(self) -> Iterator[str]:
        yield from (skipped.message for skipped in self.skipped)
        for apart in (each.apart for each in self.unranked):
            if _suspect(apart):
                where = f"{apart.candidate.file}: {apart.candidate.entry.task.name}"
                yield f"{where} is {apart.reasons[0]}, and so not ranked. {apart.message}"


def build_board(contents: Contents, min_coverage: float | None = None) -> Board:
    candidates = [held_to(each, min_coverage) for each in _named(contents.candidates)]
    eligible, apart = screen(candidates)
    by_task: defaultdict[str, list[Candidate]] = defaultdict(list)
    for candidate in eligible:
        by_task[candidate.entry.task.name].append(candidate)
    rankings = []
    for task in sorted(by_task):
        groups = comparable_groups(by_task[task])
        for number, group in enumerate(groups, start=1):
            fields, left_out = fields_of(group)
            notes = [] if number == 1 else [_why_separate(group, groups[0])]
            rankings += [rank(field, number, notes) for field in fields]
            apart += left_out
    apart.sort(key=lambda a: (a.candidate.entry.task.name, a.candidate.entry.name, a.candidate.age))
    return Board(
        sorted(rankings, key=lambda ranking: ranking.group),
        reported_scores(contents.results, candidates),
        [Unranked(each, _headline(each)) for each in apart],
        sorted(contents.skipped, key=lambda skipped: skipped.file),
    )


def _named(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Namesakes are told apart by path. Their arguments may be private, so those are not shown."""
    oldest_first = sorted(candidates, key=lambda each: each.age, reverse=True)
    runs = {each.system: each.entry.run for each in oldest_first}
    names = dict(zip(runs, distinct_names([*runs.values()]), strict=True))
    return [replace(c, entry=replace(c.entry, name=names[c.system])) for c in candidates]


def _why_separate(group: Sequence[Candidate], first: Sequence[Candidate]) -> str:
    why = next(found for one in group for other in first if (found := difference(one, other)))
    return f"These runs do not compare with the task's first group. They differ in {why}."


def _suspect(apart: Apart) -> bool:
    return apart.reasons[0] in (INCONSISTENT, DISPUTED)


def _headline(apart: Apart) -> tuple[Metric, Score] | None:
    entry = apart.candidate.entry
    scores = {} if _suspect(apart) else scores_at(entry, entry.iterations[-1])
    return next((each for each in scores.items() if each[0].name in entry.task.headline), None)
