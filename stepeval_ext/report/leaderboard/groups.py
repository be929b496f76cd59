"""From eligible runs to fields: the runs that meet on one metric at one iteration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepeval_ext.core.items import Iteration
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import mismatches, ranking_mismatches
from stepeval_ext.report.compare.tables import at_iteration
from stepeval_ext.report.leaderboard.candidates import Apart, Candidate
from stepeval_ext.stats.aggregate import Slice


@dataclass(frozen=True)
class Field:
    part: Slice
    runners: Sequence[Candidate]
    """One for each system."""


def comparable_groups(of_one_task: Sequence[Candidate]) -> list[list[Candidate]]:
    """Every two in a group may be ranked together. Most systems first; within one, newest first."""
    groups: list[list[Candidate]] = []
    for candidate in sorted(of_one_task, key=lambda each: each.age):
        # A run with no verdict, or without a measure, agrees with runs that do not agree.
        for group in groups:
            if not difference(candidate, group[0]) and not any(
                mismatches(candidate.entry, other.entry) for other in group[1:]
            ):
                group.append(candidate)
                break
        else:
            groups.append([candidate])
    return sorted(groups, key=lambda group: -len({each.system for each in group}))


def difference(one: Candidate, other: Candidate) -> str:
    """Why the two are not ranked together. Empty if they may be."""
    if one.entry.run.judged_file != other.entry.run.judged_file:
        return "kind (a judged JSONL states no data or prompt hash to check against a record's)"
    return ", ".join(map(str, ranking_mismatches(one.entry, other.entry)))


def fields_of(group: Sequence[Candidate]) -> tuple[list[Field], list[Apart]]:
    """A field for each headline metric and each iteration at which some run ends, latest first.

    So a short run meets the others where it ends, and does not pull their ranking back to there.
    """
    current = [c for n, c in enumerate(group) if not any(_covers(x, c) for x in group[:n])]
    ends = sorted({c.entry.iterations[-1] for c in current}, key=lambda n: (n is None, -(n or 0)))
    fields, thin = [], dict[Candidate, str]()
    for name in _headlines(current):
        for iteration in ends:
            having = [c for c in group if (name, iteration) in c.entry.values]
            newest: dict[str, Candidate] = {}
            for candidate, lack in _lacks(having, name, iteration):
                if lack:
                    thin.setdefault(candidate, lack)
                else:
                    newest.setdefault(candidate.system, candidate)
            if runners := [*newest.values()]:
                part = Slice(name, runners[0].entry.metrics[name], iteration)
                fields.append(Field(part, runners))
    running = [c for c in group if any(c in field.runners for field in fields)]
    idle = [c for c in group if c not in running and c not in thin]
    apart = [Apart(candidate, ("low coverage",), lack) for candidate, lack in thin.items()]
    return fields, apart + [_left_out(candidate, running) for candidate in idle]


def _covers(newer: Candidate, older: Candidate) -> bool:
    return newer.system == older.system and older.entry.values.keys() <= newer.entry.values.keys()


def _headlines(group: Sequence[Candidate]) -> list[str]:
    """Those of at least half the runs that have the metric, so that no one record sets them."""
    names = dict.fromkeys(name for c in group for name in c.entry.task.headline)
    votes = {n: [n in c.entry.task.headline for c in group if n in c.entry.metrics] for n in names}
    return [name for name, cast in votes.items() if cast and 2 * sum(cast) >= len(cast)]


def _lacks(
    having: Sequence[Candidate], name: str, iteration: Iteration
) -> Iterator[tuple[Candidate, str | None]]:
    """A run's coverage is of all its clips, and could hide a gap in the very ones that rank it."""
    # Not all rows: a metric may not apply to some.
    scorable = max((_scorable(candidate, name, iteration) for candidate in having), default=0)
    for candidate in having:
        share = 100 * len(candidate.entry.values[name, iteration]) / max(scorable, 1)
        least = candidate.entry.task.min_coverage
        lack = (
            f"{floor_percent(share)}% of its rows have a value of {name}{at_iteration(iteration)}, and "
            f"{least:g}% must for that ranking."
        )
        yield candidate, lack if share < least else None


def _scorable(candidate: Candidate, name: str, iteration: Iteration) -> int:
    """The rows that the metric applies to, as far as this run shows."""
    clips = [o for o in candidate.entry.task.outcomes if o.iteration == iteration]
    valued = [name in outcome.values for outcome in clips if not outcome.failure]
    return len(clips) if valued and all(valued) else sum(valued)


def _left_out(candidate: Candidate, running: Sequence[Candidate]) -> Apart:
    newer = [c for c in running if c.system == candidate.system and c.age < candidate.age]
    if not newer:
        lacked = " or ".join(candidate.entry.task.headline) or "a headline metric"
        return Apart(
            candidate, ("no scores",), f"It has no score on {lacked}, which is what ranks."
        )
    message = f"A newer run with the same name and arguments is ranked: {newer[0].file}."
    return Apart(candidate, ("superseded",), message)
