"""Places in one field. A system is behind another only where the paired test says so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.report.comparability import unchecked
from stepeval_ext.report.compare.comparison import contrasts
from stepeval_ext.report.compare.tables import at_iteration
from stepeval_ext.report.leaderboard.candidates import Candidate
from stepeval_ext.report.leaderboard.groups import Field
from stepeval_ext.report.pairing import CommonRows
from stepeval_ext.report.results import TaskResult
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.paired import LEVEL


@dataclass(frozen=True)
class Place:
    candidate: Candidate
    rank: int | None
    """One more than the systems that are shown to be better. None with nobody to rank against."""
    score: Score
    tied_with: Sequence[str]
    """Not transitive: two systems that are tied with a third may not be with each other."""
    others: Mapping[Metric, Score]
    """Its other metrics at the same iteration."""

    @property
    def name(self) -> str:
        return self.candidate.entry.name


@dataclass(frozen=True)
class Ranking:
    task: str
    group: int
    """From 1. A task has several if its runs do not all compare."""
    part: Slice
    places: Sequence[Place]
    notes: Sequence[str]

    @property
    def subject(self) -> str:
        group = f", group {self.group}" if self.group > 1 else ""
        return f"{self.part.name}{at_iteration(self.part.iteration)}{group}"

    @property
    def recomputed(self) -> bool:
        return any(place.candidate.recomputed == self.part.name for place in self.places)

    @property
    def other_metrics(self) -> list[Metric]:
        return list({m.name: m for place in self.places for m in place.others}.values())


def rank(field: Field, group: int, notes: Sequence[str]) -> Ranking:
    part, entries = field.part, [runner.entry for runner in field.runners]
    better = 1 if part.metric.higher_is_better else -1
    beats = {
        (each.b, each.a) if better * each.difference.value > 0 else (each.a, each.b)
        for each in contrasts([CommonRows(*pair) for pair in combinations(entries, 2)], part)
        if each.p <= LEVEL
    }
    scores = {entry: scores_at(entry, part.iteration) for entry in entries}
    own = {entry: scores[entry].pop(entry.metrics[part.name]) for entry in entries}
    ranks = {entry: 1 + sum((other, entry) in beats for other in entries) for entry in entries}
    order = sorted(
        field.runners, key=lambda c: (ranks[c.entry], -better * own[c.entry].value, c.entry.name)
    )

    def place(candidate: Candidate) -> Place:
        entry = candidate.entry
        rivals = [other.entry for other in order if other is not candidate]
        tied = [x.name for x in rivals if (x, entry) not in beats and (entry, x) not in beats]
        return Place(candidate, ranks[entry] if rivals else None, own[entry], tied, scores[entry])

    doubts = [text for pair in combinations(entries, 2) for text in unchecked(*pair)]
    doubts += [f"{c.entry.name}: {text}" for c in order for text in c.entry.run.doubts]
    places = [place(candidate) for candidate in order]
    return Ranking(entries[0].task.name, group, part, places, [*dict.fromkeys([*notes, *doubts])])


def scores_at(entry: TaskResult, iteration: Iteration) -> dict[Metric, Score]:
    """Every metric, on the entry's own rows, as its run printed them."""
    rows = CommonRows(entry)
    return {
        metric: score
        for name, metric in entry.metrics.items()
        for score in rows.scores(Slice(name, metric, iteration))
    }
